/** One Codex thread: turns what the app-server says into signals, and asks it for the rest. It owns no process. */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Evidence, type Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Rule } from "@torpor/core/model/Thread"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"
import * as Helpers from "../../agents/codex/Helpers.ts"
import * as Memory from "../../agents/codex/Memory.ts"
import * as Rollout from "../../agents/codex/Rollout.ts"
import * as Scripts from "../../agents/codex/Scripts.ts"
import * as Servers from "../../agents/codex/Servers.ts"
import * as Secrets from "../../agents/Secrets.ts"
import type { RpcAgent } from "../../wire/RpcAgent.ts"
import * as Waiting from "../../wire/Waiting.ts"
import * as Asks from "./Asks.ts"
import type * as Checkpoint from "./Checkpoint.ts"
import * as History from "./History.ts"
import * as Opening from "./Opening.ts"
import * as Probe from "./Probe.ts"
import * as Settings from "./Settings.ts"
import * as Translate from "./Translate.ts"
import * as Turns from "./Turns.ts"
import * as Wire from "./Wire.ts"

const decodeNotification = Schema.decodeUnknownOption(Wire.Notification)
const namesThread = Schema.is(Schema.Struct({ threadId: Schema.String }))
const decodeAsk = Schema.decodeUnknownOption(Wire.Ask)

export interface Session extends Omit<Connection, "close"> {
  /** Takes a request or a notification of Codex's. */
  readonly receive: (incoming: JsonRpc.Incoming) => void
  /** Once Codex has exited with this status: confirms that the last turn is saved. */
  readonly confirm: (status: number | string) => Evidence
}

type Agent = Omit<RpcAgent, "process">

