/** Takes from a process what it holds only in memory, and gives that to the next one. */
import * as Effect from "effect/Effect"
import * as Rec from "effect/Record"
import * as Struct from "effect/Struct"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Message } from "@torpor/core/relay/Message"
import { fields } from "@torpor/core/wire/Fields"
import { isAnchored } from "../Approvals.ts"
import type { Driven } from "../Connection.ts"
import type { Control } from "../Control.ts"
import type { Context } from "./Context.ts"
import * as Requests from "./Requests.ts"
import * as Rules from "./Rules.ts"

const failure = (message: string) => new AdapterError({ kind: "agent", message })

const READ_TIMEOUT_MS = 5000

/** Fails if the session's rules cannot be carried over. A read that fails is left for a wake to answer. */
export const save: (context: Context, control: Control) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* ({ carried }, control) {
    const keys = new Set([
      ...Requests.cheapReads.map((subtype) => JSON.stringify({ subtype })),
      ...Rec.keys(carried.reads),
    ])
    const read = (key: string) => {
      const request = fields(JSON.parse(key))
      return control.request(String(request.subtype), request).pipe(
        Effect.timeout(READ_TIMEOUT_MS),
        Effect.orElseSucceed(() => null),
        Effect.map((answer) => [key, answer] as const),
      )
    }
    const reads = yield* Effect.forEach(keys, read, { concurrency: "unbounded" })

    const rules = Rules.inForce(yield* control.request("list_permission_rules"), carried.rules)
    if (rules === undefined) return yield* failure("Claude Code does not list the session's permission rules")
    const anchored = rules.find(({ value }) => isAnchored(value))
    if (anchored) return yield* failure(`the session's rule ${anchored.value} may mean another folder after a wake`)
    carried.rules = rules
    carried.reads = Object.fromEntries(reads)
  },
)

/** The title may have been changed since. Without the manifests, Claude Code asks the client's servers what they offer now. */
const outdated = ["title", "sdkMcpServerManifests", "sdkMcpServerManifestsOrigin"] as const

/** The client's `initialize` comes first: with `--await-initialize`, Claude Code takes no other first line. */
export const restore: (context: Context, driven: Driven) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* ({ handshake, carried }, { control, agent, history }) {
    const repeat = (request: Message) => {
      const params = Struct.omit(request.params, history.resumes ? outdated : outdated.slice(1))
      const sent = control.request(request.method, params)
      return Requests.mayFailAtWake(request) ? Effect.ignore(sent, { log: "Debug" }) : sent
    }
    yield* handshake.repeat(repeat)
    const { variables, flagSettings, rules } = carried
    if (!Rec.isEmptyRecord(variables)) agent.write({ type: "update_environment_variables", variables })

    // The thread's record has the latest model and effort, whoever set them.
    const settings = Rules.addTo(Struct.omit(flagSettings, ["model", "effortLevel"]), rules)
    if (!Rec.isEmptyRecord(settings)) yield* control.request("apply_flag_settings", { settings })
    const [lost] = rules.length === 0 ? [] : Rules.lost(yield* control.request("list_permission_rules"), rules)
    if (lost) return yield* failure(`Claude Code did not take back the session's rule to ${lost.list} ${lost.value}`)
  },
)
