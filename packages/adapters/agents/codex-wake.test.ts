/** What a wake must keep, with Codex itself and with Codex behind codex-acp. */
import { execFile, execFileSync } from "node:child_process"
import { existsSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Terminal from "../../cli/test/Terminal.ts"
import { isBlockedBy } from "../src/testing/conformance/Subject.ts"
import * as Furnishing from "../src/testing/Furnishing.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import { historyFile } from "./acp-fixture.ts"
import { codex, notes, tool } from "./codex-fixture.ts"
import { begin, deskOf } from "./proxy-agents.ts"
import { bins } from "./support.ts"

const exists = (file: string) =>
  eventually(
    Effect.sync(() => existsSync(file)),
    Boolean,
  )
const laterModel = { settings: { model: "gpt-6.3-astra" } }
const approve = { approve: "all" } as const

describe.each(["codex", "codex-acp"] as const)("%s", (agent) => {
  const unconfined = agent === "codex" ? "danger-full-access" : "agent-full-access"

  it.live.each([0, 1])("has the tools of a slow MCP server right after a wake, with %i spare", (spares) =>
    Effect.gen(function* () {
      const { host, start } = yield* codex({ agent, furnish: ["slow"], config: { executionConnections: { spares } } })
      const chat = yield* start()
      yield* chat.ask("hello")
      yield* chat.unload
      const { hosts } = yield* eventually(host.list({}), (list) => list.hosts[0].spares.length === spares)

      expect(yield* chat.ask(`mcp: slow echo {"text":"hi"}`, approve)).toContain("echo: hi")
      expect((yield* chat.view).pids).toEqual(
        expect.arrayContaining(hosts[0].spares.flatMap(({ pids }) => pids.slice(0, 1))),
      )
    }),
  )

  it.live("sends nothing to the old provider once a new one is accepted, and keeps its model", () =>
    Effect.gen(function* () {
      const { host, start, editConfig, addConfig, model } = yield* codex({ agent })
      addConfig(`model_providers.new = { name = "new", base_url = "${model.url}/new", env_key = "OPENAI_API_KEY" }`)
      const chat = yield* start({ settings: { model: "gpt-5.6-luna" } })
      const switchTo = (provider: string) => {
        editConfig((text) => text.replace(/^model_provider = .*/m, `model_provider = "${provider}"`))
        return host.recover({ thread: chat.thread, accept: true })
      }
      yield* chat.ask("first")
      yield* chat.unload

      const refusal = yield* Effect.flip(Effect.andThen(switchTo("new"), chat.ask("second")))
      expect(refusal.message).toMatch(/provider \\?"mock\\?"/)
      expect(yield* model.runs("second")).toBe(0)

      yield* switchTo("mock")
      yield* chat.ask("third")
      expect(yield* model.asked("third")).toMatchObject({ model: "gpt-5.6-luna", path: "/v1/responses" })
    }),
  )

  it.live("resumes a rollout that Codex has compressed, and refuses a shortened one", () =>
    Effect.gen(function* () {
      const { start, rolloutOf, compress } = yield* codex({ agent })
      const chat = yield* start()
      yield* chat.ask("first")
      yield* chat.unload
      const path = yield* rolloutOf(chat)
      const early = readFileSync(path)
      yield* compress(path)

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
      yield* chat.unload

      writeFileSync(path, early)
      yield* compress(path)
      expect((yield* Effect.flip(chat.ask("third"))).reason).toMatchObject({ _tag: "Refused", mismatch: "history" })
    }),
  )

  it.live("goes on with a shortened history once that is accepted, and says so", () =>
    Effect.gen(function* () {
      const { host, start, rolloutOf } = yield* codex({ agent })
      const chat = yield* start()
      yield* chat.ask("first")
      yield* chat.unload
      const path = yield* rolloutOf(chat)
      const early = readFileSync(path)
      yield* chat.ask("second")
      yield* chat.unload
      writeFileSync(path, early)
      expect((yield* Effect.flip(chat.ask("third"))).reason).toMatchObject({ _tag: "Refused", mismatch: "history" })

      yield* host.recover({ thread: chat.thread, accept: true })

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
      expect(yield* notes(chat)).toContainEqual(expect.stringContaining("missing"))
    }),
  )

  it.live("refuses a checkpoint that lacks a field, and a deleted history also once that is accepted", () =>
    Effect.gen(function* () {
      const { ok, run, view, home, sandbox, model } = yield* Terminal.make({ agent, bins })
      yield* ok("send", "--agent", agent, "first")
      const rollout = historyFile(sandbox.home, (yield* view("work")).nativeSessionId!)
      yield* ok("stop")
      const store = new DatabaseSync(home.storeFile, { timeout: 5000 })
      store.exec(`UPDATE threads SET checkpoint = json_remove(checkpoint, '$.grant', '$.saved.mark.turn')`)
      store.close()
      renameSync(rollout, `${rollout}.away`)

      expect((yield* run(["send", "second"])).stderr).toContain("its checkpoint cannot be read")
      yield* run(["recover", "work", "--accept"])
      expect((yield* run(["send", "second"])).stderr).toContain("was not resumed")
      expect(yield* model.runs("second")).toBe(0)

      renameSync(`${rollout}.away`, rollout)
      yield* ok("recover", "work", "--accept")
      expect(yield* ok("send", "recall")).toContain(`Earlier you said: ["first"]`)
    }),
  )

  it.live.each(["first", "second"])("stays while its %s turn is unsaved, and loses nothing", (which) =>
    Effect.gen(function* () {
      const { host, start, configure, sandbox, model, inWorkspace, rolloutOf } = yield* codex({ agent })
      // With the signal ignored, a write past the limit on the size of files fails, as it does on a full disk.
      const program = inWorkspace("ignoring-xfsz")
      const binary = `${bins[0]}/../@openai/codex-*/vendor/*/bin/codex`
      writeFileSync(program, `#!/bin/sh\ntrap '' XFSZ\nexec ${binary} "$@"\n`, { mode: 0o755 })
      yield* configure({ agents: { codex: { command: [program] } } })
      const env = { ...sandbox.env, CODEX_PATH: program }
      const plain = yield* start({ settings: { permissionMode: unconfined } })
      const chat = { ...plain, ask: (message: string) => plain.ask(message, { env }) }
      if (which === "second") yield* chat.ask("first")
      const turn = yield* Effect.forkChild(
        chat.ask("run: touch up; until [ -e go ]; do sleep 0.1; done; echo $((6 * 7))nd"),
      )
      yield* exists(inWorkspace("up"))
      const { pid } = (yield* chat.view).processes.find(({ name }) => name === "codex")!
      const limit = (bytes: number | string) => execFileSync("prlimit", [`--pid=${pid}`, `--fsize=${bytes}:unlimited`])
      limit(statSync(yield* rolloutOf(chat)).size)
      writeFileSync(inWorkspace("go"), "")
      expect(yield* Fiber.join(turn)).toContain("42nd")
      limit("unlimited")

      yield* chat.until(isBlockedBy("unsaved"))
      expect((yield* Effect.flip(host.unload({ thread: chat.thread }))).message).toContain("last turn")

      yield* chat.ask("one more")
      yield* chat.unload
      yield* chat.ask("after")
      expect((yield* model.asked("after")).toolResults).toEqual([expect.stringContaining("42nd")])
    }),
  )

  it.live("keeps plain Codex from adding a turn while it is loaded, and keeps one that is added afterwards", () =>
    Effect.gen(function* () {
      const { start, sandbox } = yield* codex({ agent })
      const chat = yield* start()
      yield* chat.ask("first")
      const args = ["exec", "--skip-git-repo-check", "resume", (yield* chat.view).nativeSessionId!]
      const plain = (text: string) =>
        Effect.callback<string>(
          (done) =>
            void execFile("codex", [...args, text], sandbox, (_, __, stderr) =>
              done(Effect.succeed(stderr)),
            ).stdin?.end(),
        )

      expect(yield* plain("too early")).toContain("already has an active writer")
      yield* chat.unload
      yield* plain("outside")

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first","outside"]`)
    }),
  )

  const starts = {
    "the model": (until: string) => `mcp: parent start ${JSON.stringify({ until })}`,
    "a subagent": (until: string) => tool("multi_agent_v1.spawn_agent", { message: starts["the model"](until) }),
    "a script": (until: string) =>
      tool("exec", { freeform: `await tools.mcp__parent__start(${JSON.stringify({ until })})` }),
  }

  it.live.each(Object.entries(starts))("waits for the build that %s starts with an MCP tool", ([who, message]) =>
    Effect.gen(function* () {
      const { start, inWorkspace, pids } = yield* codex({ agent, furnish: ["parent"] })
      const chat = yield* start({
        settings: { permissionMode: unconfined, ...(who.includes("script") && laterModel.settings) },
      })
      yield* chat.ask(message(inWorkspace("finish")), approve)
      yield* chat.until(
        ({ blockers, processes }) =>
          blockers.length > 0 &&
          blockers.every(({ kind }) => kind === "job") &&
          processes.some(({ name, role }) => name === "sleep" && role === "job"),
      )

      writeFileSync(inWorkspace("finish"), "")
      yield* chat.unload

      expect(existsSync(inWorkspace("finish.done"))).toBe(true)
      expect(yield* pids).toEqual([])
    }),
  )

  it.live("waits for the build that a hook starts with an MCP tool", () =>
    Effect.gen(function* () {
      const { start, addHook, inWorkspace } = yield* codex({ agent, furnish: ["parent"] })
      const input = `{ until = "${inWorkspace("finish")}" }`
      yield* addHook("UserPromptSubmit", `{ type = "mcp_tool", server = "parent", tool = "start", input = ${input} }`)
      const chat = yield* start()
      yield* chat.ask("hello")
      yield* chat.until(({ processes }) => processes.some(({ name, role }) => name === "sleep" && role === "job"))

      writeFileSync(inWorkspace("finish"), "")
      yield* chat.unload

      expect(existsSync(inWorkspace("finish.done"))).toBe(true)
    }),
  )

  it.live("tells the model of a server that it used, and of what it held in Codex's memory", () =>
    Effect.gen(function* () {
      const { start, model } = yield* codex({ agent, furnish: ["stateful", "quick"] })
      const chat = yield* start(laterModel)
      const told = Effect.fnUntraced(function* (message: string) {
        yield* chat.unload
        yield* chat.ask(message)
        const { input } = JSON.parse((yield* model.asked(message)).body) as { input: Array<{ role?: string }> }
        return JSON.stringify(input.findLast(({ role }) => role === "user"))
      })
      yield* chat.ask(tool("exec", { freeform: `store("count", await tools.mcp__stateful__count({}))` }), approve)
      yield* chat.ask(tool("exec", { freeform: "await yield_control(); text('late')" }))

      const notice = yield* told("first wake")
      for (const lost of ["stateful", "store()", "script cells"]) expect(notice).toContain(lost)
      expect(notice).not.toContain("quick")
      expect(yield* told("second wake")).not.toContain("system-reminder")
    }),
  )

  it.live("tells the model of a command whose end it has not read, and how to reach its subagent", () =>
    Effect.gen(function* () {
      const { start, model, inWorkspace } = yield* codex({ agent })
      const chat = yield* start()
      const leave = (file: string) =>
        Effect.map(
          chat.ask(tool("exec_command", { cmd: `until [ -e ${file} ]; do sleep 0.1; done`, yield_time_ms: 250 })),
          (reply) => Number(/session ID (\d+)/.exec(reply)![1]),
        )
      const [read, unread] = [yield* leave("a"), yield* leave("a")]
      writeFileSync(inWorkspace("a"), "")
      expect(yield* chat.ask(tool("write_stdin", { session_id: read, chars: "" }))).toContain("exited")
      const spawned = yield* chat.ask(tool("multi_agent_v1.spawn_agent", { message: "errand" }))
      const id = /"agent_id":"(.+?)"/.exec(spawned)![1]
      yield* chat.ask(tool("multi_agent_v1.wait_agent", { targets: [id] }))
      yield* chat.unload

      yield* chat.ask("hello")

      const { body } = yield* model.asked("hello")
      expect(body).toContain(`can no longer read their output: ${unread}.`)
      expect(body).toContain(`do not wait for its old result: ${id}.`)
      yield* chat.ask(tool("multi_agent_v1.resume_agent", { id }))
      yield* chat.ask(tool("multi_agent_v1.send_input", { target: id, message: "recall" }))
      expect(yield* chat.ask(tool("multi_agent_v1.wait_agent", { targets: [id] }))).toMatch(
        /Earlier you said: .*errand/,
      )
    }),
  )
})

it.live("a turn's end that Torpor cannot read ends the turn, with a note and the verdict unknown", () =>
  Effect.gen(function* () {
    const garbling = `codex "$@" | sed -u '/"turn\\/completed"/s/"status":"completed"/"status":7/g'`
    const config = { agents: { codex: { command: ["sh", "-c", garbling, "sh"] } } }
    const { host, start } = yield* codex({ config })
    const chat = yield* start()

    expect((yield* Effect.flip(chat.ask("hello"))).message).toContain("outcome is not known")

    expect(yield* notes(chat)).toEqual([expect.stringContaining("turn/completed")])
    expect((yield* chat.until(isBlockedBy("unknown"))).state).not.toBe("busy")
    expect((yield* Effect.flip(host.unload({ thread: chat.thread }))).reason._tag).toBe("Blocked")
  }),
)

it.live("a key that replaces a login is another account, and a new key is not", () =>
  Effect.gen(function* () {
    const { start, home } = yield* codex()
    const logIn = (auth: object) => writeFileSync(join(home, "auth.json"), JSON.stringify(auth))
    const chat = yield* start()
    for (const key of ["dummy-1", "dummy-2"]) {
      logIn({ auth_mode: "apikey", OPENAI_API_KEY: key })
      yield* chat.ask("hello")
      yield* chat.unload
    }
    logIn({ tokens: { account_id: "acme" } })
    expect((yield* Effect.flip(chat.ask("hello"))).message).toContain(`account was "an API key" and is now "acme"`)
  }),
)

it.live("behind the proxy, two sessions of one codex-acp wake with their servers, and a build of one holds both", () =>
  Effect.gen(function* () {
    const { proxy, cwd, sandbox, until, fails, unload, noAgentRuns } = yield* deskOf("codex-acp", { mcp: true })
    const servers = Furnishing.mcpServers(["slow", "parent"], sandbox.mcpServer)
    const mcpServers = Object.entries(servers).map(([name, server]) => ({ name, ...server, env: [] }))
    const editor = proxy()
    const [one, two] = [yield* begin(editor, cwd, { mcpServers }), yield* editor.open(cwd, { mcpServers })]
    yield* editor.ask(two, "first")
    yield* unload(one)
    yield* noAgentRuns

    expect(yield* editor.ask(one, `mcp: slow echo {"text":"hi"}`)).toContain("echo: hi")
    yield* editor.ask(two, `mcp: parent start ${JSON.stringify({ until: join(cwd, "finish") })}`)
    yield* until(two, isBlockedBy("job"))
    expect(yield* fails(6, ["unload", one])).toContain("job")

    writeFileSync(join(cwd, "finish"), "")
    yield* unload(one)
    yield* noAgentRuns
    expect(existsSync(join(cwd, "finish.done"))).toBe(true)
  }),
)
