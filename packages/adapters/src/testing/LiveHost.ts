/** A real host with a real agent, a real store and real time. Only the model is a mock. */
import { AssertionError } from "node:assert"
import { join } from "node:path"
import { inspect } from "node:util"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import * as Config from "@torpor/core/config/Config"
import * as Host from "@torpor/core/host/Host"
import type { ThreadView } from "@torpor/core/model/View"
import * as Platform from "@torpor/core/process/Platform"
import * as Follow from "@torpor/core/protocol/Follow"
import type { Params } from "@torpor/core/protocol/Protocol"
import * as SqlStore from "@torpor/core/store/SqlStore"
import type { Event } from "@torpor/core/model/Event"
import type { Env } from "@torpor/core/model/Thread"
import type { TorporError } from "@torpor/core/model/TorporError"
import * as MemoryScope from "@torpor/memory/MemoryScope"
import * as Agents from "../Agents.ts"
import * as MockModel from "./MockModel.ts"
import * as Sandbox from "./Sandbox.ts"
import * as Witness from "./Witness.ts"

export interface Options extends Pick<Sandbox.Options, "bins" | "mcp" | "furnish"> {
  /** The name of a built-in agent or of one that `config` defines, or an adapter of your own. */
  readonly agent: string | Adapter
  /** How the agent's home is set up. By default, as for the built-in agent of that name. */
  readonly sandbox?: Sandbox.Options["agent"]
  readonly config?: Config.Input
  readonly script?: MockModel.Script
  /** Variables on top of the sandbox's. */
  readonly env?: Env
  /** The host's process control. By default, this machine's. */
  readonly platform?: typeof Platform.layer
}

type Attempt<A> = Effect.Effect<A, TorporError>

/** One thread of a live host. */
export interface LiveThread {
  /** Its id, for the host's own methods. */
  readonly thread: string
  /** Runs a turn, and returns the text of the reply. */
  readonly ask: (
    content: Params<"send">["content"],
    params?: Omit<Params<"send">, "thread" | "content">,
  ) => Attempt<string>
  readonly view: Attempt<ThreadView>
  /** Waits until its view satisfies the predicate. */
  readonly until: (predicate: (view: ThreadView) => boolean) => Attempt<ThreadView>
  readonly events: Attempt<ReadonlyArray<Event>>
  /** Waits until nothing blocks it, and unloads it. */
  readonly unload: Attempt<void>
}

export interface LiveHost {
  readonly host: Host.Host["Service"]
  readonly model: MockModel.MockModel
  readonly sandbox: Sandbox.Sandbox
  /** Starts one more thread of the agent, in the sandbox's workspace. */
  readonly start: (params?: Params<"start">) => Attempt<LiveThread>
  /** Replaces these top-level keys of the config that the host was made with. */
  readonly configure: (config: Config.Input) => Effect.Effect<void>
  /** The sandbox's live processes, as the operating system has them. */
  readonly pids: Effect.Effect<ReadonlyArray<number>>
}

const PATIENCE_S = 45

/** Polls until the predicate holds. It dies with the last value if that takes longer than any machine should need. */
export const eventually = <A, E>(look: Effect.Effect<A, E>, predicate: (value: A) => boolean): Effect.Effect<A, E> =>
  Effect.suspend(() => {
    let last: A | undefined
    const gaveUp = () => `Waited ${PATIENCE_S} s for ${String(predicate)}. Last seen: ${inspect(last, { depth: 4 })}`
    return Effect.map(look, (value) => (last = value)).pipe(
      Effect.repeat({ until: predicate, schedule: Schedule.spaced(50) }),
      Effect.timeoutOrElse({
        duration: PATIENCE_S * 1000,
        orElse: () => Effect.die(new AssertionError({ message: gaveUp() })),
      }),
    )
  })

/** Whether nothing would block an unload by hand. */
export const isClear = ({ blockers }: ThreadView): boolean =>
  blockers.every(({ kind }) => kind === "not-allowlisted" || kind === "pile-up")

const liveThread = (host: Host.Host["Service"], thread: string): LiveThread => {
  const view = host.get({ thread })
  const until: LiveThread["until"] = (predicate) => eventually(view, predicate)
  return {
    thread,
    view,
    until,
    ask: (content, params) => Follow.ask(host, { thread, content, ...params }),
    events: Stream.runCollect(Follow.history(host, { thread })),
    // An agent looks idle for a moment between two tasks, so a clear view does not promise that the unload is allowed.
    unload: until(isClear).pipe(
      Effect.andThen(host.unload({ thread })),
      Effect.retry({ while: ({ reason }) => reason._tag === "Blocked", times: 5 }),
      Effect.asVoid,
    ),
  }
}

/** Needs the real clock. When the Scope closes, so does the host, and whatever still runs in the sandbox is killed. */
export const make: (options: Options) => Effect.Effect<LiveHost, never, Scope.Scope> = Effect.fnUntraced(
  function* (options: Options) {
    const [agent, own] = typeof options.agent === "string" ? [options.agent, []] : [options.agent.name, [options.agent]]
    const recipe = options.sandbox ?? (Sandbox.isAgent(agent) ? agent : undefined)
    if (recipe === undefined) return yield* Effect.die(new Error(`The agent "${agent}" needs a \`sandbox\` recipe.`))

    const model = yield* MockModel.make(options.script)
    const bare = yield* Sandbox.make({ ...options, agent: recipe, modelUrl: model.url })
    const sandbox = { ...bare, env: { ...bare.env, ...options.env } }
    yield* Effect.addFinalizer(() => Witness.clear(sandbox))

    const config = yield* SubscriptionRef.make(Config.make(options.config))
    const layer = Host.layer({ env: sandbox.env }).pipe(
      Layer.provide([Agents.layer(...own), MemoryScope.layer(), options.platform ?? Platform.layer]),
      Layer.provide([Layer.succeed(Config.Config, config), SqlStore.layer(join(sandbox.home, "..", "torpor.db"))]),
      Layer.provide(Layer.succeed(References.MinimumLogLevel, "Warn")),
    )
    const host = Context.get(yield* Layer.build(Layer.fresh(layer)), Host.Host)
    return {
      host,
      model,
      sandbox,
      pids: Witness.pids(sandbox),
      start: (params?: Params<"start">) =>
        Effect.map(host.start({ agent, cwd: sandbox.cwd, another: true, ...params }), ({ id }) => liveThread(host, id)),
      configure: (changes: Config.Input) => SubscriptionRef.set(config, Config.make({ ...options.config, ...changes })),
    }
  },
  Effect.provide(NodeFileSystem.layer),
  Effect.orDie,
)
