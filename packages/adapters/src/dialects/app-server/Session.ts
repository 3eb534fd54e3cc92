/** Follows one Codex thread, whoever drives it: turns what the app-server says into signals, and probes for the rest. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { AdapterError, Connection, Evidence, Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import { fields } from "@torpor/core/wire/Fields"
import type { Incoming } from "@torpor/core/wire/JsonRpc"
import * as Helpers from "../../agents/codex/Helpers.ts"
import * as Memory from "../../agents/codex/Memory.ts"
import * as Rollout from "../../agents/codex/Rollout.ts"
import * as Scripts from "../../agents/codex/Scripts.ts"
import * as Servers from "../../agents/codex/Servers.ts"
import * as Secrets from "../../agents/Secrets.ts"
import type { Client } from "../../wire/RpcAgent.ts"
import type { Checkpoint } from "./History.ts"
import type { Opening } from "./Opening.ts"
import * as Probe from "./Probe.ts"
import * as Translate from "./Translate.ts"
import * as Turns from "./Turns.ts"
import * as Wire from "./Wire.ts"

const decodeNotification = Schema.decodeUnknownOption(Wire.Notification)

export interface Session {
  /** Codex's id of the thread. Set it before a resume, since Codex speaks of the thread before it answers. */
  threadId: string | null
  checkpoint?: Checkpoint | undefined
  readonly turns: Turns.Turns
  /** What has started and not ended, in the thread and in its subagents. */
  readonly items: ReadonlyMap<string, Wire.Item>
  /** The subagents that are at work, each with whether it already was when the last message was sent. */
  readonly subagents: ReadonlyMap<unknown, { readonly isEarlier: boolean }>
  /** Takes a notification of Codex's, and gives it back decoded if it is one that Torpor reads. */
  readonly receive: (notification: Incoming) => Wire.Notification | undefined
  readonly opened: (opening: Omit<Opening, "inForce">) => Effect.Effect<Opening["report"]>
  /** Starts a turn. `via` may send a client's own request in place of Torpor's. */
  readonly submit: (message: Parameters<Connection["submit"]>[0], via?: Client) => Effect.Effect<void, AdapterError>
  readonly record: (change: (last: Checkpoint) => Partial<Checkpoint>) => void
  readonly note: (text: string) => void
  readonly probe: Effect.Effect<ReadonlyArray<Finding>, AdapterError>
  /** Once Codex has let go of the thread: confirms that the last turn is saved. */
  readonly saved: Evidence
}

/** The app-server that holds the thread. */
export interface Server extends Client {
  readonly tree: ProcessTree
  /** The ids of the thread and of its loaded subagents. */
  readonly family: Effect.Effect<ReadonlyArray<string>, AdapterError>
}

