/** Starts an app-server for one thread that Torpor drives: it opens the session, sends the messages and answers Codex. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import type { Rule } from "@torpor/core/model/Thread"
import { argumentsOf } from "@torpor/core/process/AgentProcess"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"
import * as Helpers from "../../agents/codex/Helpers.ts"
import * as CommandLine from "../../agents/codex/Launch.ts"
import * as Secrets from "../../agents/Secrets.ts"
import * as RpcAgent from "../../wire/RpcAgent.ts"
import * as Waiting from "../../wire/Waiting.ts"
import * as Asks from "./Asks.ts"
import * as Opening from "./Opening.ts"
import * as Probe from "./Probe.ts"
import * as Session from "./Session.ts"
import * as Settings from "./Settings.ts"
import * as Wire from "./Wire.ts"

const hello = { clientInfo: { name: "torpor", version: "1" }, capabilities: { experimentalApi: true } }

const decodeAsk = Schema.decodeUnknownExit(Wire.Ask)

export const make: (
  command: ReadonlyArray<string>,
  launch: Launch,
) => Effect.Effect<Connection, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (command, launch) {
  const { env, tree, emit } = launch
  // A spare is made for one session and opened for another, with only the folder in common.
  const { cwd } = launch.session
  const waiting = Waiting.make<Asks.Ask & { readonly id: JsonRpc.Id; readonly always: Rule | undefined }>(emit)
  const withoutSecrets = Effect.mapError((error: AdapterError) => Secrets.errorWithout(error, env))
  /** The ids of the rules in force. */
  let allowed = new Set<string>()
  let inForce: Wire.ThreadSettings | undefined
  let settingsChanged = Deferred.makeUnsafe<Wire.ThreadSettings>()
  // Codex says nothing of a thread before it is greeted.
  let receive: ((incoming: JsonRpc.Incoming) => void) | undefined

  const agent = yield* RpcAgent.spawn({
    command: CommandLine.command(command, launch),
    cwd,
    env,
    tree,
    secrets: () => argumentsOf(command),
    onBadLine: (problem) =>
      emit({ _tag: "Note", text: Secrets.without(`Some of Codex's output was skipped: ${problem}.`, env) }),
    onEnd: (detail) => emit({ _tag: "Exited", detail: Secrets.without(detail, env) }),
    onIncoming: (incoming) => receive?.(incoming),
  })
  const { peer } = agent
  // Every other thread in the process is a subagent.
  const session = yield* Session.make(launch, { ...agent, tree, family: Probe.loaded(agent) })

  const onAsk = (id: JsonRpc.Id, asked: Wire.Ask): void => {
    const ask = Asks.read(asked, (item) => session.items.get(item))
    const grant = session.checkpoint?.grant
    // What was allowed under one set of permissions says nothing about another.
    const always = ask.rule && {
      id: Settings.digest(asked.method, ask.rule.shared, grant?.digest),
      label: Secrets.without(`${ask.rule.label}, in the mode ${grant?.mode}`, env),
    }
    if (ask.request === undefined) {
      session.note("Codex asked for a secret or a form, which Torpor cannot take. It was declined.")
      peer.respond(id, ask.reply({ decision: "deny" }))
    } else if (always !== undefined && allowed.has(always.id)) {
      peer.respond(id, ask.reply({ decision: "allow" }))
    } else {
      const request = { id: String(id), ...ask.request, ...(always && { always: always.label }) }
      waiting.add(request, { ...ask, id, always }, session.subagents.get(asked.params.threadId)?.isEarlier ?? false)
    }
  }

  receive = ({ id, ...message }) => {
    if (id !== undefined) {
      const asked = decodeAsk(message)
      if (Exit.isSuccess(asked)) return onAsk(id, asked.value)
      return peer.reject(id, { code: JsonRpc.Code.method, message: `Torpor cannot answer ${message.method}` })
    }
    const read = session.receive(message)
    if (read?.method === "serverRequest/resolved") waiting.withdraw(String(read.params.requestId))
    if (read?.method === "thread/settings/updated" && read.params.threadId === session.threadId) {
      Deferred.doneUnsafe(settingsChanged, Effect.succeed(read.params.threadSettings))
    }
  }
  const greeting = yield* Effect.forkScoped(agent.request("initialize", hello, Schema.Unknown))

  return {
    processes: Helpers.processes,
    probe: session.probe,
    cancel: Effect.sync(session.turns.cancel),

    open: Effect.fnUntraced(function* (recorded) {
      yield* Fiber.join(greeting)
      peer.notify("initialized")
      session.threadId = recorded.resume
      allowed = new Set(recorded.rules.map(({ id }) => id))
      const opening = yield* Opening.open(agent, recorded)
      inForce = opening.inForce
      return yield* session.opened(opening)
    }, withoutSecrets),

    submit: session.submit,
    answer: (requestId, answer) =>
      Effect.sync(() => {
        const ask = waiting.take(requestId)
        if (ask?.always !== undefined && answer.decision === "always") {
          allowed.add(ask.always.id)
          emit({ _tag: "Allowed", rules: [ask.always] })
        }
        if (ask !== undefined) peer.respond(ask.id, ask.reply(answer))
      }),

    configure: Effect.fnUntraced(function* (settings) {
      yield* Settings.validate(agent, cwd, settings)
      const read = (actual: Wire.ThreadSettings) =>
        Settings.read(actual, settings.permissionMode ?? session.checkpoint?.grant.mode, undefined)
      // Codex reports its settings only when they change.
      if (inForce === undefined || !Settings.includes(read(inForce).accepted, settings)) {
        const params = { threadId: session.threadId, ...(yield* Settings.toUpdate(agent, cwd, settings)) }
        settingsChanged = Deferred.makeUnsafe()
        yield* agent.request("thread/settings/update", params, Schema.Unknown, () => "invalid")
        inForce = yield* Deferred.await(settingsChanged)
      }
      const { accepted, grant } = read(inForce)
      session.record(() => ({ grant }))
      return accepted
    }, withoutSecrets),

    close: {
      ...agent.process.close,
      persistence: Effect.gen(function* () {
        const status = yield* agent.process.exit
        const saved = yield* Effect.exit(session.saved)
        return yield* status === 0 ? saved : new AdapterError({ kind: "agent", message: `Codex exited with ${status}` })
      }),
    },
  } satisfies Connection
})
