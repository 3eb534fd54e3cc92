/** `torpor-claude` under the real Agent SDK: what a naive wake would lose, repeat or widen. */
import { randomUUID } from "node:crypto"
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { connect, prompt } from "../../cli/test/proxyClient.ts"
import { isAsleep } from "../../cli/test/proxyDesk.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { allow, CLAUDE, counter, type Desk, desk, DROP_IN, type Program, Sdk } from "./sdk-fixture.ts"
import { bins } from "./support.ts"

const recalled = (...texts: ReadonlyArray<string>) => `Earlier you said: ${JSON.stringify(texts)}`

/** Says that to an agent that has been unloaded and asleep. */
const later = ({ rest, say }: Program, text: string) => Effect.andThen(rest, say(text))

const blockedBy = ({ thread }: Desk, words: string) =>
  eventually(thread, (view) => view.blockers.some(({ detail }: any) => detail.includes(words)))

/** A session that plain Claude Code began with the messages "one" and "two". */
const earlierSession = Effect.fnUntraced(function* ({ open }: Desk) {
  const program = yield* open({ pathToClaudeCodeExecutable: CLAUDE })
  const { session_id: id } = yield* program.turn("one")
  const firstReply = program.messages.findLast(({ type }) => type === "assistant").uuid
  yield* Effect.andThen(program.say("two"), program.quit)
  return { id, firstReply }
})

/** Allows each call, and adds the next of these updates to its answer. */
const updating = (...updates: Array<Array<Sdk.PermissionUpdate>>) => {
  const asked: Array<unknown> = []
  const canUseTool: Sdk.CanUseTool = async (_, updatedInput) => {
    asked.push(updatedInput.command)
    return { behavior: "allow", updatedInput, updatedPermissions: updates.shift() }
  }
  return { asked, canUseTool }
}

const rule = (type: "addRules" | "removeRules", behavior: "allow" | "deny" | "ask", command: string) =>
  ({ type, behavior, destination: "session", rules: [{ toolName: "Bash", ruleContent: `${command} *` }] }) as any

