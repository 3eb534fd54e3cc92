import { once } from "node:events"
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { type AddressInfo, connect } from "node:net"
import { dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Home from "@torpor/core/config/Home"
import * as Follow from "@torpor/core/protocol/Follow"
import { leaveWhenVacant } from "../src/commands/Serve.ts"
import * as Log from "../src/operations/Log.ts"
import * as Terminal from "./Terminal.ts"

it.live("is started once by several sends, keeps to itself, and is gone when stop returns", () =>
  Effect.gen(function* () {
    const { run, ok, json, fails, home, sandbox } = yield* Terminal.make({ home: "relative" })

    const names = ["a", "b", "c"]
    const sends = yield* Effect.forEach(names, (name) => run(["send", "-t", name, name]), { concurrency: 3 })
    expect(sends).toMatchObject(names.map((name) => ({ code: 0, stdout: `You said: ${name}\n` })))
    expect(sends.map(({ stderr }) => stderr).join("")).toMatch(/^Unloading is off.*\n$/)
    const [pid, ...others] = new Set<number>((yield* json("ps")).map(({ hostPid }: any) => hostPid))
    expect(others).toEqual([])

    const daemon = (yield* Witness.observe(pid))!
    expect(daemon.cwd).toBe("/")
    expect(daemon.env).toContain("TORPOR_CONNECTION=none")
    const state = dirname(home.storeFile)
    for (const name of [".", ...readdirSync(state, { recursive: true, encoding: "utf8" })]) {
      expect(statSync(join(state, name)).mode & 0o077, name).toBe(0)
    }
    expect(yield* fails(1, ["serve"])).toContain(`already running, with pid ${pid}`)

    yield* ok("stop")
    expect(yield* Witness.pids(sandbox)).toEqual([])
    const log = readFileSync(home.logFile, "utf8")
    const entries = log
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
    expect(entries.filter(({ message }) => message === "started")).toMatchObject([{ host: "daemon", pid }])
    expect(entries.filter(({ reason }) => reason === "shutdown")).toHaveLength(3)
    expect(log).not.toContain(sandbox.env.ANTHROPIC_API_KEY)
  }),
)

it.live("dies mid-turn: send says so, and the next one gets past the stale socket, in a very long home", () =>
  Effect.gen(function* () {
    const { start, run, ok, view, home, model } = yield* Terminal.make({ home: "long/".repeat(40) })
    yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(home.socketFolder, { recursive: true, force: true })))
    const sending = start(["send", "--message-id", "m1", "wait: 50000"])
    yield* model.asked("wait: 50000")

    const { hostPid, pids } = yield* view("work")
    yield* Effect.forEach([hostPid!, ...pids], Witness.kill)

    const { code, stderr } = yield* sending.ended
    expect(code).toBe(1)
    expect(stderr).toMatch(/\ntorpor: The host went away.* m1 .*not be sent again\.\n$/)
    expect(existsSync(Home.daemonSocket(home))).toBe(true)
    expect(yield* ok("send", "-t", "next", "hello")).toBe("You said: hello\n")
    expect((yield* run(["send", "--message-id", "m1", "wait: 50000"])).code).not.toBe(0)
    expect(yield* model.runs("wait: 50000")).toBe(1)
  }),
)

it.live("is replaced for a send that comes while it leaves", () =>
  Effect.gen(function* () {
    const { start, ok, view, home } = yield* Terminal.make()
    yield* ok("send", "first")
    const { hostPid, pids } = yield* view("work")

    // An agent that cannot exit yet holds the daemon in the middle of leaving.
    process.kill(pids[0]!, "SIGSTOP")
    process.kill(hostPid!, "SIGTERM")
    yield* eventually(
      Effect.sync(() => existsSync(Home.daemonSocket(home))),
      (listens) => !listens,
    )
    const late = start(["send", "recall"])
    yield* ok("ps")
    process.kill(pids[0]!, "SIGCONT")

    expect(yield* late.ended).toMatchObject({ code: 0, stdout: 'Earlier you said: ["first"]\n' })
    expect((yield* view("work")).hostPid).not.toBe(hostPid)
  }),
)

it.live("gives its reason in one line when it cannot start", () =>
  Effect.gen(function* () {
    const { fails, home } = yield* Terminal.make()
    expect(yield* fails(2, ["send", "hi"], { env: { TORPOR_METRICS_PORT: "many" } })).toContain("TORPOR_METRICS_PORT")

    mkdirSync(dirname(home.storeFile), { recursive: true })
    writeFileSync(home.storeFile, "not a database, ".repeat(100))
    expect(yield* fails(1, ["send", "hi"])).toContain(home.storeFile)
  }),
)

