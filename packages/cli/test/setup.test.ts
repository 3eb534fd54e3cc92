import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs"
import { dirname, join, resolve } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Terminal from "./Terminal.ts"

const expectTheStory = (stdout: string) => {
  expect(stdout.match(/ idle +█+ +[1-9]\d* MiB/g)).toHaveLength(5)
  expect(stdout.match(/unloaded +✓ transport +✓ output +✓ processes +✓ persistence/g)).toHaveLength(3)
  expect(stdout).toMatch(/build +idle .* (job|background-task): .*sleep/)
  expect(stdout).toContain("still unloaded · 0 processes")
  expect(stdout).toContain("It was heron.")
  expect(stdout).toContain("same session · the message ran once")
}

/** The demo's own throwaway home, from the environment of an agent that it started. */
const demoHome = (pid: number) =>
  eventually(
    Effect.map(
      Witness.where(({ parent }) => parent === pid),
      (children) =>
        children
          .flatMap(({ env }) => env)
          .find((entry) => entry.startsWith("HOME="))
          ?.slice("HOME=".length),
    ),
    (home) => home !== undefined,
  )

it.live("the demo tells its story on the real Claude Code", () =>
  Effect.gen(function* () {
    const { run, env } = yield* Terminal.make()
    const { code, stdout, stderr } = yield* run(["demo"])

    expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
    expect(stdout).toContain("the real Claude Code")
    expect(stdout).toMatch(/A terminal tab.*asleep +[\d.]+ MiB.*screen stays.*It was plover.*ran once.*^1\. /ms)
    expectTheStory(stdout)
    expect(existsSync(env.TORPOR_HOME)).toBe(false)
  }),
)

it.live("the demo leaves no process or file behind on Ctrl-C", () =>
  Effect.gen(function* () {
    const { start, sandbox } = yield* Terminal.make()
    const demo = start(["demo"])
    yield* demo.sees("2. ")
    const home = (yield* demoHome(demo.child.pid!))!

    demo.child.kill("SIGINT")

    expect((yield* demo.ended).code).toBe(130)
    expect(home).not.toBe(sandbox.home)
    expect(yield* Witness.pids({ ...sandbox, home })).toEqual([])
    expect(existsSync(dirname(home))).toBe(false)
  }),
)

it.live("the demo tours a bundled agent where Claude Code is not installed", () =>
  Effect.gen(function* () {
    const { launch, sandbox } = yield* Terminal.make()
    const installed = join(sandbox.cwd, "installed")
    cpSync(dirname(Terminal.TORPOR), installed, { recursive: true })
    mkdirSync(join(installed, "node_modules"))
    symlinkSync(resolve("node_modules/@photostructure"), join(installed, "node_modules/@photostructure"))

    const demo = launch([process.execPath, join(installed, "torpor.js"), "demo"], { env: { PATH: installed } })
    const { code, stdout, stderr } = yield* demo.ended

    expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
    expect(stdout).toContain("Claude Code is not installed")
    expectTheStory(stdout)
  }),
)

it.live("doctor tries each agent without asking a model", () =>
  Effect.gen(function* () {
    const { json, run, model, sandbox } = yield* Terminal.make({
      config: { agents: { mine: { command: ["false"] }, codex: { command: ["no-codex"] } } },
    })

    expect(yield* json("doctor", "claude-code")).toMatchObject([
      { name: "config", status: "warning" },
      { name: "store", status: "ok" },
      { name: "platform", status: "ok" },
      { name: "claude-code", status: "ok", version: expect.stringMatching(/^\d+\.\d+/) },
      { name: "terminal", status: "ok" },
    ])
    expect(yield* run(["doctor", "mine", "codex"])).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/✗ mine .*\n- codex +not found: no-codex/),
    })
    expect((yield* model.requests).filter(({ side }) => !side)).toEqual([])
    expect(yield* Witness.pids(sandbox)).toEqual([])
  }),
)

it.live("config shows where each value came from, and sets only what is valid", () =>
  Effect.gen(function* () {
    const { ok, json, run, fails, writeConfig, home } = yield* Terminal.make()
    writeConfig('{\n  // mine\n  "memory": { "budget": "50%" },\n}\n')

    yield* ok("config", "set", "idleTimeoutMs", "5m")
    yield* ok("config", "set", "agents.my.agent.command", '["mine", "--acp"]')
    yield* ok("config", "unset", "budget")
    expect(yield* fails(2, ["config", "set", "mode", "on"])).toContain('"enforce"')
    expect(yield* fails(2, ["config", "set", "mdoe", "off"])).toContain("executionConnections.idleUnload.mode")

    expect(yield* json("config")).toMatchObject({
      executionConnections: {
        idleUnload: { idleTimeoutMs: 300_000, adapterAllowlist: expect.arrayContaining(["claude-code"]) },
      },
      agents: { "my.agent": { command: ["mine", "--acp"] }, "claude-code": { command: ["claude"] } },
      sources: { "executionConnections.idleUnload.idleTimeoutMs": "file", "memory.budget": "default" },
    })
    expect(yield* fails(2, ["config", "set", "idleTimeoutMs", "5min"])).toContain("such as 30s or 10m")
    expect((yield* run(["config", "set", "adapterAllowlist", '["codx"]'])).stderr).toContain("the nearest is codex")
    expect(yield* ok("config")).toMatch(/idleTimeoutMs +file +300000 \(5m\)/)
    expect(readFileSync(home.configFile, "utf8")).toContain("// mine")
  }),
)

