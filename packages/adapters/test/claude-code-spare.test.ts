import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { build } from "rolldown"
import * as Startup from "../src/agents/claude/Startup.ts"
import * as Transcript from "../src/agents/claude/Transcript.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import type { Sandbox } from "../src/testing/Sandbox.ts"
import * as Witness from "../src/testing/Witness.ts"
import { begin, beginWithSpare, tool } from "./claude-code.ts"

const write = (path: string, content: string | object) => {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content))
}
const hook = (command: string) => [{ hooks: [{ type: "command", command }] }]

/** Every slot and FIFO in the sandbox, and all that is named after a session other than this one. */
const litter = ({ home }: Sandbox, sessionId: string) =>
  readdirSync(dirname(home), { recursive: true, encoding: "utf8" }).filter((path) =>
    /\.torpor-|\/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/.test(path.replaceAll(sessionId, "")),
  )

/** A thread that was told one thing and unloaded, and the spare that waits for it. */
const asleep = Effect.fnUntraced(function* (options: Parameters<typeof begin>[0] = {}) {
  const live = yield* beginWithSpare(options)
  yield* live.ask("one")
  yield* live.unload
  const sessionId = (yield* live.view).nativeSessionId!
  const folder = join(live.sandbox.home, ".claude")
  const pid = yield* live.parked
  return { ...live, sessionId, folder, pid, isInSpare: Effect.map(live.view, ({ pids }) => pids.includes(pid)) }
})