export const make: (launch: Launch, agent: Server) => Effect.Effect<Session, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ env, tree, emit }, agent) {
    const startedAt = yield* Clock.currentTimeMillis
    const fork = yield* FiberSet.makeRuntime()
    const translate = Translate.make()
    const turns = Turns.make(emit, (turnId) =>
      agent.call("turn/interrupt", { threadId: session.threadId, turnId }, Schema.Unknown, () => {}),
    )
    const items = new Map<string, Wire.Item & { readonly since?: number }>()
    const subagents = new Map<unknown, { readonly isEarlier: boolean }>()
    const memory = Memory.make(emit, startedAt)
    /** The essential notifications that did not decode. What they said is lost, so the doubt lasts. */
    const misread = new Map<string, Finding>()
    let hadSubagents = false

    const note = (text: string) => emit({ _tag: "Note", text: Secrets.without(text, env) })
    const runsCommand = () => [...items.values()].some(({ type }) => type === "commandExecution")
    const claimHelpers = Helpers.claim(tree, runsCommand, agent.tree)
    const onWorkChanged = () => {
      fork(claimHelpers)
      emit({ _tag: "WorkChanged" })
    }

    const inAnyThread = ({ method, params }: Wire.Notification): unknown => {
      switch (method) {
        case "item/started":
          if (params.item.type === "mcpToolCall") emit(Servers.used(params.item.server))
          return (
            params.item.status === "inProgress" &&
            items.set(params.item.id, { ...params.item, since: params.startedAtMs })
          )
        case "item/completed":
          // A background terminal ends long after its turn, and so may a subagent.
          if (params.item.type === "subAgentActivity") hadSubagents = true
          else if (!items.delete(params.item.id)) return
          return onWorkChanged()
        case "turn/started":
          if (params.threadId !== session.threadId) subagents.set(params.threadId, { isEarlier: false })
          return onWorkChanged()
        case "turn/completed":
          subagents.delete(params.threadId)
          return onWorkChanged()
        case "hook/started":
          return params.run.handlerType === "mcpTool" && emit(Servers.used(null))
        case "mcpServer/startupStatus/updated":
          if (params.status === "failed") note(`The MCP server "${params.name}" did not start.`)
          return fork(claimHelpers)
      }
    }

    const inOwnThread = (notification: Wire.Notification): void => {
      const { method, params } = notification
      switch (method) {
        case "turn/started":
          return turns.started(params.turn.id)
        case "turn/completed":
          session.record(({ rollout }) => ({ rollout: { ...rollout, turn: params.turn.id } }))
          if (session.checkpoint) memory.follow(session.checkpoint.rollout.path)
          return turns.ended(params.turn.id, Translate.outcome(params.turn, env))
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

    const onMisread = ({ method, params }: Incoming): void => {
      const detail = `Torpor did not understand Codex's ${method}`
      if (!misread.has(method)) note(`${detail}, and cannot tell when this agent is idle.`)
      misread.set(method, { kind: "unknown", detail: `Codex's ${method} was not understood` })
      const turn = turns.running()
      const { threadId } = fields(params)
      const isOwn = typeof threadId === "string" ? threadId === session.threadId : subagents.size === 0
      if (method === "turn/completed" && turn !== undefined && isOwn) {
        turns.ended(turn, { state: "failed", detail: `${detail}, so the turn's outcome is not known` })
      }
    }

    const session: Session = {
      threadId: null,
      turns,
      items,
      subagents,
      note,

      receive: (incoming) => {
        const notification = Option.getOrUndefined(decodeNotification(incoming))
        if (notification !== undefined) inAnyThread(notification)
        else if (Wire.essential.has(incoming.method)) onMisread(incoming)
        if (notification?.params.threadId === session.threadId) inOwnThread(notification)
        return notification
      },

      submit: Effect.fnUntraced(function* ({ id, content }, via = agent) {
        const input = yield* Effect.forEach(content, Translate.input)
        const params = { threadId: session.threadId, input, clientUserMessageId: id }
        yield* Effect.callback<void, AdapterError>((resume) => {
          turns.submitting(id)
          for (const subagent of subagents.keys()) subagents.set(subagent, { isEarlier: true })
          via.call("turn/start", params, Wire.Started, (exit, error) => {
            turns.placed(Exit.isSuccess(exit) ? exit.value.turn.id : undefined)
            // Only an error response proves that the message did not run. If Codex has gone, nobody can say.
            resume(typeof error?.code === "number" ? Exit.asVoid(exit) : Effect.void)
          })
        })
      }),

      record: (change) => {
        if (session.checkpoint === undefined) return
        session.checkpoint = { ...session.checkpoint, ...change(session.checkpoint) }
        emit({ _tag: "Changed", checkpoint: session.checkpoint })
      },

      opened: ({ report, added, ready }) =>
        Effect.suspend(() => {
          session.threadId = report.nativeSessionId
          session.checkpoint = report.checkpoint
          if (added > 0) note(`${added} turn(s) of this session ended outside Torpor. The agent remembers them.`)
          if (report.checkpoint !== undefined) memory.skip(report.checkpoint.rollout.path)
          return Effect.as(Effect.andThen(ready, claimHelpers), report)
        }),

      probe: Effect.gen(function* () {
        const started = [...items.keys()]
        const scripts = (rollouts: ReadonlyArray<string>) => Scripts.probe(agent.tree, rollouts, startedAt)
        const ids = yield* agent.family
        const findings = yield* Probe.probe(agent, session.threadId ?? "", ids, (id) => items.get(id)?.since, scripts)
        // An item that a cancel cut short is never completed.
        if (findings.length === 0) for (const id of started) items.delete(id)
        yield* claimHelpers
        const rollout = session.checkpoint?.rollout
        const reports = hadSubagents && rollout ? memory.unreadReports(rollout.path) : []
        const isSaved = !rollout || (yield* Effect.isSuccess(Effect.retry(Rollout.check(rollout), Rollout.WRITE_GRACE)))
        return [
          ...findings.filter(({ kind }) => kind !== "turn" || !turns.isKnown()),
          ...reports,
          ...(isSaved ? [] : [{ kind: "unsaved", detail: Rollout.UNSAVED } as const]),
          ...misread.values(),
        ]
      }),

      saved: Effect.suspend(() => {
        if (session.checkpoint === undefined) return Effect.succeed("no session was opened")
        memory.follow(session.checkpoint.rollout.path)
        return Rollout.check(session.checkpoint.rollout)
      }),
    }
    return session
  },
)
