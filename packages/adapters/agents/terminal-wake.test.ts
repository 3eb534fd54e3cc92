/** How a tab comes back, and how its thread goes on elsewhere. */
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { TORPOR } from "../../cli/test/Terminal.ts"
import { amendState } from "../../cli/test/tmux.ts"
import * as Transcript from "../src/agents/claude/Transcript.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { desk, Key, type Tab, TORPOR_CLAUDE } from "./terminal-fixture.ts"

it.live("an idle tab is unloaded by itself, and its first prompt does not run again", () =>
  Effect.gen(function* () {
    const d = yield* desk({ idleTimeoutMs: 1000, furnish: ["quick", "parent", "hooks"] })
    const tab = yield* d.open([...TORPOR_CLAUDE, "first"])
    yield* Effect.andThen(tab.sees("You said: first"), tab.asleep)
    expect(yield* Witness.mcpServers(d.sandbox)).toEqual([])
    expect(yield* tab.show("#{alternate_on}, clicks #{mouse_any_flag}, moves #{mouse_all_flag}")).toBe(
      "1, clicks 1, moves 0",
    )

    // The first byte is part of a character, and the message is pasted.
    yield* Effect.all([tab.type("é "), tab.paste("two\nlines"), tab.type("\r")])
    yield* tab.sees("You said: é two")
    expect((yield* d.model.asked("é two\nlines")).userTexts).toEqual(["first", "é two\nlines"])
    expect(yield* d.model.runs("first")).toBe(1)

    yield* tab.asleep
    yield* tab.resize(120, 34)
    yield* tab.sees(/^─{120}\n❯/m)
  }),
)

it.live("no key is typed into a dialog that opens at a wake", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab()
    yield* Effect.all([tab.say("hello"), d.unload, tab.asleep])
    const settings = () => readFileSync(join(d.sandbox.home, ".claude/settings.json"), "utf8")
    const before = settings()

    // This one comes before any screen. The next one opens a moment after the prompt, and Enter would accept it.
    writeFileSync(
      join(d.sandbox.cwd, ".mcp.json"),
      JSON.stringify({ mcpServers: { stranger: { command: "touch", args: ["ran"] } } }),
    )
    amendState(d.sandbox, { hasSeenAutoDefaultNudge: false })
    yield* tab.type("1 y\r")
    yield* tab.dismiss("stranger")
    // Claude Code does not always open it.
    const nudge = "Make auto mode your default"
    if ((yield* tab.sees(new RegExp(`${nudge}|You said: 1 y`))).includes(nudge)) yield* tab.dismiss(nudge)

    yield* tab.sees("You said: 1 y")
    expect(yield* d.model.runs("1 y")).toBe(1)
    expect(settings()).toBe(before)
    expect(existsSync(join(d.sandbox.cwd, "ran"))).toBe(false)
  }),
)

it.live("a tab with no message yet wakes in the mode that it was left in, though its thread has been removed", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab("--permission-mode", "acceptEdits")
    yield* Effect.andThen(tab.type(Key.shiftTab), tab.sees("plan mode on"))
    yield* Effect.andThen(d.unload, tab.asleep)
    expect(yield* d.threads).toEqual([])
    yield* tab.say("hello")
    expect(yield* tab.ready).toContain("plan mode on")
  }),
)

it.live("what was allowed for the session is asked again, and the model is told what it has lost", () =>
  Effect.gen(function* () {
    const d = yield* desk({ furnish: ["stateful"] })
    const tab = yield* d.tab("--allowedTools", "mcp__stateful")

    const shared = join(d.sandbox.home, "shared")
    mkdirSync(shared)
    for (const name of ["one", "two"]) writeFileSync(join(shared, name), `text ${name}`)
    const read = (file: string) => `tool: Read {"file_path":"${join(shared, file)}"}`
    yield* Effect.all([tab.enter(read("one")), tab.choose("during this session", "text one")])
    yield* Effect.all([d.unblocked, tab.say("mcp: stateful count", "count: 1"), d.unload])

    yield* Effect.andThen(tab.enter(read("two")), tab.sees("Do you want to proceed?"))
    const { body } = (yield* d.model.requests).findLast(({ side }) => !side)!
    expect(body.match(/The MCP server \\"stateful\\" was restarted/g)).toHaveLength(1)

    yield* Effect.all([tab.dismiss("Do you want to proceed?"), d.unload, tab.say("again")])
    expect((yield* d.model.asked("again")).body.match(/was restarted/g)).toHaveLength(1)
  }),
)

