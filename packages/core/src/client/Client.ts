import { existsSync } from "node:fs"
import { resolve } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Home from "../config/Home.ts"
import * as Inherited from "../process/Inherited.ts"
import { MARKER } from "../process/ProcessTable.ts"
import type { Event } from "../model/Event.ts"
import * as Shell from "../model/Shell.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"
import * as Follow from "../protocol/Follow.ts"
import type * as Offline from "./Offline.ts"
import { type Api, checkSize, type Method, type Params, type Result, validating } from "../protocol/Protocol.ts"
import * as Remote from "../protocol/Remote.ts"

/**
 * All the hosts of one home, as one `Api`. Reads go to the store, and start and create nothing. Commands go to the
 * thread's owner, or else to the daemon. `inspect` and `stop` are the daemon's, and `stop` returns once it is gone.
 */
export class Client extends Context.Service<
  Client,
  Api & {
    /** Like `Follow.turn`, on the host that took the message. Pass it the very result of `send`. */
    readonly turn: (sent: Result<"send">) => Stream.Stream<Event, TorporError.TorporError>
    /** The daemon's pid, if one runs. */
    readonly daemonPid: Attempt<number | undefined>
  }
>()("torpor/Client") {}

export interface Options {
  /** By default, the one that the `torpor` command uses. */
  readonly home?: Home.Home | string
  /** The `torpor` command, such as `["torpor"]`. With it, a daemon is started when one is needed. */
  readonly command?: readonly [string, ...ReadonlyArray<string>]
  /** Runs when this client has started a daemon. */
  readonly onDaemonStart?: Effect.Effect<void>
  /** The environment that `send` and `recover` pass on, and that a daemon starts in. By default, this process's. */
  readonly env?: NodeJS.ProcessEnv
}

/** Longer than a daemon takes to close its connections and leave. */
const PATIENCE_MS = 15_000

const { isGone, unavailable } = TorporError

const lost = ({ messageId }: Result<"send">) =>
  unavailable(
    `The host went away during the turn. Message ${messageId} is stored. If it was still queued, the next \`send\` or \`recover\` runs it; if it had begun, it will not be sent again.`,
  )

/** A relative folder is the client's, and would mean another to the host. */
const withAbsoluteFolders = ({ cwd, defaults, ...params }: Params<"start">): Attempt<Params<"start">> =>
  Effect.try({
    try: () => ({
      ...params,
      cwd: cwd === undefined ? cwd : resolve(cwd),
      defaults: defaults && { ...defaults, cwd: resolve(defaults.cwd) },
    }),
    catch: () => TorporError.invalid("The current folder no longer exists."),
  })

/**
 * Returns whether the daemon that it started is the one that now runs. That one writes a line when it listens. One that
 * lost to another leaves in silence, and one that fails says why.
 */
const startDaemon = ([program, ...args]: NonNullable<Options["command"]>, env: NodeJS.ProcessEnv): Attempt<boolean> =>
  Effect.callback<boolean, TorporError.TorporError>((resume) => {
    const child = process.getBuiltinModule("node:child_process").spawn(program, [...args, "serve", "--on-demand"], {
      cwd: "/",
      env: { ...env, [MARKER]: "none" },
      detached: true,
      windowsHide: true,
      stdio: ["ignore", "pipe", "pipe"],
    })
    const letGo = Effect.sync(() => {
      child.stdout.destroy()
      child.stderr.destroy()
      child.unref()
    })
    const fail = (why: string, _tag: "Invalid" | "Unavailable" = "Unavailable") =>
      resume(TorporError.make({ _tag, detail: `The daemon did not start: ${why}` }))
    let said = ""
    child.stderr.setEncoding("utf8").on("data", (text) => (said += text))
    child.stdout.once("data", () => resume(Effect.as(letGo, true)))
    child.on("error", ({ message }) => fail(message))
    child.on("close", (code, signal) => {
      if (code === 0) return resume(Effect.succeed(false))
      const why = said
        .trim()
        .split("\n")
        .at(-1)
        ?.replace(/^torpor: /, "")
      fail(why || `it ended with ${signal ?? code}.`, code === 2 ? "Invalid" : "Unavailable")
    })
    return letGo
  }).pipe(
    Effect.timeoutOrElse({ duration: 2 * PATIENCE_MS, orElse: () => unavailable("The daemon did not start in time.") }),
  )

