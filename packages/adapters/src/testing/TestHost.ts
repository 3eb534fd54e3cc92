import * as ByteSize from "effect/ByteSize"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as PlatformError from "effect/PlatformError"
import * as Scope from "effect/Scope"
import * as SubscriptionRef from "effect/SubscriptionRef"
import * as TestClock from "effect/testing/TestClock"
import * as Adapter from "@torpor/core/adapter/Adapter"
import * as Config from "@torpor/core/config/Config"
import * as Host from "@torpor/core/host/Host"
import { ProcessTable, type SelfTest } from "@torpor/core/process/ProcessTable"
import * as SqlStore from "@torpor/core/store/SqlStore"
import { Store } from "@torpor/core/store/Store"
import type { TorporError } from "@torpor/core/model/TorporError"
import { MemoryGauge } from "@torpor/memory/MemoryGauge"
import * as MemoryScope from "@torpor/memory/MemoryScope"
import * as FakeAgent from "./FakeAgent.ts"
import { FakeMachine } from "./FakeMachine.ts"
import * as Faults from "./Faults.ts"

/** All that hosts share. Pass one to several hosts, or to the successor of one that has crashed. */
export interface World {
  readonly machine: FakeMachine
  readonly agent: FakeAgent.FakeAgent
  readonly store: Store["Service"]
  /** The folders that exist. */
  readonly folders: Set<string>
  /** What the host's own memory gauge reads, as a share of its limit. */
  pressure: number
  /** While set, every write to the store fails with this message. */
  diskError?: string
}

export interface TestHost {
  readonly host: Host.Host["Service"]
  readonly world: World
  /** The host's own process in the fake machine. */
  readonly pid: number
  readonly configure: (config: Config.Input) => Effect.Effect<void>
  /** Ends the host as SIGKILL would: it writes, sends and signals nothing more, and its agents live on. */
  readonly crash: Effect.Effect<void>
}

export interface Options {
  readonly config?: Config.Input
  readonly world?: World
  /** By default, the world's fake agent. */
  readonly adapters?: ReadonlyArray<Adapter.Adapter>
  /** In place of `adapters`, for one that is made after the host. A crash does not cut it off from its agents. */
  readonly findAdapter?: Adapter.Adapters["Service"]["get"]
  readonly peers?: Host.Options["peers"]
  /** By default there is none, and the fake machine is trusted. */
  readonly selfTest?: SelfTest
}

export const FOLDER = "/project"
export const MEMORY_LIMIT = 2 ** 30

export const makeWorld: (agent?: FakeAgent.Options) => Effect.Effect<World, TorporError, Scope.Scope> =
  Effect.fnUntraced(function* (agent) {
    const machine = new FakeMachine()
    const store = Context.get(yield* Layer.build(Layer.fresh(SqlStore.layer(":memory:"))), Store)
    return { machine, agent: FakeAgent.make(machine, agent), store, folders: new Set([FOLDER]), pressure: 0 }
  })

const none = Option.none()
const directory: FileSystem.File.Info = {
  type: "Directory",
  dev: 0n,
  mode: 0o755,
  size: ByteSize.zero,
  ...{ mtime: none, atime: none, birthtime: none, ino: none, nlink: none, uid: none, gid: none, rdev: none },
  ...{ blksize: none, blocks: none },
}

const fileSystem = ({ folders }: World) =>
  FileSystem.layerNoop({
    realPath: Effect.succeed,
    stat: (path) =>
      folders.has(path)
        ? Effect.succeed(directory)
        : Effect.fail(PlatformError.systemError({ _tag: "NotFound", module: "FileSystem", method: "stat" })),
  })

/** A real Host on a real store, with no I/O and no real time, until the Scope closes. */
export const make: (options?: Options) => Effect.Effect<TestHost, TorporError, Scope.Scope> = Effect.fnUntraced(
  function* (options = {}) {
    const world = options.world ?? (yield* makeWorld())
    const table = world.machine.table()
    const isDead = () => !world.machine.processes.has(table.self.pid)
    const scope = yield* Scope.fork(yield* Effect.scope)
    const config = yield* SubscriptionRef.make(Config.make(options.config))
    const gauge = Layer.succeed(MemoryGauge, {
      limit: MEMORY_LIMIT,
      rss: Effect.sync(() => world.pressure * MEMORY_LIMIT),
      heap: Effect.succeed({ used: 0, limit: MEMORY_LIMIT }),
      collectGarbage: Effect.void,
    })
    const { adapters = [world.agent.adapter], findAdapter } = options
    const guarded = adapters.map((adapter) => Faults.adapter(adapter, isDead))
    const layer = Host.layer({ env: {}, peers: options.peers }).pipe(
      Layer.provide(MemoryScope.layerWithoutGauge()),
      Layer.provide([
        findAdapter ? Layer.succeed(Adapter.Adapters, { get: findAdapter }) : Adapter.layer(...guarded),
        Layer.succeed(Config.Config, config),
        Layer.succeed(
          Store,
          Faults.store(world.store, () => (isDead() ? "the host is dead" : world.diskError)),
        ),
        Layer.succeed(ProcessTable, {
          ...table,
          selfTest: options.selfTest,
          signal: (...args) => (isDead() ? Effect.void : table.signal(...args)),
        }),
        fileSystem(world),
        gauge,
      ]),
    )
    return {
      host: Context.get(yield* Layer.buildWithScope(Layer.fresh(layer), scope), Host.Host),
      world,
      pid: table.self.pid,
      crash: Effect.suspend(() => {
        world.machine.exit(table.self.pid)
        return Effect.andThen(Effect.forkDetach(Scope.close(scope, Exit.void)), settle)
      }),
      configure: (input) => Effect.andThen(SubscriptionRef.set(config, Config.make(input)), settle),
    }
  },
)

/** Lets every fiber that can run do so, with no time passing. */
export const settle: Effect.Effect<void> = Effect.replicateEffect(Effect.yieldNow, 40, { discard: true })

/**
 * Moves the test clock. `TestClock.adjust` alone would jump past the deadlines that are set while it moves, so this
 * goes in steps and settles after each. The steps are finest at both ends, where specs look.
 */
export const advance: (duration: Duration.Input) => Effect.Effect<void> = Effect.fnUntraced(function* (duration) {
  const total = Duration.toMillis(duration)
  yield* settle
  for (let done = 0; done < total;) {
    const step = Math.min(total - done, Math.max(10, Math.ceil(Math.min(done, total - done) / 2)))
    yield* TestClock.adjust(step)
    yield* settle
    done += step
  }
})