it.live("a fault under idleUnload is a warning, and any other stops only send, serve and config", () =>
  Effect.gen(function* () {
    const { run, fails, writeConfig } = yield* Terminal.make()

    writeConfig({ executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: -1 } } })
    expect(yield* run(["send", "hi"])).toMatchObject({ code: 0, stderr: expect.stringMatching(/idleTimeoutMs.* off/) })

    writeConfig('{ "memroy": {} }')
    for (const args of [["send", "hi"], ["serve"], ["config"]])
      expect(yield* fails(2, args)).toContain("nearest is memory")
    for (const args of [["ps"], ["read", "work"], ["stop"]]) {
      expect(yield* run(args)).toMatchObject({ code: 0, stderr: expect.stringMatching(/^torpor: warning: .*memroy/) })
    }
  }),
)

it.live("the published JSON Schema is the current one", () =>
  Effect.gen(function* () {
    const { ok } = yield* Terminal.make()
    const published = JSON.parse(readFileSync("config.schema.json", "utf8"))
    expect(published, "Run `torpor config schema > config.schema.json`").toEqual(
      JSON.parse(yield* ok("config", "schema")),
    )
  }),
)

it.live("has help, a version and completions, and points out a mistyped command", () =>
  Effect.gen(function* () {
    const { ok, fails, launch } = yield* Terminal.make()

    expect(yield* ok()).toContain("receipts")
    expect(yield* ok("send", "--help")).toContain("git diff | torpor send")
    expect(yield* ok("help", "send")).toBe(yield* ok("send", "--help"))
    expect(yield* ok("--version")).toContain(JSON.parse(readFileSync("package.json", "utf8")).version)
    expect(yield* fails(2, ["recipts"])).toContain("Did you mean receipts?")
    expect(yield* fails(2, ["why"])).toContain("thread")
    expect(yield* fails(2, ["set", "api"])).toContain("--model")
    expect(yield* fails(2, ["send", "--model", "", "hi"])).toContain("--model")
    expect(yield* fails(2, ["acp"])).toContain("--agent")
    expect(yield* fails(2, ["acp", "--idle-timeout", "soon", "--", "agent"])).toContain("10m")

    const script = yield* ok("completions", "bash")
    expect(script).toContain("--kill-jobs")
    expect(yield* launch(["bash", "-n"], { input: script }).ended).toMatchObject({ code: 0, stderr: "" })
  }),
)

it.live("keeps its bytecode only in a private folder, runs the same when that is damaged, and drops old files", () =>
  Effect.gen(function* () {
    const { ok, sandbox } = yield* Terminal.make()
    const folder = join(sandbox.env.TMPDIR!, `torpor-code-${process.getuid!()}`)
    const files = () => readdirSync(folder).map((name) => join(folder, name))
    mkdirSync(folder)
    chmodSync(folder, 0o777)
    const table = yield* ok("ps")
    expect(files()).toEqual([])

    chmodSync(folder, 0o700)
    yield* ok("ps")
    expect(files()).not.toEqual([])
    expect(yield* ok("ps")).toBe(table)
    for (const file of files())
      writeFileSync(
        file,
        readFileSync(file).map((byte, at) => (at > 1000 && at < 9000 ? 0 : byte)),
      )
    const current = files()
    writeFileSync(join(folder, "of-an-old-release"), "")
    utimesSync(join(folder, "of-an-old-release"), 0, 0)
    expect(yield* ok("ps")).toBe(table)
    expect(files()).toEqual(current)
  }),
)

it("bundles only the parts of Effect that are used", () => {
  // Destructuring a module, as in `const { Struct } = Schema`, keeps all of it, and slows every command.
  const folder = dirname(Terminal.TORPOR)
  const keepsAll = (name: string) => /\bTaggedUnion:\(\)=>/.test(readFileSync(join(folder, name), "utf8"))
  expect(readdirSync(folder).filter(keepsAll)).toEqual([])
})