describe("the session", () => {
  it.live("keeps the id that the program chose, before its first turn and after it", () =>
    Effect.gen(function* () {
      const sessionId = randomUUID()
      const site = yield* desk("eager")
      const program = yield* site.open({ sessionId })
      yield* Effect.andThen(
        program.call((query) => query.setPermissionMode("plan")),
        program.rest,
      )
      expect(yield* site.json("ps")).toEqual([])
      yield* program.say("one")
      expect(yield* later(program, "recall")).toBe(recalled("one"))
      const inits = program.messages.filter(({ subtype }) => subtype === "init")
      expect(inits).toMatchObject([1, 2].map(() => ({ session_id: sessionId, permissionMode: "plan" })))

      // The id is free again once its transcript is gone.
      yield* program.quit
      rmSync(join(site.sandbox.home, ".claude/projects"), { recursive: true })
      const again = yield* site.open({ sessionId })
      yield* again.say("anew")
      expect(yield* later(again, "recall")).toBe(recalled("anew"))
      expect((yield* site.thread).nativeSessionId).toBe(sessionId)
    }),
  )

  it.live("is rewound and forked only once, and stays loaded until a turn has made that last", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const { id, firstReply } = yield* earlierSession(site)
      const fork = yield* site.open({ resume: id, forkSession: true })
      yield* fork.call((query) => query.initializationResult())
      yield* blockedBy(site, "a fork or a rewind")
      const { session_id } = yield* fork.turn("forked")
      expect(session_id).not.toBe(id)
      expect(yield* Effect.andThen(fork.rest, fork.turn("recall"))).toMatchObject({
        session_id,
        result: recalled("one", "two", "forked"),
      })

      const rewound = yield* site.open({ resume: id, resumeSessionAt: firstReply })
      yield* rewound.say("three")
      yield* later(rewound, "four")
      expect(yield* later(rewound, "recall")).toBe(recalled("one", "three", "four"))
    }),
  )

  it.live("ends with the program's process if a fork that has had no turn is unloaded by force", () =>
    Effect.gen(function* () {
      const site = yield* desk("patient")
      const fork = yield* site.open({ resume: (yield* earlierSession(site)).id, forkSession: true })
      yield* fork.call((query) => query.getContextUsage())
      yield* site.run(["unload", (yield* site.thread).id, "--force"])
      expect(yield* fork.exited).toBe(0)
    }),
  )

  it.live("keeps a message that starts no turn, and mirrors every row of its transcript", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager", { furnish: ["hooks"] })
      const program = yield* site.open({ extraArgs: { "session-mirror": null } })
      yield* program.say("quiet", { shouldQuery: false })
      yield* later(program, "one")
      expect(yield* later(program, "recall")).toBe(recalled("quiet", "one"))
      yield* program.rest
      const mirrors = program.frames.filter(({ type }) => type === "transcript_mirror")
      const rows = readFileSync(mirrors[0].filePath, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
      const uuids = (all: Array<any>) => all.flatMap(({ uuid }) => uuid ?? [])
      expect(uuids(mirrors.flatMap(({ entries }) => entries))).toEqual(uuids(rows))
    }),
  )

  it.live("first runs a message that was left in its queue, and does not show that to the program", () =>
    Effect.gen(function* () {
      const site = yield* desk("patient")
      yield* site.ok("send", "-t", "api", "one")
      for (const text of ["wait: 600000", "left"]) yield* site.ok("send", "-t", "api", "--no-wait", text)
      yield* site.model.asked("wait: 600000")
      yield* site.ok("stop", "--force")
      const program = yield* site.open({ resume: (yield* site.thread).nativeSessionId })
      expect(yield* program.say("mine")).toBe("You said: mine")
      expect([yield* site.model.runs("left"), JSON.stringify(program.frames).includes("You said: left")]).toEqual([
        1,
        false,
      ])
    }),
  )

  it.live("is not left for a newer one by `continue`", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      yield* earlierSession(site)
      const program = yield* site.open({ continue: true })
      yield* Effect.andThen(program.say("three"), program.rest)
      yield* earlierSession(site)
      expect(yield* program.say("recall")).toBe(recalled("one", "two", "three"))
    }),
  )

  it.live("goes from a program to `torpor send` and back, and a `resume` finds its thread and sets its own mode", () =>
    Effect.gen(function* () {
      const site = yield* desk("patient")
      const first = yield* site.open({ permissionMode: "acceptEdits" })
      const { session_id } = yield* first.turn("one")
      yield* site.ok("send", "-t", session_id, "two")
      expect(yield* first.say("recall")).toBe(recalled("one", "two"))
      expect(yield* first.quit).toBe(0)

      // Another folder, and the same server under another name.
      const cwd = join(site.cwd, "other")
      mkdirSync(cwd)
      const env = { ANTHROPIC_BASE_URL: site.model.url.replace("127.0.0.1", "localhost") }
      const second = yield* site.open({ resume: session_id, cwd, env })
      expect(yield* second.say("recall")).toBe(recalled("one", "two", "recall"))
      expect(yield* site.thread).toMatchObject({ agent: "claude-code", cwd, accepted: { permissionMode: "default" } })
      const receipts = yield* site.json("receipts", session_id)
      expect(receipts.map(({ complete }: any) => complete)).toEqual([true, true, true])
      expect(yield* site.ok("read", session_id)).toMatch(/You said: one[^]*You said: two/)
    }),
  )

  it.live("goes on after an editor has had it", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager", { bins: [dirname(CLAUDE), ...bins] })
      const program = yield* site.open()
      const { session_id: sessionId } = yield* program.turn("one")
      const editor = connect(site.start(["acp", "--agent", "claude-acp"]).child, {})
      yield* editor.call("initialize", { protocolVersion: 1, clientCapabilities: {} })
      yield* editor.call("session/load", { sessionId, cwd: site.cwd, mcpServers: [] })
      yield* editor.call("session/prompt", prompt(sessionId, "two"))
      yield* eventually(site.thread, ({ state }) => state === "unloaded")
      expect(yield* program.say("recall")).toBe(recalled("one", "two"))
      expect((yield* site.thread).agent).toBe("claude-code")
    }),
  )

  it.live("gives an error for one message when its transcript is gone, and goes on once that is back", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const program = yield* site.open()
      const { session_id } = yield* program.turn("one")
      yield* program.rest
      const file = join(site.sandbox.home, ".claude/projects", site.cwd.replace(/\W/g, "-"), `${session_id}.jsonl`)
      const saved = readFileSync(file)
      rmSync(file)
      expect(yield* program.turn("lost")).toMatchObject({
        is_error: true,
        errors: [expect.stringContaining("is gone")],
      })
      writeFileSync(file, saved)
      expect(yield* later(program, "recall")).toBe(recalled("one"))
    }),
  )

  it.live("is left to plain Claude Code if it is not saved, or does not exist", () =>
    Effect.gen(function* () {
      const { open, json } = yield* desk("eager")
      const unsaved = yield* open({ persistSession: false })
      yield* unsaved.say("one")
      expect(yield* json("ps")).toEqual([])
      expect(yield* unsaved.say("recall")).toBe(recalled("one"))

      const unknown = yield* open({ resume: randomUUID() })
      expect(yield* unknown.exited).toBe(1)
      expect(unknown.frames).toMatchObject([{ startup_failure_reason: "resume_target_not_found" }])
    }),
  )
})