describe("a wake into a Claude Code spare", { timeout: 120_000 }, () => {
  it.live.each([
    { mcp: false, permissionMode: "default" },
    { mcp: true, permissionMode: "default" },
    { mcp: false, permissionMode: "plan" },
    { mcp: false, permissionMode: "auto" },
  ])("asks the model what a cold wake asks (MCP server: $mcp, mode: $permissionMode)", ({ mcp, permissionMode }) =>
    Effect.gen(function* () {
      const live = yield* asleep({ mcp, settings: { permissionMode } })
      const { ask, unload, model, sandbox, sessionId, folder, isInSpare, configure, host, thread } = live
      const file = Transcript.locate({ folder, cwd: sandbox.cwd, sessionId })!
      const before = readFileSync(file)
      yield* ask("two")
      expect(yield* isInSpare).toBe(true)
      yield* configure({ executionConnections: { spares: 0 } })
      yield* unload
      expect((yield* host.receipts({ thread })).map(({ complete }) => complete)).toEqual([true, true])
      yield* LiveHost.eventually(Witness.pids(sandbox), ({ length }) => length === 0)
      expect(litter(sandbox, sessionId)).toEqual([])
      expect(readFileSync(file, "utf8")).toContain("You said: two")
      const inSpare = yield* model.asked("two")

      writeFileSync(file, before)
      const cold = yield* begin({ env: sandbox.env })
      yield* (yield* cold.start({
        nativeSessionId: sessionId,
        cwd: sandbox.cwd,
        settings: (yield* host.get({ thread })).accepted,
      })).ask("two")
      const afterCold = yield* model.asked("two")
      expect(afterCold).not.toBe(inSpare)
      // Where the server judges tool calls, it is told the folder of each source of rules. The gate's has no rule.
      const asked = ({ body, headers }: typeof inSpare) => [
        JSON.parse(body, (key, value) => (key === "flagSettings" && typeof value === "string" ? "" : value)),
        { ...headers, "content-length": "" },
      ]
      expect(asked(inSpare)).toEqual(asked(afterCold))
      if (permissionMode === "default") expect(inSpare.body).toBe(afterCold.body)
      expect(inSpare.body.includes("mcp__tiny__echo")).toBe(mcp)
      yield* Witness.clear(sandbox)
    }),
  )

  it.live("enters plan mode as a loaded agent does", () =>
    Effect.gen(function* () {
      const { ask, isInSpare, model } = yield* asleep()
      yield* ask("two", { settings: { permissionMode: "plan" } })

      expect((yield* model.asked("two")).body).toContain("Plan mode is active")
      expect(yield* isInSpare).toBe(true)
    }),
  )

  it.live("has the tools of a server that is slow to start", () =>
    Effect.gen(function* () {
      const { ask, isInSpare } = yield* asleep({ furnish: ["slow"] })

      expect(yield* ask('mcp: slow echo {"text":"hi"}', { approve: "all" })).toContain("echo: hi")
      expect(yield* isInSpare).toBe(true)
    }),
  )

  it.live("is no session to others until it is bound, and then the thread's own", () =>
    Effect.gen(function* () {
      const { ask, sandbox, sessionId, folder, pid } = yield* asleep()
      expect(JSON.parse(execFileSync("claude", ["agents", "--json"], sandbox).toString())).toEqual([])
      expect(litter(sandbox, sessionId)).toEqual([expect.stringMatching(/^tmp\/\.torpor-/)])

      yield* ask("two")
      expect(Transcript.holders(folder)).toContainEqual(expect.objectContaining({ pid, sessionId }))
      expect(litter(sandbox, sessionId).join()).not.toContain(".torpor-")
    }),
  )

  it.live("gives hooks, tools and background tasks the thread's session, and leaves their files", () =>
    Effect.gen(function* () {
      const live = yield* beginWithSpare()
      const hooks = { SessionStart: hook('echo "export STARTS=x$STARTS$$" >> "$CLAUDE_ENV_FILE"; echo $$ > started') }
      write(join(live.sandbox.cwd, ".claude/settings.json"), { hooks })
      yield* live.ask("one")
      yield* live.unload
      const pid = yield* live.parked
      const reply = yield* live.ask("run: echo $CLAUDE_CODE_SESSION_ID $STARTS", { approve: "all" })
      const { pids, nativeSessionId } = yield* live.view

      expect(pids).toContain(pid)
      expect(reply).toContain(nativeSessionId)
      expect(reply).toContain(readFileSync(join(live.sandbox.cwd, "started"), "utf8").trim())
      yield* live.ask("background: echo kept", { approve: "all" })
      yield* live.until(({ blockers }) => blockers.length === 0)
      const [file_path] = /\/\S+\.output/.exec((yield* live.model.requests).at(-1)!.toolResults.at(-1)!)!
      const readOutput = live.ask(tool("Read", { file_path }), { approve: "none" })
      expect(yield* readOutput).toContain("kept")
      expect(yield* live.ask("run: seq 100000", { approve: "all" })).toContain(`${nativeSessionId}/tool-results`)

      yield* live.unload
      expect(readFileSync(file_path, "utf8")).toContain("kept")
    }),
  )

  it.live("serves another thread of the folder, with that thread's history and grants alone", () =>
    Effect.gen(function* () {
      const live = yield* beginWithSpare()
      const other = yield* live.start()
      yield* other.ask("mine")
      yield* live.configure({ executionConnections: { spares: 0 } })
      yield* other.unload
      yield* live.configure({})
      const allow = Effect.andThen(
        live.until(({ requests }) => requests.length > 0),
        live.host.answer({ thread: live.thread, answer: { decision: "always" } }),
      )
      yield* Effect.all([live.ask("run: touch file"), allow], { concurrency: 2 })
      yield* live.unload

      const first = yield* live.parked
      expect(yield* other.ask("recall")).toBe('Earlier you said: ["mine"]')
      expect((yield* other.view).pids).toContain(first)
      expect(yield* other.ask("run: touch file", { approve: "none" })).toContain("declined")

      const second = yield* live.parked
      expect(yield* live.ask("run: touch file", { approve: "none" })).not.toContain("declined")
      expect((yield* live.view).pids).toContain(second)
    }),
  )

  it.live.each([false, true])("leaves no process and no file when the host is killed (gate open: %s)", (bind) =>
    Effect.gen(function* () {
      const { ask, unload, view, sandbox, thread } = yield* begin({ mcp: true })
      yield* ask("one")
      yield* unload
      const resume = (yield* view).nativeSessionId!
      const file = join(sandbox.home, "host.mjs")
      const input = fileURLToPath(new URL("claude-code-spare-host.ts", import.meta.url))
      yield* Effect.promise(() => build({ input, platform: "node", output: { file, codeSplitting: false } }))

      const session = { threadId: thread, cwd: sandbox.cwd, resume, settings: {}, checkpoint: null, rules: [] }
      const host = spawn(process.execPath, [file, JSON.stringify({ session, env: sandbox.env, bind })], sandbox)
      yield* Effect.promise(() => once(host.stdout, "data"))
      const gate = () => litter(sandbox, resume).filter((path) => path.includes(".torpor-"))
      expect(gate()).toHaveLength(bind ? 2 : 1)
      host.kill("SIGKILL")

      yield* LiveHost.eventually(Witness.pids(sandbox), ({ length }) => length === 0)
      yield* LiveHost.eventually(Effect.sync(gate), ({ length }) => length === 0)
      if (!bind) expect(litter(sandbox, resume)).toEqual([])
      expect(yield* ask("recall")).toBe('Earlier you said: ["one"]')
    }),
  )
})

