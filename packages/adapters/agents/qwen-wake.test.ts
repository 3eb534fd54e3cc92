/** A woken Qwen Code does what one that stayed loaded does. */
import { execFile, execFileSync } from "node:child_process"
import { appendFileSync, existsSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as LiveHost from "../src/testing/LiveHost.ts"
import { hasNoJob, historyFile, kinds, tool } from "./acp-fixture.ts"
import { bins } from "./support.ts"

const qwen = Effect.fnUntraced(function* (options: Partial<LiveHost.Options> = {}) {
  const live = yield* LiveHost.make({ agent: "qwen-code", bins, ...options })
  return { ...live, chat: yield* live.start(), inWork: (name: string) => join(live.sandbox.cwd, name) }
})

const all = { approve: "all" } as const

describe("a woken Qwen Code", () => {
  it.live("has a slow server's tools at once, and tells the model of the servers that it had used", () =>
    Effect.gen(function* () {
      const { chat, model } = yield* qwen({ furnish: ["slow", "quick"] })
      const echo = 'mcp: slow echo {"text":"hi"}'
      expect(yield* chat.ask(echo, all)).toBe("Done: echo: hi")
      yield* chat.unload

      expect(yield* chat.ask(echo, all)).toBe("Done: echo: hi")
      expect((yield* model.asked(echo)).body.match(/server \S+ was restarted/g)).toEqual([
        String.raw`server \"slow\" was restarted`,
      ])
    }),
  )

  it.live.each(["skipped", "run"])("stays for a build that a server started, with its launcher %s", (launcher) =>
    Effect.gen(function* () {
      const { chat, host, sandbox, inWork, pids } = yield* qwen({ furnish: ["parent"] })
      if (launcher === "run") writeFileSync(join(sandbox.home, ".env"), "NODE_NO_WARNINGS=1\n")
      yield* chat.ask(`mcp: parent start ${JSON.stringify({ until: inWork("go") })}`, all)

      const { reason } = yield* Effect.flip(host.unload({ thread: chat.thread }))
      expect(reason).toMatchObject({
        _tag: "Blocked",
        blockers: expect.arrayContaining([expect.objectContaining({ kind: "job" })]),
      })
      expect((yield* chat.view).processes.filter(({ role }) => role === "agent")).toHaveLength(
        launcher === "run" ? 2 : 1,
      )

      writeFileSync(inWork("go"), "")
      yield* chat.unload
      expect([existsSync(inWork("go.done")), yield* pids]).toEqual([true, []])
    }),
  )

  it.live("tells the model to read its files again, and overwrites no line that the user added", () =>
    Effect.gen(function* () {
      const { chat, model, inWork } = yield* qwen({ furnish: ["repository"] })
      const write = tool("write_file", { file_path: inWork("notes.txt"), content: "new" })
      yield* chat.ask(tool("read_file", { file_path: inWork("notes.txt") }))
      yield* chat.unload
      appendFileSync(inWork("notes.txt"), "the user's line\n")

      expect(yield* chat.ask(write, all)).toContain("has not been read")
      expect((yield* model.asked(write)).body).toContain("read a file again before you edit")
      expect(readFileSync(inWork("notes.txt"), "utf8")).toContain("the user's line")
    }),
  )

  it.live("tells the model that a command's instructions and an attachment are gone, since neither is saved", () =>
    Effect.gen(function* () {
      const { chat, model } = yield* qwen({ furnish: ["plugin"] })
      yield* chat.ask("/greet:greet")
      yield* chat.ask([
        { type: "text", text: "look" },
        { type: "resource", resource: { uri: "note://one", text: "An attached note." } },
      ])
      yield* chat.ask("loaded")
      yield* chat.unload
      yield* chat.ask("woken")

      const [loaded, woken] = [(yield* model.asked("loaded")).body, (yield* model.asked("woken")).body]
      expect(loaded).not.toContain("no longer in this conversation")
      expect(woken).toContain("the command /greet:greet gave you are no longer in this conversation")
      expect(woken).toContain("attached to earlier messages are no longer in this conversation")
    }),
  )

  it.live("leaves plan mode for the mode from before, also one that was set while it was unloaded", () =>
    Effect.gen(function* () {
      const { chat, host } = yield* qwen()
      const set = (permissionMode: string) => host.set({ thread: chat.thread, settings: { permissionMode } })
      const leavePlan = Effect.andThen(chat.ask(tool("exit_plan_mode", { plan: "A plan." }), all), chat.view)
      yield* chat.ask("first", { settings: { permissionMode: "yolo" } })

      yield* Effect.all([set("plan"), chat.unload])
      expect((yield* leavePlan).accepted.permissionMode).toBe("yolo")

      yield* Effect.all([chat.unload, set("auto-edit"), set("plan")])
      expect((yield* leavePlan).accepted.permissionMode).toBe("auto-edit")
    }),
  )

  it.live("runs nothing in the main checkout that was meant for a removed worktree", () =>
    Effect.gen(function* () {
      const { chat, sandbox, inWork } = yield* qwen({ furnish: ["repository"] })
      const directory = inWork(".qwen/worktrees/side")
      const touch = (name: string) => chat.ask(tool("run_shell_command", { command: `touch ${name}`, directory }), all)
      yield* chat.ask(tool("tool_call", { name: "enter_worktree", arguments: { name: "side" } }), all)
      yield* chat.unload
      yield* touch("first")
      expect(existsSync(join(directory, "first"))).toBe(true)

      yield* chat.unload
      execFileSync("git", ["worktree", "remove", "--force", directory], sandbox)
      yield* touch("second")
      expect([existsSync(inWork("second")), existsSync(directory)]).toEqual([false, false])
    }),
  )

  it.live("keeps a turn that the plain agent added while it was loaded", () =>
    Effect.gen(function* () {
      const { chat, sandbox } = yield* qwen()
      yield* chat.ask("first")
      const args = ["--resume", (yield* chat.view).nativeSessionId!, "-p", "plain"]
      yield* Effect.callback((resume) => void execFile("qwen", args, sandbox, () => resume(Effect.void)).stdin?.end())

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first","plain"]`)
    }),
  )

  it.live("stays when it could not write a turn, until the user accepts the shorter history", () =>
    Effect.gen(function* () {
      const { chat, host, sandbox } = yield* qwen()
      yield* chat.ask("first")
      const file = historyFile(sandbox.home, (yield* chat.view).nativeSessionId!)
      renameSync(file, `${file}.kept`)
      symlinkSync("/dev/full", file)
      yield* chat.ask("lost")
      rmSync(file)
      renameSync(`${file}.kept`, file)
      yield* chat.ask("lost too")
      expect(kinds(yield* chat.until(hasNoJob))).toEqual(["unsaved"])

      yield* host.recover({ thread: chat.thread, accept: true })

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
      expect(JSON.stringify(yield* chat.events)).toContain("shorter history: Qwen Code could not write its history")
    }),
  )
})
