import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { HostView, Inspection, ThreadView, Totals, Usage } from "../model/View.ts"
import { Answer, Approve, Content, Event, TurnState } from "../model/Event.ts"
import { Receipt } from "../model/Receipt.ts"
import { Env, Rule, Settings, ThreadId } from "../model/Thread.ts"
import { type Attempt, invalid, type TorporError } from "../model/TorporError.ts"

export const VERSION = 1

/** The largest message, as JSON. Images of 32 MiB take 43 MiB in base64. */
export const MAX_MESSAGE_BYTES = 64 * 1024 * 1024

export const tooLarge = (): TorporError =>
  invalid(`The message is larger than the limit of ${MAX_MESSAGE_BYTES / 2 ** 20} MiB. Name a large file by its path.`)

export const checkSize = (content: unknown): Attempt<void> =>
  Effect.suspend(() => (Buffer.byteLength(JSON.stringify(content)) <= MAX_MESSAGE_BYTES ? Effect.void : tooLarge()))

const optional = Schema.optional
const flag = optional(Schema.Boolean)
/** Half of a surrogate pair is refused, since SQLite would store another character for it. */
const Label = Schema.String.check(
  Schema.isPattern(/^[^\p{Cc}\p{Cs}\s-][^\p{Cc}\p{Cs}]{0,199}$/u, {
    expected: "1 to 200 characters, with no control character, and no dash or space at the start",
  }),
)
/** A name, an id, or a unique prefix of an id. */
const thread = Schema.String
/** The sender's environment, for the agent. By default, the host's own. */
const env = optional(Env)

const method = <const Fields extends Schema.Struct.Fields, Result extends Schema.Top>(
  name: string,
  params: Fields,
  result: Result,
) => ({ name, params: Schema.Struct(params), result })

