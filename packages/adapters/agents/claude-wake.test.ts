/** A woken Claude Code does what one that stayed loaded does, with the native adapter and behind its ACP wrapper. */
import { execFile, execFileSync } from "node:child_process"
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { promisify } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Terminal from "../../cli/test/Terminal.ts"
import { prompt } from "../../cli/test/proxyClient.ts"
import { sql } from "../../cli/test/trouble.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import { notes, refusal } from "../test/claude-code.ts"
import { historyFile, kinds, tool } from "./acp-fixture.ts"
import { V2 } from "./proxy-history-fixture.ts"
import { deskOf } from "./proxy-agents.ts"
import { bins } from "./support.ts"

const withClaude = [...bins, resolve("node_modules/.bin")]
const all = { approve: "all" } as const

describe.each(["claude-code", "claude-acp"] as const)("a woken %s", (agent) => {
  const begin = Effect.fnUntraced(function* (options: Partial<LiveHost.Options> = {}) {
    const live = yield* LiveHost.make({ agent, bins: withClaude, ...options })
    const chat = yield* live.start()
    const { home, cwd, env } = live.sandbox
    return {
      ...live,
      ...chat,
      cwd,
      git: (...args: ReadonlyArray<string>) => execFileSync("git", args, { cwd, env, encoding: "utf8" }),
      transcript: Effect.map(chat.view, ({ nativeSessionId }) => historyFile(home, nativeSessionId!)),
      setMode: (permissionMode: string) => live.host.set({ thread: chat.thread, settings: { permissionMode } }),
      /** Sends a message, and gives all that the model was sent for it. */
      shown: (text: string) =>
        Effect.andThen(
          chat.ask(text),
          Effect.map(live.model.asked(text), ({ body }) => body),
        ),
    }
  })

  it.live("has the tools of a server that takes longer to start than Claude Code would wait", () =>
    Effect.gen(function* () {
      const { shown, unload, sandbox } = yield* begin({ mcp: true })
      const args = ["-c", 'sleep 4; exec "$@"', "late", process.execPath, sandbox.mcpServer]
      writeFileSync(
        join(sandbox.home, ".claude.json"),
        JSON.stringify({ mcpServers: { late: { command: "sh", args } } }),
      )

      expect(yield* shown("new")).toContain("mcp__late__echo")
      yield* unload
      expect(yield* shown("woken")).not.toMatch(/still connecting|no longer available/)
    }),
  )

  it.live.each([
    { by: "the model", message: "mcp: stateful count" },
    { by: "a subagent", message: tool("Agent", { description: "Count", prompt: "mcp: stateful count" }) },
  ])("is told of the restart of a server that $by used, and of no other", ({ message }) =>
    Effect.gen(function* () {
      const { ask, unload, events, shown, sandbox } = yield* begin({ furnish: ["stateful", "quick"] })
      // A subagent may call the tool after its turn has ended, when that turn's `approve` no longer covers it.
      const settings = { permissions: { defaultMode: "default", allow: ["mcp__stateful"] } }
      writeFileSync(join(sandbox.home, ".claude/settings.json"), JSON.stringify(settings))
      yield* ask(message, all)
      yield* unload

      expect(yield* shown("hello")).toMatch(/<system-reminder>[^<]*(stateful[^<]*restarted|restarted[^<]*stateful)/)
      expect(notes(yield* events).join()).toContain("stateful")
      expect(notes(yield* events).join()).not.toContain("quick")
    }),
  )

  it.live("stays for a build that a hook started through a server", () =>
    Effect.gen(function* () {
      const { ask, until, unload, sandbox, cwd } = yield* begin({ furnish: ["parent"] })
      const hook = { type: "mcp_tool", server: "parent", tool: "start", input: { until: join(cwd, "go") } }
      const settings = { permissions: { defaultMode: "default" }, hooks: { Stop: [{ hooks: [hook] }] } }
      writeFileSync(join(sandbox.home, ".claude/settings.json"), JSON.stringify(settings))
      yield* ask("hello")

      yield* until((view) => kinds(view).includes("job"))
      writeFileSync(join(cwd, "go"), "")
      yield* unload
      expect(existsSync(join(cwd, "go.done"))).toBe(true)
    }),
  )

  it.live("stays for an async hook", () =>
    Effect.gen(function* () {
      const { ask, until, unload, sandbox, cwd } = yield* begin()
      const hook = { type: "command", command: "until [ -e go ]; do sleep 0.1; done; touch done", async: true }
      writeFileSync(
        join(sandbox.home, ".claude/settings.json"),
        JSON.stringify({ hooks: { Stop: [{ hooks: [hook] }] } }),
      )
      yield* ask("hello")

      yield* until((view) => kinds(view).includes("hook"))
      writeFileSync(join(cwd, "go"), "")
      yield* unload
      expect(existsSync(join(cwd, "done"))).toBe(true)
    }),
  )

  it.live.each(["loaded", "unloaded"])("keeps a turn that the plain agent added while it was %s", (state) =>
    Effect.gen(function* () {
      const { ask, unload, view, sandbox } = yield* begin()
      yield* ask("one")
      if (state === "unloaded") yield* unload
      const args = ["-p", "outside", "--resume", (yield* view).nativeSessionId!]
      const plain = promisify(execFile)("claude", args, sandbox)
      plain.child.stdin?.end()
      yield* Effect.promise(() => plain)

      expect(yield* ask("recall")).toBe('Earlier you said: ["one","outside"]')
      yield* unload
      expect(yield* ask("recall")).toBe('Earlier you said: ["one","outside","recall"]')
    }),
  )

  it.live("does not take its own commands and changes of model for another program's turns", () =>
    Effect.gen(function* () {
      const { ask, view, host, thread } = yield* begin()
      yield* ask("one")
      yield* host.set({ thread, settings: { model: "haiku" } })
      for (const text of ["two", "/context", "/compact", "three"]) yield* ask(text)

      expect((yield* view).generation).toBe(1)
    }),
  )

  it.live("is back in its worktree, and is refused once that is gone, until the user accepts the main folder", () =>
    Effect.gen(function* () {
      const { ask, unload, host, thread, cwd, git, shown, events } = yield* begin({ furnish: ["repository"] })
      const worktree = join(cwd, ".claude/worktrees/side")
      const commit = "run: git commit --allow-empty -m Side"
      yield* ask(tool("EnterWorktree", { name: "side" }), all)
      yield* unload
      expect(yield* ask("run: pwd", all)).toBe(`Done: ${worktree}`)
      yield* unload
      git("worktree", "remove", "--force", "--force", worktree)

      const error = yield* Effect.flip(ask(commit, all))
      expect(error.reason).toMatchObject({ mismatch: "environment", detail: expect.stringContaining(worktree) })
      expect(error.message).toContain("--accept")
      expect(git("log", "--format=%s")).toBe("First commit\n")

      yield* host.recover({ thread, accept: true })
      expect(notes(yield* events).join()).toContain(`${worktree} is gone`)
      expect(yield* shown("hello")).toContain("no longer a git worktree")
      yield* unload
      expect(yield* ask("run: pwd", all)).toBe(`Done: ${cwd}`)
    }),
  )

  it.live("is told which of the files that it edited, showed or was pointed to have changed", () =>
    Effect.gen(function* () {
      const { ask, unload, cwd, shown } = yield* begin()
      const names = ["edited", "shown", "mentioned", "same", "unseen"]
      for (const name of names) writeFileSync(join(cwd, name), "old\n")
      for (const file_path of [join(cwd, "edited"), join(cwd, "same")]) {
        yield* ask(tool("Read", { file_path }), all)
        yield* ask(tool("Edit", { file_path, old_string: "old", new_string: "new" }), all)
      }
      yield* ask("run: cat shown", all)
      yield* ask("See @mentioned please")
      yield* unload
      for (const name of names) if (name !== "same") appendFileSync(join(cwd, name), "the user's line\n")

      const body = yield* shown("hello")
      const told = body.slice(body.lastIndexOf('"role":"assistant"'))
      expect(names.filter((name) => told.includes(join(cwd, name)))).toEqual(["edited", "shown", "mentioned"])
    }),
  )

  it.live("is told that its shell has left the folder that it changed to, unless it had come back", () =>
    Effect.gen(function* () {
      const { ask, unload, cwd, shown } = yield* begin({ furnish: ["repository"] })
      yield* ask("run: cd docs", all)
      yield* ask(`run: cd ${cwd}`, all)
      yield* unload
      expect(yield* shown("one")).not.toContain("shell was restarted")

      yield* ask("run: cd docs", all)
      yield* unload
      expect(yield* shown("two")).toContain(`it is in ${cwd} and no longer in ${cwd}/docs`)
    }),
  )

  // The wrapper has its user pick the next mode, and "allow" picks the one that asks.
  it.live.each([
    { steps: ["EnterPlanMode"], back: "acceptEdits" },
    { steps: ["plan"], back: "acceptEdits" },
    { steps: ["unload", "plan"], back: "acceptEdits" },
    { steps: ["unload", "default", "plan"], back: "default" },
  ])("leaves plan mode for the mode from before, after $steps", ({ steps, back }) =>
    Effect.gen(function* () {
      const { ask, unload, setMode, view } = yield* begin()
      yield* setMode("acceptEdits")
      yield* ask("one")
      for (const step of steps)
        yield* step === "unload" ? unload : step === "EnterPlanMode" ? ask(tool(step, {}), all) : setMode(step)
      yield* unload
      yield* ask("two")
      expect((yield* view).accepted.permissionMode).toBe("plan")

      yield* ask(tool("ExitPlanMode", {}), all)
      expect((yield* view).accepted.permissionMode).toBe(agent === "claude-acp" ? "default" : back)
    }),
  )

  it.live("hears once of a change of model that was made while it was unloaded", () =>
    Effect.gen(function* () {
      const { ask, unload, host, thread, shown } = yield* begin()
      yield* ask("hello")
      yield* unload
      yield* host.set({ thread, settings: { model: "sonnet" } })

      for (const text of ["one", "two"]) {
        expect((yield* shown(text)).match(/Set model to/g)).toHaveLength(1)
        yield* unload
      }
    }),
  )

  it.live("keeps the level that /effort has set", () =>
    Effect.gen(function* () {
      const { ask, unload, model, view } = yield* begin()
      yield* ask("one")
      yield* ask("/effort high")
      expect((yield* view).accepted.thinking).toBe("high")
      yield* unload
      yield* ask("two")

      expect((yield* model.asked("two")).effort).toBe("high")
    }),
  )

  it.live.each(["a turn", "no turn"])("hears once that the user has ended plan mode, after %s in it", (what) =>
    Effect.gen(function* () {
      const { ask, unload, setMode, shown } = yield* begin()
      yield* ask("hello")
      yield* setMode("plan")
      if (what === "a turn") yield* ask("a plan")
      yield* unload
      yield* setMode("acceptEdits")

      for (const text of ["one", "two"]) {
        expect((yield* shown(text)).match(/## Exited Plan Mode/g)).toHaveLength(1)
        yield* unload
      }
    }),
  )

  it.live.each([
    { damage: "cut", spoil: (whole: string) => whole.slice(0, whole.indexOf('"two"')), left: '["one"]' },
    { damage: "torn", spoil: (whole: string) => whole.slice(0, -5), left: '["one","two"]' },
  ])("goes on with a transcript that was $damage, once the user accepts that", ({ spoil, left }) =>
    Effect.gen(function* () {
      const { ask, unload, host, thread, transcript, events } = yield* begin()
      yield* ask("one")
      yield* ask("two")
      yield* unload
      const file = yield* transcript
      writeFileSync(file, spoil(readFileSync(file, "utf8")))

      yield* host.recover({ thread })
      expect(yield* refusal(ask("recall"))).toMatchObject({ mismatch: "history" })
      yield* host.recover({ thread, accept: true })
      expect(notes(yield* events).join()).toMatch(/lost messages|torn/)
      expect(yield* ask("recall")).toBe(`Earlier you said: ${left}`)
      yield* unload
    }),
  )

  it.live.each([
    "json_remove(checkpoint, '$.mark.uuid', '$.saved.mark.uuid')",
    "json_remove(checkpoint, '$.reply', '$.own.reply')",
    "json_set(checkpoint, '$.version', 99)",
  ])("is refused with the checkpoint %s, until the user accepts that", (spoilt) =>
    Effect.gen(function* () {
      const { ok, run, home } = yield* Terminal.make({ agent, bins: withClaude })
      yield* ok("send", "--agent", agent, "one")
      yield* ok("stop")
      yield* sql(home.storeFile, `UPDATE threads SET checkpoint = ${spoilt}`)

      expect((yield* run(["send", "recall"])).stderr).toContain("its checkpoint cannot be read")
      yield* ok("recover", "work", "--accept")
      expect(yield* ok("read", "work")).toMatch(/checkpoint (could not|cannot) be read/)
      expect(yield* ok("send", "recall")).toContain('Earlier you said: ["one"]')
    }),
  )

  it.live("goes on from where the plain agent rewound it to, once the user accepts that", () =>
    Effect.gen(function* () {
      const { ask, unload, host, thread, transcript, view, sandbox } = yield* begin()
      yield* ask("one")
      yield* ask("two")
      yield* unload
      const rows = readFileSync(yield* transcript, "utf8")
        .trim()
        .split("\n")
      const firstReply = rows.map((row) => JSON.parse(row)).find(({ type }) => type === "assistant").uuid
      const args = ["-p", "instead", "--resume", (yield* view).nativeSessionId!, "--resume-session-at", firstReply]
      const plain = promisify(execFile)("claude", args, sandbox)
      plain.child.stdin?.end()
      yield* Effect.promise(() => plain)

      expect(yield* refusal(ask("recall"))).toMatchObject({ mismatch: "history" })
      yield* host.recover({ thread, accept: true })
      expect(yield* ask("recall")).toBe('Earlier you said: ["one","instead"]')
    }),
  )
})

describe.each([1, 2])("a woken claude-acp behind the proxy, in version %i", (version) => {
  const begin = Effect.gen(function* () {
    const desk = yield* deskOf("claude-acp", { furnish: ["stateful", "repository"] })
    const editor = desk.proxy()
    yield* version === 1 ? editor.initialize() : editor.request("initialize", V2)
    const id = yield* editor.open(desk.cwd)
    const ask = Effect.fnUntraced(function* (text: string) {
      const from = editor.frames.length
      yield* editor.request("session/prompt", prompt(id, text))
      // Version 2 answers a prompt at once, and tells of its end later.
      const states = Effect.sync(() => editor.updates("state_update", from))
      yield* LiveHost.eventually(states, (all) => version === 1 || all.some(({ stopReason }) => stopReason))
    })
    return { ...desk, editor, id, ask }
  })

  it.live("is told of its server, its changed file and its shell's folder", () =>
    Effect.gen(function* () {
      const { ask, unload, id, cwd, model, editor } = yield* begin
      const file_path = join(cwd, "notes.txt")
      yield* ask("mcp: stateful count")
      yield* ask(tool("Read", { file_path }))
      yield* ask(tool("Edit", { file_path, old_string: "first", new_string: "edited" }))
      yield* ask("run: cd docs")
      yield* unload(id)
      appendFileSync(file_path, "the user's line\n")
      yield* ask("hello")

      const [notice] = /Your tools were restarted[^<]*/.exec((yield* model.asked("hello")).body) ?? []
      for (const lost of ["stateful", file_path, `no longer in ${cwd}/docs`]) expect(notice).toContain(lost)
      expect(editor.frames.filter(({ method }) => method === "_claude/sdkMessage")).toEqual([])
    }),
  )

  it.live("is refused once its worktree is gone", () =>
    Effect.gen(function* () {
      const { ask, unload, id, cwd, sandbox, editor, model } = yield* begin
      yield* ask(tool("EnterWorktree", { name: "side" }))
      yield* unload(id)
      execFileSync("git", ["worktree", "remove", "--force", "--force", join(cwd, ".claude/worktrees/side")], sandbox)

      const { error } = yield* editor.call("session/prompt", prompt(id, "hello"))
      expect(error.message).toMatch(/worktree .* is gone.*--accept/)
      expect(yield* model.runs("hello")).toBe(0)
    }),
  )
})
