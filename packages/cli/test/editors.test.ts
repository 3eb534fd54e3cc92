/** What real editors send, in their order, to a small agent. `npm run test:editors` runs Zed itself. */
import { rmSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import { type Client, prompt, type Serve } from "./proxyClient.ts"
import { asleep, EAGER } from "./proxyDesk.ts"
import { small } from "./smallAgent.ts"

const site = small(["--commands"])

const fs = { readTextFile: true, writeTextFile: true }

/** From the log of Zed 0.226.4. It starts a process for each thread, and lists the sessions once that thread is open. */
const zed = Effect.fnUntraced(function* (editor: Client, cwd: string, known?: string) {
  yield* editor.initialize({
    clientCapabilities: { fs, terminal: true, _meta: { terminal_output: true, "terminal-auth": true } },
    clientInfo: { name: "zed", title: "Zed", version: "0.226.4" },
  })
  const id = known ?? (yield* editor.open(cwd))
  if (known !== undefined) yield* editor.request("session/load", { mcpServers: [], cwd, sessionId: id })
  yield* editor.request("session/list")
  return id
})

/** From the source of CodeCompanion. Each chat has a process, which begins with a session of its own. */
const codeCompanion = Effect.fnUntraced(function* (editor: Client, cwd: string) {
  yield* editor.initialize({ clientCapabilities: { fs }, clientInfo: { name: "CodeCompanion.nvim", version: "1.0.0" } })
  yield* editor.request("authenticate", { methodId: "key" })
  return yield* editor.open(cwd)
})

/** Its `/resume`. It shows only the updates that come before the answer. */
const resume = Effect.fnUntraced(function* (editor: Client, cwd: string, sessionId: string) {
  yield* editor.request("session/list", { cwd })
  const answer = yield* editor.call("session/load", { cwd, mcpServers: [], sessionId })
  expect(answer).toHaveProperty("result")
  const before = editor.frames.slice(0, editor.frames.indexOf(answer))
  return before.flatMap(({ params }) => params?.update?.content?.text ?? [])
})

describe("Zed", () => {
  it.live("goes on with a thread whose proxy sleeps, and is shown nothing twice", () =>
    Effect.gen(function* () {
      const { proxy, cwd, agentPids } = yield* site
      const editor = proxy(EAGER)
      const id = yield* zed(editor, cwd)
      yield* editor.ask(id, "first")
      yield* asleep(editor)
      expect(yield* agentPids).toEqual([])

      yield* editor.request("session/list")

      expect(yield* editor.ask(id, "second")).toBe("Heard second")
      expect(editor.said()).toBe("Heard firstHeard second")
    }),
  )

  it.live("opens the thread of a closed window, whose proxy it leaves running", () =>
    Effect.gen(function* () {
      const { proxy, cwd } = yield* site
      const closed = proxy()
      const id = yield* zed(closed, cwd)
      yield* closed.ask(id, "first")
      const editor = proxy()

      yield* zed(editor, cwd, id)

      expect(editor.said()).toBe("Heard first")
      expect(yield* editor.ask(id, "second")).toBe("Heard second")
    }),
  )

  it.live("kills the agent with the proxy's process group, and the thread is then simply unloaded", () =>
    Effect.gen(function* () {
      const { proxy, cwd, inHome, until, ok, json } = yield* site
      const killed = proxy()
      const id = yield* zed(killed, cwd)
      yield* killed.ask(id, "first")
      writeFileSync(inHome("slow-exit"), "")

      process.kill(-killed.child.pid!, "SIGKILL")

      const left = yield* until(id, ({ state }) => state === "unloaded")
      expect(left).toMatchObject({ pids: [], blockers: [] })
      expect(yield* ok("ps")).toContain("0 connections")
      const editor = proxy()
      yield* zed(editor, cwd, id)
      expect(yield* editor.ask(id, "second")).toBe("Heard second")
      expect(yield* json("receipts", id)).toMatchObject([{ complete: true }])
      expect(yield* ok("read", id)).not.toContain("quarantined")
    }),
  )

  it.live("leaves no quarantine on a thread that began in a terminal", () =>
    Effect.gen(function* () {
      const { proxy, cwd, ok, view, until } = yield* small()
      yield* ok("send", "--agent", "small", "-t", "begun", "first")
      const editor = proxy()
      yield* zed(editor, cwd, (yield* view("begun")).nativeSessionId!)

      process.kill(-editor.child.pid!, "SIGKILL")

      const left = yield* until("begun", ({ hostPid, pids }) => hostPid === null && pids.length === 0)
      expect(left).toMatchObject({ state: "unloaded", blockers: [] })
    }),
  )

  it.live("leaves no quarantine when it quits before the agent has made the session", () =>
    Effect.gen(function* () {
      const { proxy, cwd, inHome, methods, until } = yield* small()
      writeFileSync(inHome("hang"), "")
      const editor = proxy()
      yield* editor.initialize()
      editor.send({ id: "new", method: "session/new", params: { cwd, mcpServers: [] } })
      yield* eventually(Effect.sync(methods), (heard) => heard.includes("session/new"))

      process.kill(-editor.child.pid!, "SIGKILL")

      const left = yield* until(basename(cwd), ({ hostPid, pids }) => hostPid === null && pids.length === 0)
      expect(left).toMatchObject({ state: "unloaded", blockers: [] })
    }),
  )

  it.live("gets no notice from ps that unloading is off, once it has gone", () =>
    Effect.gen(function* () {
      const { proxy, cwd, run } = yield* site
      const editor = proxy()
      yield* editor.ask(yield* zed(editor, cwd), "first")
      yield* editor.quit

      expect(yield* run(["ps"])).toMatchObject({ stdout: expect.stringContaining("unloaded"), stderr: "" })
    }),
  )

  it.live("has its user's answers recorded as they were given", () =>
    Effect.gen(function* () {
      const { proxy, cwd, ok } = yield* site
      const picks = ["allow_once", "reject_once", "allow_always", undefined]
      const pick: Serve = () => {
        const optionId = picks.shift()
        return { outcome: optionId ? { outcome: "selected", optionId } : { outcome: "cancelled" } }
      }
      const editor = proxy(undefined, { "session/request_permission": pick })
      const id = yield* zed(editor, cwd)

      for (const text of ["approval", "approval"]) yield* editor.ask(id, text)
      yield* editor.ask(id, "always or never")
      yield* editor.ask(yield* editor.open(cwd), "approval")
      yield* editor.quit

      expect((yield* ok("read", id)).match(/^· (allowed|denied|withdrawn).*/gm)).toEqual([
        "· allowed",
        "· denied",
        "· allowed from now on",
      ])
      expect(yield* ok("read", "work-2")).toContain("· withdrawn")
    }),
  )

  it.live("is told the commands of a thread from the store again, once it has drawn that thread", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, view } = yield* site
      const editor = proxy()
      const sessionId = yield* zed(editor, cwd)
      yield* unload(sessionId)
      const from = editor.frames.length

      yield* editor.request("session/load", { mcpServers: [], cwd, sessionId })

      const told = Effect.sync(() => editor.updates("available_commands_update", from))
      const commands = { availableCommands: [{ name: "compact" }] }
      expect(yield* eventually(told, ({ length }) => length > 1)).toMatchObject([commands, commands])
      expect((yield* view(sessionId)).state).toBe("unloaded")
    }),
  )

  it.live("gets a refusal in words alone, with the code that fits", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, sandbox } = yield* site
      const editor = proxy()
      const sessionId = yield* zed(editor, cwd)
      yield* editor.ask(sessionId, "first")
      yield* unload(sessionId)
      const refusal = (method: string, params: object) => Effect.map(editor.call(method, params), ({ error }) => error)
      const worded = (code: number, words: string) => ({ code, message: expect.stringContaining(words) })

      expect(yield* refusal("session/new", { cwd: 3, mcpServers: [] })).toEqual(worded(-32602, "`cwd`"))
      expect(yield* refusal("session/new", { cwd: join(cwd, "no"), mcpServers: [] })).toEqual(worded(-32602, "exist"))
      expect(yield* refusal("session/load", { sessionId, mcpServers: [] })).toEqual(worded(-32602, "`cwd`"))

      // An editor offers its login for this code, whatever the agent's words are.
      writeFileSync(join(sandbox.home, "logged-out"), "")
      expect(yield* refusal("session/prompt", prompt(sessionId, "second"))).toEqual(
        worded(-32000, "Sign in first (details: no key)"),
      )
      rmSync(join(sandbox.home, "logged-out"))

      rmSync(join(sandbox.home, sessionId))
      expect(yield* refusal("session/prompt", prompt(sessionId, "third"))).toEqual(worded(-32603, "torpor recover"))
    }),
  )
})

