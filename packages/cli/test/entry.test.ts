/** `torpor claude` and `torpor codex`, up to the point where a drop-in or the plain agent takes over. */
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Arguments from "@torpor/adapters/agents/claude/Arguments"
import * as Terminal from "./Terminal.ts"

const bin = (name: string) => join(dirname(Terminal.TORPOR), `torpor-${name}.js`)

/** A shell with a folder `first` at the head of its PATH, and agents in `real` that print their arguments. */
const shell = Effect.fnUntraced(function* (options?: Terminal.Options) {
  const terminal = yield* Terminal.make(options)
  const [first, real] = ["first", "real"].map((name) => join(terminal.sandbox.home, name))
  for (const folder of [first, real]) mkdirSync(folder)
  const script = (file: string, body: string) => writeFileSync(file, `#!/bin/sh\n${body}\n`, { mode: 0o755 })
  for (const name of ["claude", "codex"]) script(join(real, name), `printf '%s|' ${name} "$@"; exit 7`)
  const env = { PATH: `${first}:${real}:${dirname(process.execPath)}:/usr/bin:/bin` }
  const run = (...command: Array<string>) => Effect.suspend(() => terminal.launch(command, { env, input: "" }).ended)
  return { ...terminal, first, real, script, env, run }
})

it.live.each(["claude", "codex"])("gives %s every argument, and exits with its code", (name) =>
  Effect.gen(function* () {
    const { run } = yield* shell()
    const args = ["--help", "", "--", "--version", "a b"]
    const plain = { code: 7, stdout: `${[name, ...args].join("|")}|`, stderr: "" }
    expect(yield* run(Terminal.TORPOR, name, ...args)).toEqual(plain)
    expect(yield* run(bin(name), ...args)).toEqual(plain)
  }),
)

it.live("finds the real agent behind a link and a script that are named after it", () =>
  Effect.gen(function* () {
    const { run, first, script } = yield* shell()
    symlinkSync(Terminal.TORPOR, join(first, "claude"))
    script(join(first, "codex"), `exec '${Terminal.TORPOR}' codex "$@"`)
    expect((yield* run("claude", "auth")).stdout).toBe("claude|auth|")
    expect((yield* run("codex", "login")).stdout).toBe("codex|login|")
  }),
)

it.live("ends a loop through a wrapper that it cannot recognise", () =>
  Effect.gen(function* () {
    const { run, first, script } = yield* shell()
    script(join(first, "claude"), `name=claude; exec '${Terminal.TORPOR}' $name "$@"`)
    expect(yield* run("claude", "auth")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("starts Torpor again"),
    })
  }),
)

it.live("runs the Claude Code that VS Code names, or else the one in the config", () =>
  Effect.gen(function* () {
    const { run, real, writeConfig } = yield* shell()
    writeConfig({ agents: { "claude-code": { command: [join(real, "codex"), "--bare"] } } })
    expect((yield* run(bin("claude"), join(real, "claude"), "auth", "status")).stdout).toBe("claude|auth|status|")
    expect((yield* run(bin("claude"), "auth")).stdout).toBe("codex|--bare|auth|")

    writeConfig({ agents: { "claude-code": { command: [bin("claude")] } } })
    expect(yield* run(bin("claude"))).toMatchObject({ code: 2, stderr: expect.stringContaining("was not found") })
  }),
)

it.live("has the daemon start the real Claude Code when `claude` is a link to Torpor", () =>
  Effect.gen(function* () {
    const terminal = yield* Terminal.make()
    symlinkSync(bin("claude"), join(terminal.sandbox.home, "claude"))
    const env = { PATH: `${terminal.sandbox.home}:${terminal.env.PATH}` }
    expect((yield* terminal.run(["send", "-t", "a", "hello"], { env })).code).toBe(0)
    const { processes } = yield* terminal.view("a")
    expect(processes.map(({ name }) => name)).toEqual([expect.stringMatching(/^claude/)])
  }),
)

it.each([
  ["", "terminal"],
  ["--model mcp -c fix", "terminal"],
  ["--add-dir a mcp", "terminal"],
  ["--unknown=1 --other", "terminal"],
  ["--unknown word", "other"],
  ["--verbose mcp list", "other"],
  ["-cp hello", "other"],
  ["--resume --help", "other"],
  ["-p --output-format stream-json hello", "other"],
  ["--output-format stream-json --unknown word --input-format=stream-json", "stream-json"],
  ["--output-format stream-json --input-format=stream-json --sdk-url ws://a", "other"],
])("takes `claude %s` for the use %s", (line, use) => {
  expect(Arguments.useOf(Arguments.parse(line.split(" ").filter(Boolean)))).toBe(use)
})

it("strips a flag in each of its forms, with its values and nothing else", () => {
  const args = Arguments.parse("-rA --system-prompt --resume --resume B -c --tools a b --resume=C -- -x".split(" "))
  expect(Arguments.flagsWithout(args, ...Arguments.sessionFlags).join(" ")).toBe("--system-prompt --resume --tools a b")
  expect([Arguments.valueOf(args, "--resume"), args.positionals]).toEqual(["C", ["-x"]])
})
