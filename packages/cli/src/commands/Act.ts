/** The commands that are one request and one line of confirmation. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Client } from "@torpor/core/protocol/Client"
import type { Params } from "@torpor/core/protocol/Protocol"
import { invalid, type TorporError } from "@torpor/core/TorporError"
import { connect, type Handler } from "../Connect.ts"
import { given, type SettingFlags } from "../Flags.ts"
import * as Ask from "../terminal/Ask.ts"
import * as Format from "../terminal/Format.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"
import { describe } from "./Explain.ts"

const act =
  <Input>(run: (client: Client["Service"], input: Input) => Effect.Effect<string, TorporError>): Handler<Input> =>
  (input) =>
    connect().pipe(
      Effect.flatMap(({ client }) => run(client, input)),
      Effect.flatMap((said) => Output.print(Text.line(said))),
    )

export const approve: Handler<
  Omit<Params<"answer">, "answer"> & { deny: boolean; always: boolean; answers: ReadonlyArray<string> }
> = act(
  Effect.fnUntraced(function* (client, { deny, always, answers: typed, thread, requestId }) {
    if (deny && (always || typed.length > 0)) return yield* invalid("--deny does not go with --always or --answer.")
    const decision = deny ? "deny" : always ? "always" : "allow"
    if (typed.length === 0) {
      yield* client.answer({ thread, requestId, answer: { decision } })
      return deny ? "Denied." : "Allowed."
    }
    const { requests } = yield* client.get({ thread })
    const request = requests.find(({ id }) => requestId === undefined || id === requestId)
    const answers = typed.map((text, index) => Ask.choose(request?.questions?.[index]?.options ?? [], text))
    yield* client.answer({ thread, requestId: request?.id ?? requestId, answer: { decision, answers } })
    return "Answered."
  }),
)

export const cancel: Handler<Params<"cancel">> = act((client, params) =>
  Effect.map(client.cancel(params), ({ length }) =>
    length === 0 ? "There is no turn to cancel." : `Cancelled ${Format.count(length, "turn")}.`,
  ),
)

export const set: Handler<{ thread: string; settings: SettingFlags }> = act((client, { thread, ...flags }) => {
  const settings = given(flags.settings)
  const changes = Object.entries(settings).map((change) => change.join(" "))
  if (changes.length === 0) return invalid("Give --model, --thinking or --permission-mode.")
  return Effect.as(client.set({ thread, settings }), `Set ${changes.join(", ")} for ${thread}.`)
})

export const pin = (pinned: boolean): Handler<{ thread: string }> =>
  act((client, { thread }) => Effect.as(client.pin({ thread, pinned }), `${pinned ? "Pinned" : "Unpinned"} ${thread}.`))

export const unload: Handler<Params<"unload"> & { json: boolean }> = Effect.fnUntraced(function* ({ json, ...params }) {
  const receipt = yield* (yield* connect()).client.unload(params)
  if (json) return yield* Output.json(receipt)
  const name = Text.line(params.thread)
  yield* Output.print(receipt === null ? `${name} is not loaded.` : `Unloaded ${name}.\n${describe(receipt)}`)
})

export const recover: Handler<Params<"recover">> = act((client, params) =>
  Effect.as(
    client.recover(params),
    params.fresh
      ? `${params.thread} starts a new native session, which remembers nothing.`
      : `${params.thread} is not quarantined. Its next resume is verified as usual.`,
  ),
)

export const remove: Handler<Params<"remove">> = act((client, params) =>
  Effect.as(client.remove(params), `Removed ${params.thread}. The agent's own history of it stays.`),
)

export const stop: Handler<Params<"stop">> = act(
  Effect.fnUntraced(function* (client, { wait, force }) {
    const pid = yield* client.daemonPid
    if (pid === undefined) return "No daemon is running."
    // The waiting is done here: a host cannot tell that its client has gone, and would still stop after Ctrl-C.
    const stopped = Effect.retry(client.stop({ force }), {
      while: ({ reason }) => wait === true && reason._tag === "Blocked",
      schedule: Schedule.spaced(500),
    })
    yield* Effect.tapError(stopped, ({ reason }) =>
      reason._tag === "Blocked"
        ? Output.remark("Work is running. --wait waits for it, and --force cancels it.")
        : Effect.void,
    )
    return `Stopped the daemon (pid ${pid}).`
  }),
)