describe("CodeCompanion", () => {
  /** Neovim has quit. It kills the one process that it started, and the agent is slow to follow. */
  const afterQuit = Effect.gen(function* () {
    const made = yield* site
    const killed = made.proxy()
    const id = yield* codeCompanion(killed, made.cwd)
    yield* killed.ask(id, "first")
    const [agent] = (yield* made.view(id)).pids
    writeFileSync(made.inHome("slow-exit"), "")
    killed.child.kill("SIGKILL")
    return { ...made, id, agent, left: yield* made.until(id, ({ hostPid }) => hostPid === null) }
  })

  it.live("has a resume wait for the agent that outlived its last run", () =>
    Effect.gen(function* () {
      const { proxy, cwd, id, agent, left, inHome, view, ok } = yield* afterQuit
      expect(left).toMatchObject({ state: "unloading", pids: [agent], blockers: [{ kind: "exiting" }] })
      const editor = proxy()
      yield* codeCompanion(editor, cwd)

      const loaded = editor.begin("session/load", { cwd, mcpServers: [], sessionId: id })
      yield* editor.request("session/list", { cwd })
      rmSync(inHome("slow-exit"))

      expect(yield* loaded).toHaveProperty("result")
      expect(yield* editor.ask(id, "second")).toBe("Heard second")
      expect((yield* view(id)).pids).not.toContain(agent)
      expect(yield* ok("read", id)).not.toContain("quarantined")
    }),
  )

  it.live("leaves a thread to an agent that stays, which is named, until the user ends it", () =>
    Effect.gen(function* () {
      const { id, agent, fails, ok, view, heard } = yield* afterQuit

      expect(yield* fails(6, ["send", "-t", id, "refused"])).toContain(`(pid ${agent})`)

      expect(yield* view(id)).toMatchObject({ state: "unloading", generation: 1, pids: [agent] })
      yield* ok("recover", id, "--force")
      expect(yield* ok("send", "-t", id, "second")).toContain("Heard second")
      expect(heard().join()).not.toContain("refused")
    }),
  )

  it.live("resumes a chat that is open in another buffer, and both go on with it", () =>
    Effect.gen(function* () {
      const { proxy, cwd } = yield* small(["--login"])
      const [left, right] = [proxy(), proxy()]
      const id = yield* codeCompanion(left, cwd)
      yield* left.ask(id, "first")
      yield* codeCompanion(right, cwd)

      expect(yield* resume(right, cwd, id)).toEqual(["first", "Heard first"])

      expect(yield* right.ask(id, "second")).toBe("Heard second")
      expect(yield* left.ask(id, "third")).toBe("Heard third")
    }),
  )
})
