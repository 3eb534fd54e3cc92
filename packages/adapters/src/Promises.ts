/** The same host and the same client, for programs that do not use Effect. It adds no behaviour of its own. */
import { randomUUID } from "node:crypto"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as References from "effect/References"
import * as Stream from "effect/Stream"
import { Host } from "@torpor/core/host/Host"
import * as Client from "@torpor/core/client/Client"
import * as Follow from "@torpor/core/protocol/Follow"
import type { Api, Method, Params, Result } from "@torpor/core/protocol/Protocol"
import { type Event, replyText } from "@torpor/core/model/Event"
import { gone, type TorporError } from "@torpor/core/model/TorporError"
import * as Wiring from "./Torpor.ts"

export { type Event, replyText } from "@torpor/core/model/Event"
export { TorporError } from "@torpor/core/model/TorporError"

export interface CallOptions {
  /** Stops the wait, and rejects with the signal's reason. */
  readonly signal?: AbortSignal
}

/** Every method of the protocol, as a Promise that rejects with a `TorporError`. */
export type Methods = { readonly [M in Method]: (params: Params<M>, options?: CallOptions) => Promise<Result<M>> }

export interface Torpor extends Methods, AsyncDisposable {
  /** Sends a message, and returns the text of the reply. An abort cancels the turn. */
  readonly ask: (params: Params<"send">, options?: CallOptions) => Promise<string>
  /** Sends a message, and yields the turn's events. An abort cancels the turn; leaving the loop lets it run on. */
  readonly stream: (params: Params<"send">, options?: CallOptions) => AsyncIterable<Event>
  /** A thread's history and, with `wait`, all that comes later. */
  readonly history: (params: Params<"read">, options?: CallOptions) => AsyncIterable<Event>
  /** Closes a host's connections gracefully, or lets go of a client's sockets. */
  readonly close: () => Promise<void>
}

type Events = Stream.Stream<Event, TorporError>

interface Backend extends Api {
  readonly turn: (sent: Result<"send">) => Events
}
const Backend = Context.Service<Backend>("torpor/Promises/Backend")

const CLOSED = "This Torpor has been closed."

const face = async (layer: Layer.Layer<Backend, TorporError>): Promise<Torpor> => {
  // A program that does not use Effect has no way to set a logger, so only warnings are printed.
  const runtime = ManagedRuntime.make(Layer.provideMerge(layer, Layer.succeed(References.MinimumLogLevel, "Warn")))
  const api = await runtime.runPromise(Backend)
  let closed = false

  const run = async <A>(effect: Effect.Effect<A, TorporError>, { signal }: CallOptions = {}): Promise<A> => {
    signal?.throwIfAborted()
    const exit = closed ? Exit.fail(gone(CLOSED)) : await runtime.runPromiseExit(effect, { signal })
    if (Exit.isSuccess(exit)) return exit.value
    signal?.throwIfAborted()
    throw Cause.hasInterruptsOnly(exit.cause) ? gone(CLOSED) : Cause.squash(exit.cause)
  }

  /** Pulls one page at a time, so that a slow loop fills no buffer. */
  async function* iterate(events: Events, options?: CallOptions): AsyncGenerator<Event> {
    const iterator = Stream.toAsyncIterable(Stream.chunks(events))[Symbol.asyncIterator]()
    const next = Effect.promise(() => iterator.next())
    try {
      for (let page = await run(next, options); page.done !== true; page = await run(next, options)) yield* page.value
    } finally {
      await iterator.return?.()
    }
  }

  async function* stream({ messageId = randomUUID(), ...params }: Params<"send">, options?: CallOptions) {
    options?.signal?.throwIfAborted()
    // Not abortable: the message must be known to be stored, or not, before it can be cancelled.
    const sent = await run(api.send({ ...params, messageId }))
    try {
      yield* iterate(api.turn(sent), options)
    } finally {
      if (options?.signal?.aborted && !closed) await run(api.cancel({ thread: sent.thread, messageId }))
    }
  }

  const methods: Api = api
  const method =
    <M extends Method>(name: M) =>
    (params: Params<M>, options?: CallOptions) =>
      run(methods[name](params), options)

  const close = () => {
    closed = true
    return runtime.dispose()
  }
  return {
    start: method("start"),
    send: method("send"),
    cancel: method("cancel"),
    answer: method("answer"),
    read: method("read"),
    get: method("get"),
    list: method("list"),
    receipts: method("receipts"),
    set: method("set"),
    pin: method("pin"),
    revoke: method("revoke"),
    unload: method("unload"),
    recover: method("recover"),
    remove: method("remove"),
    inspect: method("inspect"),
    usage: method("usage"),
    stop: method("stop"),
    stream,
    history: (params, options) => iterate(Follow.history(api, params), options),
    ask: async (params, options) => {
      let reply = ""
      for await (const event of stream(params, options)) reply += replyText(event)
      return reply
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}

/** Starts a host in this process. It shares its home, and so its threads and config, with the `torpor` command. */
export const open = (options?: Wiring.Options): Promise<Torpor> => {
  const backend = Host.useSync((host): Backend => ({ ...host, turn: (sent) => Follow.turn(host, sent) }))
  return face(Layer.provide(Layer.effect(Backend, backend), Wiring.layer(options)))
}

/** A client of the daemon and of every other host of one home. */
export const connect = (options?: Client.Options): Promise<Torpor> => face(Layer.effect(Backend, Client.make(options)))
