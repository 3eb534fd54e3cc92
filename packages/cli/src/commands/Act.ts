/** The commands that are one request and one line of confirmation. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import type { Client } from "@torpor/core/client/Client"
import type { Params } from "@torpor/core/protocol/Protocol"
import { describe as named } from "@torpor/core/process/ProcessTree"
import * as Follow from "@torpor/core/protocol/Follow"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"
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

/** Runs a command, and then shows the notes that it added to the history, such as what it ended or gave up. */
const withNotes = Effect.fnUntraced(function* <A>(
  client: Client["Service"],
  thread: string,
  command: Effect.Effect<A, TorporError>,
) {
  const { cursor: after } = yield* client.read({ thread, turns: 0 })
  const outcome = yield* Effect.exit(command)
  yield* Stream.runForEach(Follow.history(client, { thread, after }), (event) =>
    event.type === "note" ? Output.remark(event.text) : Effect.void,
  )
  return yield* outcome
})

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
  const { client } = yield* connect()
  const receipt = yield* params.killJobs
    ? withNotes(client, params.thread, client.unload(params))
    : client.unload(params)
  if (json) return yield* Output.json(receipt)
  const name = Text.line(params.thread)
  yield* Output.print(receipt === null ? `${name} is not loaded.` : `Unloaded ${name}.\n${describe(receipt)}`)
})

export const recover: Handler<Params<"recover">> = act((client, params) =>
  Effect.as(
    params.accept ? withNotes(client, params.thread, client.recover(params)) : client.recover(params),
    params.fresh
      ? `${params.thread} starts a new native session, which remembers nothing.`
      : `${params.thread} is not quarantined. Its next resume is verified as usual.`,
  ),
)

export const revoke: Handler<Params<"revoke">> = act((client, params) =>
  Effect.map(client.revoke(params), (rules) =>
    rules.length === 0 ? `${params.thread} has no rules.` : `Revoked ${rules.map(({ label }) => label).join(", ")}.`,
  ),
)

export const remove: Handler<Params<"remove">> = act(
  Effect.fnUntraced(function* (client, params) {
    const { thread } = params
    // The notes go with the thread, so its jobs are ended first. Whatever refuses that also refuses the removal.
    if (params.killJobs) yield* withNotes(client, thread, Effect.exit(client.unload(params)))
    const left = (yield* client.get({ thread })).processes.filter(({ role }) => role === "detached")
    yield* client.remove(params)
    const stays = left.length === 0 ? "" : ` Left running: ${named(left)}.`
    return `Removed ${thread}. The agent's own history of it stays.${stays}`
  }),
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