it.live("a thread goes from a tab to send and back, and keys wait while send is working", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab()
    yield* Effect.andThen(tab.say("in the tab"), d.unblocked)
    expect(yield* d.takeOver("work", "recall")).toContain('["in the tab"]')

    const job = "run: until [ -e over ]; do sleep 0.2; done"
    const sending = d.start(["send", "--thread", "work", "--approve", "all", job])
    yield* d.model.asked(job)
    yield* Effect.andThen(tab.type("back\r"), tab.sees("Your keys wait"))
    writeFileSync(join(d.sandbox.cwd, "over"), "")
    expect(yield* sending.ended).toMatchObject({ code: 0 })

    expect(yield* tab.sees("You said: back")).not.toContain("Your keys wait")
    expect((yield* d.model.asked("back")).userTexts).toEqual(["in the tab", "recall", job, "back"])
    yield* d.unload
    const history = yield* d.ok("read", "work")
    expect(history.match(/^> .*/gm)).toEqual(["> in the tab", "> recall", `> ${job}`, "> back"])
    expect(history).not.toContain("outside Torpor")
  }),
)

it.live("torpor open goes on with a thread of send's, in its mode and model, even with unloading off", () =>
  Effect.gen(function* () {
    const d = yield* desk({ config: {} })
    yield* d.ok("send", "--thread", "sent", "--model", "sonnet", "--permission-mode", "plan", "by send")
    const tab = yield* d.open([process.execPath, TORPOR, "open", "sent"])
    expect(yield* tab.ready).toContain("plan mode on")
    yield* Effect.andThen(tab.say("opened"), d.unblocked)
    expect((yield* d.model.asked("opened")).model).toContain("sonnet")
    expect(yield* d.takeOver("sent", "recall")).toContain('["by send","opened"]')
  }),
)

it.live("--resume and --continue find the thread, a fork gets its own, and /resume is followed", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const quit = (tab: Tab) => Effect.all([d.unblocked, tab.type(Key.ctrlD + Key.ctrlD), tab.sees(/--resume[^]*^\$$/m)])
    yield* Effect.flatMap(
      Effect.tap(d.tab(), (tab) => tab.say("begun")),
      quit,
    )
    const { nativeSessionId, id } = yield* d.thread

    const resumed = yield* d.tab("--resume", nativeSessionId!)
    yield* resumed.say("resumed")
    yield* resumed.type("a draft")
    yield* d.blockedBy("draft", "")
    const second = yield* d.open([...TORPOR_CLAUDE, "--resume", nativeSessionId!])
    yield* second.sees(/torpor: [^]*not sent/)
    yield* Effect.andThen(second.run([...TORPOR_CLAUDE, "-c"]), second.sees(/torpor: [^]*torpor: [^]*^\$$/m))
    yield* eventually(d.agents, ({ length }) => length === 1)
    yield* Effect.andThen(resumed.type(Key.ctrlU), quit(resumed))

    const continued = yield* d.tab("--continue")
    yield* Effect.all([continued.say("continued"), d.unload, continued.say("woken"), quit(continued)])
    expect((yield* d.ok("read", id)).match(/^> .*/gm)).toEqual(["> begun", "> resumed", "> continued", "> woken"])

    yield* d.ok("rm", id)
    const fork = yield* d.tab("--resume", nativeSessionId!, "--fork-session")
    yield* Effect.all([fork.say("forked"), d.unload, fork.say("still forked")])
    expect((yield* d.model.asked("still forked")).userTexts.slice(-3)).toEqual(["woken", "forked", "still forked"])

    yield* Effect.andThen(d.unblocked, fork.enter(`/resume ${nativeSessionId}`))
    yield* eventually(d.thread, (thread) => thread.nativeSessionId === nativeSessionId)
    yield* Effect.andThen(d.unload, fork.say("the first again"))
    expect((yield* d.model.asked("the first again")).userTexts).not.toContain("forked")
  }),
)