describe("a Claude Code spare is passed over", { timeout: 120_000 }, () => {
  it.live("once a permission was tightened, which the cold wake then obeys", () =>
    Effect.gen(function* () {
      const { ask, sandbox, isInSpare } = yield* asleep()
      write(join(sandbox.cwd, ".claude/settings.local.json"), { permissions: { deny: ["Bash(touch *)"] } })

      yield* ask("run: touch file", { approve: "all" })
      expect([yield* isInSpare, existsSync(join(sandbox.cwd, "file"))]).toEqual([false, false])
    }),
  )

  it.live.each([{ model: "haiku" }, { thinking: "low" }, { permissionMode: "acceptEdits" }])("for %o", (settings) =>
    Effect.gen(function* () {
      const { ask, isInSpare } = yield* asleep()
      expect(yield* ask("recall", { settings })).toBe('Earlier you said: ["one"]')
      expect(yield* isInSpare).toBe(false)
    }),
  )

  it.live("once it has died", () =>
    Effect.gen(function* () {
      const { ask, pid, isInSpare } = yield* asleep()
      yield* Witness.kill(pid)
      yield* LiveHost.eventually(Effect.isSuccess(Effect.try(() => process.kill(pid, 0))), (exists) => !exists)

      expect(yield* ask("recall")).toBe('Earlier you said: ["one"]')
      expect(yield* isInSpare).toBe(false)
    }),
  )

  it.live("while a session is in a git worktree, where it wakes", () =>
    Effect.gen(function* () {
      const { ask, unload, sandbox, parked, view } = yield* beginWithSpare()
      const git = (...args: Array<string>) => execFileSync("git", args, sandbox)
      git("init", "--quiet")
      git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "First")
      yield* ask(tool("EnterWorktree", { name: "side" }), { approve: "all" })
      yield* unload
      expect(yield* ask("run: pwd")).toBe(`Done: ${sandbox.cwd}/.claude/worktrees/side`)

      yield* ask(tool("ExitWorktree", { action: "keep" }), { approve: "all" })
      yield* unload
      const pid = yield* parked
      expect(yield* ask("run: pwd")).toBe(`Done: ${sandbox.cwd}`)
      expect((yield* view).pids).toContain(pid)
    }),
  )

  it.live("by a thread that has no history, and still serves the one that has", () =>
    Effect.gen(function* () {
      const { ask, start, view, pid, isInSpare } = yield* asleep()
      const fresh = yield* start({ settings: (yield* view).accepted })
      expect(yield* fresh.ask("recall")).toBe("Earlier you said: []")
      expect((yield* fresh.view).pids).not.toContain(pid)

      yield* ask("two")
      expect(yield* isInSpare).toBe(true)
    }),
  )
})