export const make: (options?: Options) => Effect.Effect<Client["Service"], never, Scope.Scope> = Effect.fnUntraced(
  function* (options: Options = {}) {
    const home = Home.from(options.home)
    const daemonSocket = Home.daemonSocket(home)
    const env = () => Record.filter({ ...(options.env ?? process.env), ...home.env }, Predicate.isString)

    // Imported on first use: a command that finds the daemon never loads SQLite.
    const open = Effect.fnUntraced(function* (file: string) {
      const { make } = yield* Effect.promise(() => import("./Offline.ts"))
      return yield* make(file)
    })
    const stored = yield* Effect.cached(Scope.provide(open(home.storeFile), yield* Effect.scope))
    const offline = <A>(use: (offline: Offline.Offline) => Attempt<A>): Attempt<A> =>
      Effect.suspend(() => Effect.scoped(Effect.flatMap(existsSync(home.storeFile) ? stored : open(":memory:"), use)))

    /** A host that is frozen, or has lost its socket, takes no `stop` either. Only a signal reaches it. */
    const silent = Effect.fnUntraced(function* (socket: string) {
      const pid = (yield* offline((_) => _.hosts)).find((host) => host.socket === socket)?.pid
      if (pid === undefined) return yield* unavailable(`No host answers on ${socket}.`)
      const fix = Shell.unfreezeOrKill(pid)
      return yield* unavailable(`The host with pid ${pid} does not answer on ${socket}. ${fix}`)
    })
    const patiently = <A>(call: Attempt<A>, socket: () => string): Attempt<A> =>
      call.pipe(
        Effect.retry({ while: isGone, schedule: Schedule.upTo(Schedule.spaced(25), { duration: PATIENCE_MS }) }),
        Effect.catchIf(isGone, () => silent(socket())),
      )

    // Checked once connected, when the folder can no longer be made by someone else, and before anything is told.
    const connect = (socket: string) =>
      Remote.connect(socket).pipe(
        Effect.timeoutOrElse({ duration: PATIENCE_MS, orElse: () => silent(socket) }),
        Effect.tap(Home.checkSocketFolder(home)),
      )

    const callAt = <A>(socket: string, call: (api: Api, socket: string) => Attempt<A>): Attempt<A> =>
      Effect.scoped(Effect.flatMap(connect(socket), (api) => call(api, socket)))

    /** The socket of the host that is to get a command. If there is none, a daemon is started. */
    const locate = Effect.fnUntraced(function* (ref: Offline.Ref) {
      const socket = yield* offline((_) => _.locate(ref))
      if (socket !== undefined) return socket
      if (options.command === undefined) return yield* unavailable("No daemon is running. `torpor serve` starts one.")
      if (yield* startDaemon(options.command, env())) yield* options.onDaemonStart ?? Effect.void
      return daemonSocket
    })

    /** Every command may be repeated after its host has gone: a message has its id by then. */
    const route = <A>(ref: Offline.Ref, call: (api: Api, socket: string) => Attempt<A>): Attempt<A> => {
      let tried = daemonSocket
      const at = (socket: string) => callAt((tried = socket), call)
      const once = at(daemonSocket).pipe(
        Effect.catchIf(isGone, () => Effect.flatMap(locate(ref), at)),
        Effect.catch((error) =>
          error.reason._tag === "Elsewhere" && error.reason.socket !== null ? at(error.reason.socket) : error,
        ),
      )
      return patiently(once, () => tried)
    }
    const command = <M extends Method>(method: M, params: Params<M> & { readonly thread: string }) =>
      route({ thread: params.thread }, (api) => api[method](params))

    /** A daemon whose store was removed is in no record, and still holds the socket. */
    const unrecorded = callAt(daemonSocket, (api) => api.inspect({ threads: [] })).pipe(
      Effect.flatMap(({ host }) => offline((_) => _.recordOf(host.pid, daemonSocket))),
      Effect.catchIf(isGone, () => Effect.undefined),
    )
    const findDaemon = Effect.gen(function* () {
      return (yield* offline((_) => _.daemon)) ?? (yield* unrecorded)
    })

    const atDaemon = <A>(call: (api: Api) => Attempt<A>) =>
      Effect.flatMap(findDaemon, (daemon) =>
        daemon?.socket ? callAt(daemon.socket, call) : unavailable("No daemon is running."),
      )

    const takenAt = new WeakMap<Result<"send">, string>()

    const api: Api = {
      read: (params) => offline((_) => _.read(params)),
      get: (params) => offline((_) => _.get(params)),
      list: (params) => offline((_) => _.list(params)),
      receipts: (params) => offline((_) => _.receipts(params)),
      start: (params) =>
        Effect.flatMap(withAbsoluteFolders(params), (params) =>
          route({ name: params.name }, (api) => api.start(params)),
        ),
      send: Effect.fnUntraced(function* ({ messageId = crypto.randomUUID(), ...params }) {
        yield* checkSize(params.content)
        const message = { ...params, messageId, env: Inherited.addTo(params.env ?? env()) }
        return yield* route({ thread: params.thread }, (api, socket) =>
          Effect.tap(api.send(message), (sent) => Effect.sync(() => takenAt.set(sent, socket))),
        )
      }),
      recover: (params) => command("recover", { ...params, env: Inherited.addTo(params.env ?? env()) }),
      cancel: (params) => command("cancel", params),
      answer: (params) => command("answer", params),
      set: (params) => command("set", params),
      pin: (params) => command("pin", params),
      revoke: (params) => command("revoke", params),
      unload: (params) => command("unload", params),
      remove: (params) => command("remove", params),
      inspect: (params) => atDaemon((api) => api.inspect(params)),
      usage: (params) => atDaemon((api) => api.usage(params)),
      stop: Effect.fnUntraced(function* (params) {
        const daemon = yield* findDaemon
        if (daemon === undefined) return null
        const isAlive = offline((_) => _.isAlive(daemon))
        // A daemon that is starting does not listen yet, and one that is leaving may not get to answer.
        const socket = daemon.socket ?? daemonSocket
        const once = callAt(socket, (api) => api.stop(params)).pipe(
          Effect.catchIf(isGone, (error) => Effect.flatMap(isAlive, (alive) => (alive ? error : Effect.void))),
        )
        yield* patiently(once, () => socket)
        yield* Effect.repeat(isAlive, { while: (alive) => alive, schedule: Schedule.spaced(10) })
        return null
      }),
    }

    const turn = Effect.fnUntraced(function* (sent: Result<"send">) {
      const host = yield* Effect.cached(Scope.provide(connect(takenAt.get(sent) ?? daemonSocket), yield* Effect.scope))
      // A host that stops has stored the turn's end, and one that dies has not.
      const rest: Api["read"] = (params) =>
        Effect.tap(api.read({ ...params, wait: false }), ({ events }) => (events.length > 0 ? Effect.void : lost(sent)))
      const live: Api["read"] = (params) => Effect.flatMap(host, (_) => _.read(params))
      return Follow.turn({ read: (params) => Effect.catchIf(live(params), isGone, () => rest(params)) }, sent)
    }, Stream.unwrap)

    return Client.of({
      ...validating(api),
      turn,
      daemonPid: Effect.map(findDaemon, (daemon) => daemon?.pid),
    })
  },
)

export const layer = (options?: Options): Layer.Layer<Client> => Layer.effect(Client, make(options))
