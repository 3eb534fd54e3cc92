/** The default wiring of a host: the same one that the daemon and the editor proxy run on. */
import { randomUUID } from "node:crypto"
import { join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import type { Adapters } from "@torpor/core/adapter/Adapter"
import type { Input } from "@torpor/core/config/Config"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import * as Host from "@torpor/core/host/Host"
import { liveHosts } from "@torpor/core/host/Liveness"
import * as Peers from "@torpor/core/host/Peers"
import * as Platform from "@torpor/core/process/Platform"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import type { Api } from "@torpor/core/protocol/Protocol"
import * as Server from "@torpor/core/protocol/Server"
import * as SqlStore from "@torpor/core/store/SqlStore"
import { Store } from "@torpor/core/store/Store"
import type { TorporError } from "@torpor/core/model/TorporError"
import * as MemoryScope from "@torpor/memory/MemoryScope"
import * as Agents from "./Agents.ts"

/** All that a host needs but its adapters. */
export type Services = Exclude<Host.Requirements, Adapters>

export interface Options extends Omit<Host.Options, "socket" | "peers"> {
  /** The folder of the config file and all state. By default, the one that the `torpor` command uses. */
  readonly home?: Home.Home | string
  /** Settings that win over those of the config file. A cap or a budget that is given here counts this host alone. */
  readonly config?: Input
  /** By default, `Agents.layer()`. */
  readonly adapters?: Layer.Layer<Adapters, TorporError, Services>
  /** What other processes get on the host's socket. By default, the host itself. */
  readonly expose?: (host: Host.Host["Service"]) => Api
}

/** The watched config file, the store, process control and the memory monitor. */
export const layerServices = (options: Options = {}): Layer.Layer<Services, TorporError> =>
  Layer.suspend(() => {
    const { configFile, storeFile, selfTestFile } = Home.from(options.home)
    // A broken config file must not cost an editor its agent.
    const config = ConfigFile.layer(configFile, { overrides: options.config, lenient: options.kind === "editor" })
    return Layer.mergeAll(SqlStore.layer(storeFile), Platform.layerWith(selfTestFile), MemoryScope.layer()).pipe(
      Layer.provideMerge([config, NodeFileSystem.layer]),
    )
  })

/** A host enrols before it listens, so a socket that is listed first and then has no live host is a dead one's. */
const removeDeadSockets = Effect.fnUntraced(function* (home: Home.Home) {
  const fs = yield* FileSystem
  const names = yield* fs.readDirectory(home.socketFolder)
  const hosts = yield* liveHosts(yield* Store, yield* ProcessTable)
  for (const name of names) {
    const isDead = /^host-\w+\.sock$/.test(name) && !hosts.some(({ socket }) => socket?.endsWith(name))
    if (isDead) yield* fs.remove(join(home.socketFolder, name))
  }
})

/** A host that shares its home with the `torpor` command, which sees its threads and reaches it on its socket. */
export const layer = (options: Options = {}): Layer.Layer<Host.Host | Host.Requirements, TorporError> =>
  Layer.suspend(() => {
    const { kind, env, adapters = Agents.layer(), expose = (host) => host } = options
    const home = Home.from(options.home)
    const socket = kind === "daemon" ? Home.daemonSocket(home) : Home.socket(home, `host-${randomUUID().slice(0, 8)}`)
    const serve = Effect.gen(function* () {
      yield* Home.checkSocketFolder(home)
      yield* Effect.ignore(removeDeadSockets(home), { log: "Debug" })
      yield* Server.serve(expose(yield* Host.Host), socket)
    })
    const share = {
      cap: options.config?.executionConnections?.idleUnload?.maxIdleConnections === undefined,
      budget: options.config?.memory?.budget === undefined,
    }
    const host = Effect.gen(function* () {
      const ask = Peers.ask(yield* Store, yield* ProcessTable, socket)
      return yield* Host.make({ kind, env, socket, peers: { share, ask } })
    })
    return Layer.effectDiscard(serve).pipe(
      Layer.provideMerge(Layer.effect(Host.Host, host)),
      Layer.provideMerge(adapters),
      Layer.provideMerge(layerServices({ ...options, home })),
    )
  })
