import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Home from "@torpor/core/config/Home"
import { Host } from "@torpor/core/host/Host"
import * as Client from "@torpor/core/client/Client"
import * as Torpor from "../src/Torpor.ts"

const temporaryHome = FileSystem.use((fs) => fs.makeTempDirectoryScoped({ directory: "/tmp" })).pipe(
  Effect.provide(NodeFileSystem.layer),
)
const hostOf = (options: Torpor.Options) =>
  Effect.map(Layer.build(Layer.fresh(Torpor.layer({ env: {}, ...options }))), Context.get(Host))

it.live("a client reaches a thread's owner, with no daemon and past one", () =>
  Effect.gen(function* () {
    const home = yield* temporaryHome
    const pins: Array<boolean> = []
    const owner = yield* hostOf({
      home,
      expose: (host) => ({
        ...host,
        pin: (params) => Effect.suspend(() => (pins.push(params.pinned), host.pin(params))),
      }),
    })
    yield* owner.start({ name: "mine", agent: "claude-code", cwd: home })
    yield* owner.attach("mine")
    const client = yield* Client.make({ home, env: {} })

    yield* client.pin({ thread: "mine", pinned: true })
    expect(yield* client.get({ thread: "mine" })).toMatchObject({ pinned: true, hostKind: "embedded" })
    expect((yield* Effect.flip(client.start({ name: "new" }))).message).toContain("No daemon is running")

    yield* hostOf({ home, kind: "daemon" })
    yield* client.pin({ thread: "mine", pinned: false })
    expect(pins).toEqual([true, false])
  }),
)

it.live("a host takes overrides over its config file, and clears dead hosts' sockets", () =>
  Effect.gen(function* () {
    const home = Home.make(yield* temporaryHome)
    writeFileSync(home.configFile, '{ "memory": { "budget": "1GiB" } }')
    mkdirSync(home.socketFolder, { recursive: true })
    writeFileSync(Home.socket(home, "host-dead"), "")

    yield* hostOf({ home, config: { executionConnections: { idleUnload: { mode: "observe" } } } })
    yield* hostOf({ home })

    const { hosts } = yield* (yield* Client.make({ home })).list({})
    expect(hosts).toMatchObject([{ mode: "observe", budget: { limitBytes: 2 ** 30 } }, { mode: "off" }])
    expect(existsSync(Home.socket(home, "host-dead"))).toBe(false)
  }),
)