describe("the conditions of a cold start", () => {
  const claude = resolve("node_modules/.bin/claude")
  const site = Effect.gen(function* () {
    const { home, cwd, env } = (yield* begin()).sandbox
    return { root: dirname(home), read: (command = [claude]) => Startup.stamp(command, env, cwd) }
  })
  const server = { added: { command: "server" } }

  it.live.each<[string, string | object]>([
    ["home/.claude/settings.json", { permissions: { deny: ["Bash"] } }],
    ["home/.claude/.credentials.json", {}],
    ["home/.claude/skills/review/SKILL.md", "Review."],
    ["home/.claude.json", { mcpServers: server }],
    ["home/.claude.json", { projects: { "/main": { disabledMcpjsonServers: ["tiny"] } } }],
    ["home/.claude.json", { oauthAccount: { accountUuid: "another" } }],
    ["work/.mcp.json", { mcpServers: server }],
    ["work/.claude/agents/reviewer.md", "Review."],
    [".claude/settings.local.json", {}],
  ])("change with %s (%#)", ([path, content]) =>
    Effect.gen(function* () {
      const { root, read } = yield* site
      const before = yield* read()
      write(join(root, path), content)
      expect([before, undefined]).not.toContain(yield* read())
    }),
  )

  it.live("change with the settings of a worktree's main checkout, and not with what any run writes", () =>
    Effect.gen(function* () {
      const { root, read } = yield* site
      write(join(root, "work/.git"), `gitdir: ${root}/main/.git/worktrees/work\n`)
      const before = yield* read()
      write(join(root, "home/.claude.json"), { numStartups: 2, projects: { "/new": { mcpServers: {}, lastCost: 1 } } })
      expect(yield* read()).toBe(before)

      write(join(root, "main/.claude/settings.local.json"), {})
      expect([before, undefined]).not.toContain(yield* read())
    }),
  )

  it.live("change with an upgrade and with the date", () =>
    Effect.gen(function* () {
      const { root, read } = yield* site
      const link = join(root, "link")
      const install = (version: string) => {
        const program = join(root, "claude/versions", version)
        mkdirSync(dirname(program), { recursive: true })
        writeFileSync(program, Buffer.alloc(2 ** 25), { mode: 0o755 })
        rmSync(link, { force: true })
        symlinkSync(program, link)
        return read([link])
      }
      const seen = [yield* install("1"), yield* install("2"), yield* Effect.provide(read([link]), TestClock.layer())]
      expect(new Set([...seen, undefined]).size).toBe(4)
    }),
  )

  it.live.each<[string, object]>([
    ["home/.claude/settings.json", { hooks: { Setup: hook("true") } }],
    ["work/.claude/settings.json", { hooks: { SessionEnd: hook("true") } }],
    ["work/.claude/settings.local.json", { disableAllHooks: true }],
    ["home/.claude/settings.json", { enabledPlugins: { "some@market": true } }],
    ["home/.claude/skills/some/.claude-plugin/plugin.json", {}],
    ["home/.claude/remote-settings.json", { permissions: {} }],
  ])("allow no spare with %s (%#)", ([path, content]) =>
    Effect.gen(function* () {
      const { root, read } = yield* site
      write(join(root, path), content)
      expect(yield* read()).toBeUndefined()
    }),
  )

  it.live("allow no spare for a command with flags, or a wrapper", () =>
    Effect.gen(function* () {
      const { root, read } = yield* site
      writeFileSync(join(root, "claude"), `#!/bin/sh\nexec ${claude} --settings strict.json "$@"`, { mode: 0o755 })
      expect([yield* read([claude, "--restricted"]), yield* read([join(root, "claude")])]).toEqual([
        undefined,
        undefined,
      ])
    }),
  )
})