/** Everything that can be asked of a host: its name on the wire, its parameters and its result. */
const table = {
  /** Finds the named thread, or with no name the folder's thread, and creates it if need be. It starts no agent. */
  start: method(
    "thread/start",
    {
      name: optional(Label),
      /** The agent and folder of a new thread. Given for an existing one, they must match it. */
      agent: optional(Schema.String),
      cwd: optional(Schema.String),
      /** What a new thread gets where `agent` or `cwd` is absent. */
      defaults: optional(Schema.Struct({ agent: Schema.String, cwd: Schema.String })),
      settings: optional(Settings),
      /** With no name: make one more thread, named after its folder. */
      another: flag,
      /** For a new thread: a session that the agent already has, to be resumed. */
      nativeSessionId: optional(Label),
    },
    Schema.Struct({ id: ThreadId, name: Schema.String, created: Schema.Boolean }),
  ),
  /**
   * Stores a message and returns.
   * Its events follow `after`, and `seq` is the thread's latest.
   * A repeated id returns the existing turn.
   */
  send: method(
    "turn/start",
    {
      thread,
      content: Schema.Union([Schema.String, Schema.Array(Content)]),
      messageId: optional(Label),
      settings: optional(Settings),
      approve: optional(Approve),
      env,
    },
    Schema.Struct({ thread: ThreadId, messageId: Schema.String, state: TurnState, after: Schema.Int, seq: Schema.Int }),
  ),
  /** Cancels one turn, or with no id the running turn and all that are queued. Returns their ids. */
  cancel: method("turn/interrupt", { thread, messageId: optional(Schema.String) }, Schema.Array(Schema.String)),
  /** Answers one waiting request, by default the oldest, and returns its id. */
  answer: method("request/answer", { thread, requestId: optional(Schema.String), answer: Answer }, Schema.String),
  /**
   * One page of history: what follows `after`, or else the last `turns` turns, or else the start. An empty page is the
   * end. With `wait`, it waits up to 30 s for an event. `cursor` is the next call's `after`.
   */
  read: method(
    "thread/read",
    { thread, after: optional(Schema.Natural), turns: optional(Schema.Natural), wait: flag },
    Schema.Struct({ events: Schema.Array(Event), cursor: Schema.Int }),
  ),
  get: method("thread/get", { thread }, ThreadView),
  /** Loaded threads first, then by latest activity. With no `limit`, all of them. */
  list: method(
    "thread/list",
    { limit: optional(Schema.Natural), offset: optional(Schema.Natural) },
    Schema.Struct({ threads: Schema.Array(ThreadView), totals: Totals, hosts: Schema.Array(HostView) }),
  ),
  receipts: method("thread/receipts", { thread }, Schema.Array(Receipt)),
  /** Changes settings: at once if the thread is loaded, or else at its next wake. */
  set: method("thread/set", { thread, settings: Settings }, Schema.Null),
  pin: method("thread/pin", { thread, pinned: Schema.Boolean }, Schema.Null),
  /** Unloads the thread, and takes back one "always" rule, by its label or id, or else all. Returns those that it took. */
  revoke: method("thread/revoke", { thread, rule: optional(Schema.String) }, Schema.Array(Rule)),
  /**
   * Unloads in any mode, if a fresh probe finds no blocker. `killJobs` first ends its jobs and detached processes. `force` skips the
   * probe, cancels the turn, and ends an agent that does not leave. The result is `null` if it was not loaded.
   */
  unload: method("thread/unload", { thread, killJobs: flag, force: flag }, Schema.NullOr(Receipt)),
  /**
   * Gathers the evidence again, then runs what is queued. `force` first ends the agent and its helpers, `accept` adopts
   * changed settings, a changed environment or a shorter history, and `fresh` starts a new native session.
   */
  recover: method("thread/recover", { thread, force: flag, accept: flag, fresh: flag, env }, Schema.Null),
  /** Unloads the thread as `unload` does, then deletes Torpor's record. The agent's own history stays. */
  remove: method("thread/remove", { thread, killJobs: flag, force: flag }, Schema.Null),
  /** This host's figures, and a fresh look at those of the given threads that it owns. */
  inspect: method(
    "host/inspect",
    { threads: Schema.Array(ThreadId) },
    Schema.Struct({ host: HostView, threads: Schema.Record(Schema.String, Inspection) }),
  ),
  /** For another host, which shares the cap and the budget with this one. With `hasChanged`, this one looks at both again. */
  usage: method("host/usage", { weigh: flag, hasChanged: flag }, Schema.Array(Usage)),
  /** Closes every connection, and takes no more work. Refused while work runs, unless told to `wait` or `force`. */
  stop: method("host/stop", { wait: flag, force: flag }, Schema.Null),
}

export type Method = keyof typeof table
export type Params<M extends Method> = (typeof table)[M]["params"]["Type"]
export type Result<M extends Method> = (typeof table)[M]["result"]["Type"]

export const methods: {
  readonly [M in Method]: {
    readonly name: string
    readonly params: Schema.Codec<Params<M>, unknown>
    readonly result: Schema.Codec<Result<M>, unknown>
  }
} = table

/** The protocol as functions. A `Host` has them, and so has a client of one. */
export type Api = { readonly [M in Method]: (params: Params<M>) => Effect.Effect<Result<M>, TorporError> }

/** Builds all of the protocol's functions from one. */
export const makeApi = (call: <M extends Method>(method: M, params: Params<M>) => Attempt<Result<M>>): Api =>
  Record.map(methods, (_, method) => (params: never) => call(method, params)) as Api

/** Validates parameters. A key that the method does not have is an error, since it is most likely misspelt. */
export const decodeParams = <M extends Method>(method: M, params: unknown): Attempt<Params<M>> =>
  Schema.decodeUnknownEffect(methods[method].params)(params ?? {}, { onExcessProperty: "error" }).pipe(
    Effect.mapError(({ message }) => invalid(`Bad input: ${message.replace(/\s+/g, " ").slice(0, 300)}`)),
  )

/** The same functions, for callers whose parameters have not been validated. */
export const validating = (api: Api): Api =>
  makeApi((method, params) => Effect.flatMap(decodeParams(method, params), api[method]))