describe("permissions", () => {
  it.live("stay in the mode that an approval chose, which no setter tells of", () =>
    Effect.gen(function* () {
      const { canUseTool } = updating([{ type: "setMode", mode: "plan", destination: "session" }])
      const program = yield* (yield* desk("eager")).open({ permissionMode: "acceptEdits", canUseTool })
      yield* program.say("run: python3 -V")
      yield* later(program, "hello")
      expect(program.messages.findLast(({ subtype }) => subtype === "init").permissionMode).toBe("plan")
    }),
  )

  it.live("do not return to a bypass that the program left, and still may", () =>
    Effect.gen(function* () {
      const { asked, canUseTool } = updating()
      const extraArgs = { "dangerously-skip-permissions": null }
      // Claude Code refuses root a bypass outside a sandbox.
      const options = { permissionMode: undefined, extraArgs, canUseTool, env: { IS_SANDBOX: "1" } }
      const program = yield* (yield* desk("eager")).open(options)
      yield* program.call((query) => query.setPermissionMode("default"))
      yield* later(program, "run: touch one")
      yield* program.call((query) => query.setPermissionMode("bypassPermissions"))
      yield* later(program, "run: touch two")
      expect(asked).toEqual(["touch one"])
    }),
  )

  it.live("keep the session's rules and folders beside the program's own, until an approval takes one back", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const folder = { type: "addDirectories", directories: [site.sandbox.home], destination: "session" } as any
      const { asked, canUseTool } = updating(
        [
          rule("addRules", "allow", "touch"),
          rule("addRules", "deny", "mkdir"),
          rule("addRules", "ask", "echo"),
          folder,
        ],
        [],
        [rule("removeRules", "allow", "touch")],
      )
      const program = yield* site.open({ canUseTool, settings: { permissions: { deny: ["Bash(mkfifo *)"] } } })
      yield* Effect.andThen(program.say("run: touch first"), program.rest)
      yield* program.call((query) => query.applyFlagSettings({ permissions: { deny: ["Bash(ln *)"] } }))
      // The program's own settings must not replace the session's rules, before the next wake or after it.
      yield* program.say("run: mkdir denied")
      yield* program.rest
      for (const command of ["mkdir denied", "mkfifo denied", "ln first denied", "touch allowed", "echo asked"])
        yield* program.say(`run: ${command}`)
      expect(existsSync(join(site.cwd, "denied"))).toBe(false)
      expect(yield* program.say(`tool: Read {"file_path":"${site.sandbox.home}/.claude/settings.json"}`)).toContain(
        "permissions",
      )
      expect(asked).toEqual(["touch first", "echo asked"])

      yield* program.say("run: echo again")
      yield* program.say("run: touch now")
      yield* later(program, "run: touch later")
      expect(asked.slice(2)).toEqual(["echo again", "touch now", "touch later"])
    }),
  )

  it.live("are not widened by another program, and that one's `/clear` is an error and no silent change", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const { asked, canUseTool } = updating()
      const program = yield* site.open({ canUseTool })
      const { session_id: resume } = yield* program.turn("one")
      const other = yield* site.open({ resume, permissionMode: "acceptEdits" })
      yield* Effect.andThen(other.say("two"), other.rest)
      yield* later(program, "run: touch asked")
      expect(asked).toEqual(["touch asked"])

      yield* Effect.all([program.rest, other.say("/clear"), other.say("three"), other.rest])
      expect(yield* program.say("recall")).toContain("moved it to a new conversation")
    }),
  )

  it.live(
    "keep the agent loaded once a folder of its flags is taken back, or a rule's path depends on its source",
    () =>
      Effect.gen(function* () {
        const site = yield* desk("patient")
        const directories = [site.sandbox.home]
        const { canUseTool } = updating(
          [
            {
              type: "addRules",
              behavior: "deny",
              destination: "session",
              rules: [{ toolName: "Edit", ruleContent: "/src/**" }],
            },
          ],
          [{ type: "removeDirectories", directories, destination: "session" }],
        )
        const program = yield* site.open({ canUseTool, additionalDirectories: directories })
        const { session_id } = yield* program.turn("run: touch one")
        const refusal = Effect.map(site.run(["unload", session_id]), ({ stderr }) => stderr)
        yield* eventually(refusal, (words) => words.includes("Edit(/src/**)"))
        yield* program.say("run: touch two")
        yield* blockedBy(site, "folders of its command line")
      }),
  )

  it.live("keep a denial through a forced unload", () =>
    Effect.gen(function* () {
      const site = yield* desk("patient")
      const program = yield* site.open({ canUseTool: updating([rule("addRules", "deny", "mkdir")]).canUseTool })
      const { session_id } = yield* program.turn("run: touch first")
      yield* site.ok("unload", session_id, "--force")
      yield* program.say("run: mkdir denied")
      expect([existsSync(join(site.cwd, "denied")), (yield* site.thread).generation]).toEqual([false, 2])
    }),
  )
})