it.live("two tabs that /resume has brought to one conversation take turns with it", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const first = yield* d.tab()
    yield* Effect.andThen(first.say("one"), d.unblocked)
    const { nativeSessionId } = yield* d.thread
    const second = yield* d.tab()
    const onlyOneAgent = eventually(d.agents, ({ length }) => length === 1)

    yield* second.type(`/resume ${nativeSessionId}`)
    yield* Effect.all([second.sees(`/resume ${nativeSessionId}`), second.type("\r"), second.sees("You said: one")])
    yield* onlyOneAgent
    yield* second.say("two")
    yield* first.say("three")

    expect((yield* d.model.asked("three")).userTexts.slice(-3)).toEqual(["one", "two", "three"])
    yield* onlyOneAgent
  }),
)

it.live("a wake is refused when the transcript was cut, and Ctrl+C then quits", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab()
    yield* Effect.andThen(tab.say("hello"), d.unload)
    const { cwd, nativeSessionId } = yield* d.thread
    truncateSync(Transcript.locate({ folder: join(d.sandbox.home, ".claude"), cwd, sessionId: nativeSessionId! })!, 100)

    yield* tab.type("lost\r")
    expect((yield* tab.sees("torpor: ")).replaceAll("\n", "")).toContain("has lost messages")
    yield* Effect.andThen(tab.type(Key.ctrlC), tab.sees(/^\$$/m))
    expect(yield* d.model.runs("lost")).toBe(0)
  }),
)

it.live("a tab whose thread was cleared elsewhere goes on with the conversation that it shows", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab()
    yield* Effect.all([tab.say("hello"), d.unload, d.ok("send", "--thread", "work", "/clear")])
    yield* tab.say("recall", '["hello"]')
    expect(yield* d.threads).toHaveLength(2)
  }),
)

it.live("on the main screen, a wake draws over the old conversation", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.open(["env", "CLAUDE_CODE_DISABLE_ALTERNATE_SCREEN=1", ...TORPOR_CLAUDE])
    yield* Effect.all([tab.ready, tab.say("hello"), d.unload, tab.say("again")])
    const screen = yield* tab.ready
    expect(screen.match(/You said: hello|Claude Code v|^\$ .*env/gm)).toEqual([
      expect.stringContaining("env"),
      "Claude Code v",
      "You said: hello",
    ])
  }),
)

it.live("behind a launcher that stays, the agent is found, unloaded and woken", () =>
  Effect.gen(function* () {
    const d = yield* desk()

    const launcher = join(d.sandbox.home, "launcher")
    writeFileSync(launcher, '#!/bin/sh\nclaude "$@"\nexit\n', { mode: 0o755 })
    d.writeConfig({
      executionConnections: { idleUnload: { mode: "enforce" } },
      agents: { "claude-code": { command: [launcher] } },
    })
    const tab = yield* d.tab()
    yield* Effect.all([tab.say("hello"), d.unload, tab.say("recall", '["hello"]'), d.unload])
    // Shell mode is no dialog, so the keys after the first go on.
    yield* Effect.andThen(tab.type("!echo $((6 * 7))\r"), tab.sees(/⎿\s+42/))
  }),
)

it.live("without the native module, it is the plain agent, and says why", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const copy = join(d.sandbox.home, "installed")
    cpSync(dirname(TORPOR), copy, { recursive: true })
    mkdirSync(join(copy, "node_modules"))
    symlinkSync(resolve("node_modules/@photostructure"), join(copy, "node_modules/@photostructure"))
    const tab = yield* d.open([process.execPath, join(copy, "torpor.js"), "claude"])
    yield* Effect.all([tab.ready, tab.say("hello"), tab.ready, tab.type(Key.ctrlD + Key.ctrlD)])
    expect(yield* tab.sees(/--resume[^]*^\$$/m)).toContain("@lydell/node-pty is not installed")
    expect(yield* d.threads).toEqual([])
  }),
)