it.effect("leaves ten minutes after it last held a thread", () =>
  Effect.gen(function* () {
    const { host, world } = yield* TestHost.make()
    const leaving = yield* Effect.forkScoped(Effect.andThen(leaveWhenVacant(host), host.stopped))
    const { id: thread } = yield* host.start({ agent: world.agent.adapter.name, cwd: TestHost.FOLDER })
    yield* Effect.forkScoped(Follow.ask(host, { thread, content: "hello" }))
    yield* TestHost.advance("25 minutes")
    yield* Effect.forkScoped(host.unload({ thread }))

    yield* TestHost.advance("599 seconds")
    expect(leaving.pollUnsafe()).toBeUndefined()
    yield* TestHost.advance("3 seconds")
    yield* Fiber.join(leaving)
  }),
)

it.live("answers raw JSON-RPC lines, serves metrics, and exports spans", () =>
  Effect.gen(function* () {
    const { start, ok, home, sandbox } = yield* Terminal.make()
    const exported: Array<string> = []
    const collector = createServer((request, response) => {
      void text(request).then((body) => exported.push(`${request.url} ${body}`) && response.end("{}"))
    })
    yield* Effect.promise(() => once(collector.listen(0, "127.0.0.1"), "listening"))
    yield* Effect.addFinalizer(() => Effect.sync(() => collector.close()))
    const OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${(collector.address() as AddressInfo).port}`
    const daemon = start(["serve", "--metrics-port", "0"], {
      env: { OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" },
    })
    yield* daemon.sees("Listening on")
    const [url] = /http:\/\/127.0.0.1:\d+\/metrics/.exec(yield* daemon.sees("/metrics"))!

    const exchange = (...lines: ReadonlyArray<string>) =>
      Effect.promise(async () => {
        const hello = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"version":1}}`
        const answers = await text(connect(Home.daemonSocket(home)).end(`${[hello, ...lines].join("\n")}\n`))
        return Object.fromEntries(
          answers
            .trim()
            .split("\n")
            .map((line) => JSON.parse(line))
            .map((_) => [_.id, _]),
        )
      })
    yield* exchange(
      `{"jsonrpc":"2.0","id":1,"method":"thread/start","params":{"name":"raw","agent":"claude-code","cwd":"${sandbox.cwd}"}}`,
    )
    expect(
      yield* exchange(
        `{"jsonrpc":"2.0","id":1,"method":"turn/start","params":{"thread":"raw","content":"hello","messageId":"m"}}`,
        `{"jsonrpc":"2.0","id":2,"method":"thread/get","params":{"thread":"nobody"}}`,
        `{"jsonrpc":"2.0","id":3,"method":"thread/dance"}`,
        `{"jsonrpc":"2.0","id":4,"method":"thread/list","params":{"limt":1}}`,
        `not json`,
      ),
    ).toMatchObject({
      0: { result: { version: 1, pid: daemon.child.pid } },
      1: { result: { messageId: "m", state: "queued" } },
      2: { error: { code: -32000, data: { _tag: "NoSuchThread" } } },
      3: { error: { code: -32601 } },
      4: { error: { code: -32602 } },
      null: { error: { code: -32700 } },
    })
    expect(yield* ok("send", "-t", "raw", "--message-id", "m", "hello")).toBe("You said: hello\n")

    yield* ok("pin", "raw")
    const metrics = yield* Effect.promise(async () => (await fetch(url)).text())
    expect(metrics).toContain('torpor_threads{state="idle"} 1')
    expect(metrics).toContain('torpor_blockers{kind="pinned"} 1')
    expect(metrics).toMatch(/^torpor_memory_bytes [1-9]/m)
    expect(metrics).toContain("torpor_wake_seconds_count")

    yield* ok("stop", "--wait")
    expect((yield* daemon.ended).code).toBe(0)
    expect(exported.join("\n")).toMatch(/^\/v1\/traces .*"torpor".*Host\.send/m)
    expect(exported.join("\n")).not.toContain("hello")
  }),
)

it.live("keeps its log within two files of bounded size", () =>
  Effect.gen(function* () {
    const { home } = yield* Terminal.make()
    const chatter = Effect.replicateEffect(Effect.logInfo("x".repeat(10_000)), 350)

    yield* Effect.provide(chatter, Log.layer({ home, kind: "daemon", echo: false }))

    const folder = dirname(home.logFile)
    expect(readdirSync(folder).toSorted()).toEqual(["host.log", "host.log.1"])
    for (const name of readdirSync(folder))
      expect(statSync(join(folder, name)).size).toBeLessThan(Log.MAX_BYTES + 11_000)
  }),
)