export const make: (launch: Launch, agent: Agent) => Effect.Effect<Session, never, Scope.Scope> = Effect.fnUntraced(
  function* (launch, agent) {
    const { peer } = agent
    const { env, tree, emit } = launch
    // A spare is made for one session and opened for another, with only the folder in common.
    const { cwd } = launch.session
    const startedAt = yield* Clock.currentTimeMillis
    const fork = yield* FiberSet.makeRuntime()
    const translate = Translate.make()
    const turns = Turns.make(emit, (turnId) => peer.call("turn/interrupt", { threadId, turnId }, () => {}))
    /** What has started and not ended, in the thread and in its subagents. */
    const items = new Map<string, Wire.Item & { readonly since?: number }>()
    const waiting = Waiting.make<Asks.Ask & { readonly id: JsonRpc.Id; readonly always: Rule | undefined }>(emit)
    const memory = Memory.make(emit, startedAt)
    /** The ids of the rules in force. */
    let allowed = new Set<string>()
    /** The essential notifications that did not decode. What they said is lost, so the doubt lasts. */
    const misread = new Set<string>()
    let threadId: string | null = null
    let checkpoint: Checkpoint.Checkpoint | undefined
    let inForce: Wire.ThreadSettings | undefined
    let hadSubagents = false
    /** The subagents that are at work, and those of them that already were when the last message was sent. */
    const subagents = new Set<unknown>()
    let earlierSubagents = new Set<unknown>()
    let settingsChanged = Deferred.makeUnsafe<Wire.ThreadSettings>()

    const record = (change: (last: Checkpoint.Checkpoint) => Partial<Checkpoint.Checkpoint>) => {
      if (checkpoint === undefined) return
      checkpoint = { ...checkpoint, ...change(checkpoint) }
      emit({ _tag: "Changed", checkpoint })
    }
    const note = (text: string) => emit({ _tag: "Note", text: Secrets.without(text, env) })
    const withoutSecrets = (error: AdapterError) => Secrets.errorWithout(error, env)
    const followRollout = Effect.suspend(() => (checkpoint ? memory.follow(checkpoint.rollout.path) : Effect.void))
    const claimHelpers = Helpers.claim(tree, () => [...items.values()].some(({ type }) => type === "commandExecution"))

    const inAnyThread = ({ method, params }: Wire.Notification): void => {
      switch (method) {
        case "item/started":
          if (params.item.type === "mcpToolCall") emit(Servers.used(params.item.server))
          if (params.item.status === "inProgress")
            items.set(params.item.id, { ...params.item, since: params.startedAtMs })
          return
        case "item/completed":
          // A background terminal ends long after its turn, and so may a subagent.
          if (params.item.type === "subAgentActivity") hadSubagents = true
          else if (!items.delete(params.item.id)) return
          fork(claimHelpers)
          return emit({ _tag: "WorkChanged" })
        case "turn/started":
        case "turn/completed":
          if (method === "turn/started" && params.threadId !== threadId) subagents.add(params.threadId)
          else if (subagents.delete(params.threadId)) earlierSubagents.delete(params.threadId)
          fork(claimHelpers)
          return emit({ _tag: "WorkChanged" })
        case "hook/started":
          return params.run.handlerType === "mcpTool" ? emit(Servers.used(null)) : undefined
        case "mcpServer/startupStatus/updated":
          if (params.status === "failed") note(`The MCP server "${params.name}" did not start.`)
          return void fork(claimHelpers)
        case "serverRequest/resolved":
          waiting.withdraw(String(params.requestId))
      }
    }

    const inOwnThread = (notification: Wire.Notification): void => {
      const { method, params } = notification
      switch (method) {
        case "turn/started":
          return turns.started(params.turn.id)
        case "turn/completed": {
          const outcome = Translate.outcome(params.turn)
          record(({ rollout }) => ({ rollout: { ...rollout, turn: params.turn.id } }))
          fork(followRollout)
          const safe =
            outcome.state === "failed" ? { ...outcome, detail: Secrets.without(outcome.detail, env) } : outcome
          return turns.ended(params.turn.id, safe)
        }
        case "thread/settings/updated":
          return void Deferred.doneUnsafe(settingsChanged, Effect.succeed(params.threadSettings))
        case "warning":
          return note(params.message)
        case "error":
          return params.willRetry ? note(params.error.message) : undefined
        default: {
          const update = translate(notification)
          if (update !== undefined) emit({ _tag: "Update", update })
        }
      }
    }

    const onMisread = (method: string, params: unknown): void => {
      const detail = `Torpor did not understand Codex's ${method}`
      if (!misread.has(method)) note(`${detail}, and cannot tell when this agent is idle.`)
      misread.add(method)
      const turn = turns.running()
      const isOwn = namesThread(params) ? params.threadId === threadId : subagents.size === 0
      if (method === "turn/completed" && turn !== undefined && isOwn) {
        turns.ended(turn, { state: "failed", detail: `${detail}, so the turn's outcome is not known` })
      }
    }

    const onAsk = (id: JsonRpc.Id, asked: Wire.Ask): void => {
      const ask = Asks.read(asked, (item) => items.get(item))
      // What was allowed under one set of permissions says nothing about another.
      const always = ask.rule && {
        id: Settings.digest(asked.method, ask.rule.shared, checkpoint?.grant.digest),
        label: Secrets.without(`${ask.rule.label}, in the mode ${checkpoint?.grant.mode}`, env),
      }
      if (ask.request === undefined) {
        note("Codex asked for a secret or a form, which Torpor cannot take. It was declined.")
        peer.respond(id, ask.reply({ decision: "deny" }))
      } else if (always !== undefined && allowed.has(always.id)) {
        peer.respond(id, ask.reply({ decision: "allow" }))
      } else {
        const request = { id: String(id), ...ask.request, ...(always && { always: always.label }) }
        waiting.add(request, { ...ask, id, always }, earlierSubagents.has(asked.params.threadId))
      }
    }

    const receive = ({ id, ...message }: JsonRpc.Incoming): void => {
      if (id !== undefined) {
        return Option.match(decodeAsk(message), {
          onSome: (asked) => onAsk(id, asked),
          onNone: () =>
            peer.reject(id, { code: JsonRpc.Code.method, message: `Torpor cannot answer ${message.method}` }),
        })
      }
      const notification = decodeNotification(message)
      if (Option.isNone(notification)) {
        if (Wire.essential.has(message.method)) onMisread(message.method, message.params)
        return
      }
      inAnyThread(notification.value)
      if (notification.value.params.threadId === threadId) inOwnThread(notification.value)
    }

    return {
      processes: Helpers.processes,
      receive,

      open: Effect.fnUntraced(function* (session) {
        threadId = session.resume
        allowed = new Set(session.rules.map(({ id }) => id))
        const { report, added, ...opening } = yield* Opening.open(agent, session)
        threadId = report.nativeSessionId
        checkpoint = report.checkpoint
        inForce = opening.inForce
        if (added > 0) note(`${added} turn(s) of this session ended outside Torpor. The agent remembers them.`)
        if (checkpoint !== undefined) memory.skip(checkpoint.rollout.path)
        yield* opening.ready
        yield* claimHelpers
        return report
      }, Effect.mapError(withoutSecrets)),

      submit: Effect.fnUntraced(function* ({ id, content }) {
        const input = yield* Effect.forEach(content, Translate.input)
        yield* Effect.callback<void, AdapterError>((resume) => {
          turns.submitting(id)
          earlierSubagents = new Set(subagents)
          agent.call("turn/start", { threadId, input, clientUserMessageId: id }, Wire.Started, (exit, error) => {
            turns.placed(Exit.isSuccess(exit) ? exit.value.turn.id : undefined)
            // Only an error response proves that the message did not run. If Codex has gone, nobody can say.
            resume(typeof error?.code === "number" ? Exit.asVoid(exit) : Effect.void)
          })
        })
      }),

      cancel: Effect.sync(turns.cancel),

      answer: (requestId, answer) =>
        Effect.sync(() => {
          const ask = waiting.take(requestId)
          if (ask === undefined) return
          const rule = answer.decision === "always" ? ask.always : undefined
          if (rule !== undefined) {
            allowed.add(rule.id)
            emit({ _tag: "Allowed", rules: [rule] })
          }
          peer.respond(ask.id, ask.reply(answer))
        }),

      configure: Effect.fnUntraced(function* (settings) {
        yield* Settings.validate(agent, cwd, settings)
        const read = (actual: Wire.ThreadSettings) =>
          Settings.read(actual, settings.permissionMode ?? checkpoint?.grant.mode, undefined)
        // Codex reports its settings only when they change.
        if (inForce === undefined || !Settings.includes(read(inForce).accepted, settings)) {
          const params = yield* Settings.toUpdate(agent, cwd, settings)
          settingsChanged = Deferred.makeUnsafe()
          yield* agent.request("thread/settings/update", { threadId, ...params }, Schema.Unknown, () => "invalid")
          inForce = yield* Deferred.await(settingsChanged)
        }
        const { accepted, grant } = read(inForce)
        record(() => ({ grant }))
        return accepted
      }, Effect.mapError(withoutSecrets)),

      probe: Effect.gen(function* () {
        const started = [...items.keys()]
        const scripts = (rollouts: ReadonlyArray<string>) => Scripts.probe(tree, rollouts, startedAt)
        const findings = yield* Probe.probe(agent, threadId ?? "", (id) => items.get(id)?.since, scripts)
        // An item that a cancel cut short is never completed.
        if (findings.length === 0) for (const id of started) items.delete(id)
        yield* claimHelpers
        const reports = hadSubagents && checkpoint ? yield* memory.unreadReports(checkpoint.rollout.path) : []
        const unsaved = checkpoint ? yield* History.probe(checkpoint.rollout) : []
        const doubts = Array.from(misread, (method): Finding => ({
          kind: "unknown",
          detail: `Codex's ${method} was not understood`,
        }))
        return [
          ...findings.filter(({ kind }) => kind !== "turn" || !turns.isKnown()),
          ...reports,
          ...unsaved,
          ...doubts,
        ]
      }),

      confirm: Effect.fnUntraced(function* (status) {
        yield* followRollout
        if (status !== 0) return yield* new AdapterError({ kind: "agent", message: `Codex exited with ${status}` })
        return checkpoint === undefined ? "no session was opened" : yield* Rollout.check(checkpoint.rollout)
      }),
    } satisfies Session
  },
)