describe("a wake", () => {
  it.live("repeats the program's setters", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager", { mcp: true })
      const program = yield* site.open({ model: "sonnet" })
      yield* program.say("one")
      yield* program.call(async (query) => {
        await query.setModel("haiku")
        await query.setMaxThinkingTokens(0)
        await query.applyFlagSettings({ env: { GREETING: "howdy" } })
        const added = { command: process.execPath, args: [site.sandbox.mcpServer] }
        await query.setMcpServers({ added })
        for (const name of ["tiny", "added"]) await query.toggleMcpServer(name, false)
        await query.setMcpServers({ added, own: counter() })
      })
      const seen = Effect.map(site.lastRequest, ({ model, thinking, tools }) => ({ model, thinking, tools }))
      expect(yield* program.say("mcp: own count")).toContain("call 1")
      const before = yield* seen
      expect(before.model).toContain("haiku")
      expect(before.tools).not.toContain("mcp__tiny__echo")

      expect(yield* later(program, "mcp: own count")).toContain("call 2")
      expect(yield* seen).toEqual(before)
      expect(yield* program.say("run: printenv GREETING")).toContain("howdy")
    }),
  )

  it.live("passes on what is left of a spending limit, and does not come once that is used up", () =>
    Effect.gen(function* () {
      const turnsWithin = Effect.fnUntraced(function* (through: "plain" | "eager", cost: number) {
        const site = yield* desk(through)
        const program = yield* site.open({ maxBudgetUsd: 2.5 * cost })
        const subtypes = [(yield* program.turn("one")).subtype]
        for (const text of ["two", "three"])
          subtypes.push((yield* Effect.andThen(program.rest, program.turn(text))).subtype)
        if (through === "eager") yield* blockedBy(site, "a spending limit")
        return subtypes
      })
      const { total_cost_usd: cost } = yield* (yield* (yield* desk("plain")).open()).turn("one")
      const expected = ["success", "success", "error_max_budget_usd"]
      expect([yield* turnsWithin("plain", cost), yield* turnsWithin("eager", cost)]).toEqual([expected, expected])
    }),
  )

  it.live("tells the model, and not the program, that a stdio server and the shell were restarted", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager", { furnish: ["stateful", "repository"] })
      const program = yield* site.open({ extraArgs: { "replay-user-messages": null } })
      yield* program.say("mcp: stateful count")
      yield* later(program, "run: cd docs")
      yield* Effect.andThen(program.rest, program.say("hello", { uuid: randomUUID() }))
      expect((yield* site.lastRequest).body).toMatch(/stateful\\" was restarted.*The shell was restarted/)
      expect(program.messages.findLast(({ isReplay }) => isReplay).message.content).toBe("hello")
    }),
  )

  it.live("is not needed for a read or an interrupt", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager", { mcp: true })
      const program = yield* site.open()
      yield* Effect.andThen(
        program.say("one"),
        program.call((query) => query.getContextUsage()),
      )
      yield* Effect.andThen(program.say("two"), program.rest)
      const { generation } = yield* site.thread
      const [servers, usage, settings] = yield* program.call((query: any) =>
        Promise.all([query.mcpServerStatus(), query.getContextUsage(), query.getSettings(), query.interrupt()]),
      )
      expect(servers).toMatchObject([{ name: "tiny", status: "connected" }])
      expect([usage.model, usage.totalTokens > 0]).toEqual([settings.applied.model, true])
      expect(yield* site.thread).toMatchObject({ state: "unloaded", generation })
    }),
  )

  it.live("repeats arguments that came in a variable, in VS Code's form of the command", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const flags = ["--output-format", "stream-json", "--verbose", "--input-format", "stream-json"]
      const env = { CLAUDE_CODE_ARGS_FROM_ENV: JSON.stringify([...flags, "--append-system-prompt", "Private."]) }
      const { child, sees, ended } = site.launch([DROP_IN, CLAUDE, "--args-from-env"], { env })
      const send = (content: string) =>
        child.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content } })}\n`)
      send("one")
      yield* sees("You said: one")
      yield* eventually(
        Effect.sync(() => isAsleep({ child })),
        Boolean,
      )
      send("recall")
      child.stdin.end()
      const { code, stdout } = yield* ended
      const frames = stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
      expect([code, frames[0].subtype, frames.at(-1).result_index]).toEqual([0, "init", 1])
      expect(stdout).not.toMatch(/session_state_changed|background_tasks_changed|control_response/)
      expect(yield* site.lastRequest).toMatchObject({
        body: expect.stringContaining("Private."),
        userTexts: { length: 2 },
      })
    }),
  )
})

describe("the agent stays loaded", () => {
  it.live("while it waits for an approval, runs a task, or is pinned", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const approval = Promise.withResolvers<void>()
      const program = yield* site.open({ canUseTool: (...ask) => approval.promise.then(() => allow(...ask)) })
      program.send("background: until [ -e done ]; do sleep 0.1; done; touch finished")
      yield* program.sees(({ request }) => request?.subtype === "can_use_tool")
      const { id, blockers } = yield* blockedBy(site, "Bash: until")
      expect(blockers.map(({ kind }: any) => kind)).toContain("approval")
      approval.resolve()
      yield* eventually(
        site.thread,
        ({ state, blockers }) => state === "idle" && blockers[0]?.kind === "background-task",
      )
      yield* site.ok("pin", id)
      writeFileSync(join(site.cwd, "done"), "")
      yield* program.sees(({ result }) => result === "Noted.")
      yield* eventually(site.thread, ({ blockers }) => blockers.length === 1 && blockers[0].kind === "pinned")
      yield* Effect.andThen(site.ok("unpin", id), program.rest)
      expect([existsSync(join(site.cwd, "finished")), (yield* site.thread).generation]).toEqual([true, 1])
    }),
  )

  it.live("after a request that no wake could repeat, and once a file of its flags is gone", () =>
    Effect.gen(function* () {
      const site = yield* desk("patient")
      const settings = join(site.cwd, "settings.json")
      writeFileSync(settings, "{}")
      const program = yield* site.open({ settings })
      const { session_id } = yield* program.turn("one")
      yield* program.call((query: any) => query.request({ subtype: "set_cwd", path: site.cwd }))
      rmSync(settings)
      expect(yield* site.fails(6, ["unload", session_id])).toMatch(/set_cwd.*settings\.json/)
    }),
  )
})

describe("as with plain Claude Code", () => {
  it.live("a message and an interrupt reach a turn that is running", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const program = yield* site.open()
      program.send("run: until [ -e go ]; do sleep 0.1; done")
      yield* program.sees(({ request }) => request?.subtype === "can_use_tool")
      const uuid = randomUUID()
      program.send("meanwhile", { uuid })
      yield* program.sees(({ command_uuid, state }) => command_uuid === uuid && state === "queued")
      yield* program.call((query) => query.interrupt())
      yield* program.sees(({ result }) => result === "You said: meanwhile")
      expect(yield* later(program, "recall")).toContain("meanwhile")
      expect(yield* site.model.runs("meanwhile")).toBe(1)
    }),
  )

  it.live("a message whose uuid has been seen is dropped, and leaves no turn open", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const program = yield* site.open({ extraArgs: { "replay-user-messages": null } })
      const uuid = randomUUID()
      yield* Effect.andThen(program.say("once", { uuid }), program.rest)
      const from = program.frames.length
      program.send("once", { uuid })
      yield* program.sees((frame) => frame.isReplay && program.frames.indexOf(frame) >= from)
      expect(yield* later(program, "recall")).toBe(recalled("once"))
    }),
  )

  it.live("a single prompt runs to its end, and the next one resumes it", () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const options = { cwd: site.cwd, env: site.env, pathToClaudeCodeExecutable: DROP_IN }
      const once = (prompt: string, resume?: string) =>
        Effect.promise(async (): Promise<any> => {
          const messages = await Array.fromAsync(Sdk.query({ prompt, options: { ...options, resume } }))
          return messages.findLast(({ type }) => type === "result")
        })
      const { session_id } = yield* once("one")
      expect((yield* once("recall", session_id)).result).toBe(recalled("one"))
      expect(yield* site.thread).toMatchObject({ state: "unloaded", nativeSessionId: session_id })
    }),
  )

  it.live("the program sees its agent die, and a signal ends the agent", () =>
    Effect.gen(function* () {
      const site = yield* desk("patient")
      const first = yield* site.open()
      const { session_id } = yield* first.turn("one")
      yield* Witness.kill((yield* site.thread).pids[0])
      expect(yield* first.exited).toBe(137)

      const second = yield* site.open({ resume: session_id })
      second.send("wait: 600000")
      yield* site.model.asked("wait: 600000")
      second.child.kill("SIGTERM")
      yield* second.exited
      expect(yield* Witness.pids(site.sandbox)).toEqual([])
      expect(yield* (yield* site.open({ resume: session_id })).say("recall")).toContain('"one"')
    }),
  )
})

it.live("says on a terminal how to turn unloading on, and is then Claude Code itself", () =>
  Effect.gen(function* () {
    const site = yield* desk("plain", { config: {} })
    const program = yield* site.open({ pathToClaudeCodeExecutable: DROP_IN })
    expect([yield* program.say("one"), program.stderr(), yield* site.json("ps")]).toEqual(["You said: one", "", []])
    const flags = ["--output-format=stream-json", "--input-format=stream-json", "--verbose", "--print"]
    yield* site.onPty(["claude", ...flags]).sees("torpor config set mode enforce")
  }),
)
