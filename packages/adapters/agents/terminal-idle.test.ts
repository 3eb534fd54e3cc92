/** What keeps a tab loaded, although Claude Code calls most of it idle. */
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "../src/testing/LiveHost.ts"
import { type Desk, desk, Key, TORPOR_CLAUDE } from "./terminal-fixture.ts"

const amendSettings = ({ sandbox }: Desk, change: object) => {
  const file = join(sandbox.home, ".claude/settings.json")
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...change }))
}
const hook = (command: string, more = {}) => [{ hooks: [{ type: "command", command, ...more }] }]
const untilFile = (name: string) => `until [ -e ${name} ]; do sleep 0.2; done`
const create = ({ sandbox }: Desk, name: string) => writeFileSync(join(sandbox.cwd, name), "")

it.live("a draft, a dialog or another screen keeps it loaded, and is left as it is", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab()
    yield* tab.say("chunks: 900", "899")

    yield* tab.type(`a draft${Key.left}${Key.left}`)
    yield* d.blockedBy("draft", "not sent")
    yield* tab.type(Key.ctrlS)
    yield* d.blockedBy("draft", "stashed")
    yield* tab.type(Key.ctrlS)
    yield* tab.sees(/❯\sa draft/)
    yield* tab.type("\r")
    yield* tab.sees("You said: a draft")

    const screens = [
      ["/model\r", "dialog", "dialog open", Key.escape],
      [Key.ctrlO, "unknown", "usual prompt", Key.ctrlO],
      [Key.ctrlR, "dialog|unknown", "", Key.escape],
      ["!", "unknown", "usual prompt", "\x7f"],
      ["\x1b[5~", "not-resumable", "scrolled back", "\x1b[1;5F"],
      ["run: touch made\r", "dialog", "permission prompt", Key.escape],
    ] as const
    for (const [keys, kind, detail, back] of screens) {
      yield* Effect.andThen(d.unblocked, tab.type(keys))
      yield* Effect.andThen(d.blockedBy(kind, detail), tab.type(back))
    }
    yield* d.unload
    expect(existsSync(join(d.sandbox.cwd, "made"))).toBe(false)
    expect(yield* d.ok("read", "work")).toContain("cancelled")
  }),
)

it.live(
  "work keeps it loaded until it is over: a turn, a hook that is not waited for, a background shell and a subagent",
  () =>
    Effect.gen(function* () {
      const d = yield* desk()
      amendSettings(d, { hooks: { UserPromptSubmit: hook(untilFile("hook-over"), { async: true }) } })
      const tab = yield* d.tab("--allowedTools", "Bash")

      yield* tab.enter(`run: ${untilFile("turn-over")}`)
      yield* d.blockedBy("turn", "running")
      create(d, "turn-over")
      yield* eventually(d.thread, ({ state }) => state === "idle")
      yield* d.blockedBy("job", "sh")
      create(d, "hook-over")

      yield* Effect.andThen(d.unblocked, tab.say(`background: ${untilFile("shell-over")}`, "in background"))
      yield* d.blockedBy("background-task", "shell")
      create(d, "shell-over")
      yield* tab.sees("Noted.")
      yield* d.unload

      const task = { description: "waits", prompt: "wait: 600000", run_in_background: true }
      yield* Effect.andThen(
        tab.say(`tool: Agent ${JSON.stringify(task)}`, "Done:"),
        d.blockedBy("subagent", "background"),
      )
    }),
)

it.live("a timer keeps it loaded, also one that a resume has restored and no hook has listed", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const first = yield* d.tab()
    yield* first.say('tool: CronCreate {"cron":"0 0 1 1 *","prompt":"wake"}', "Scheduled")
    yield* d.blockedBy("timer", "0 0 1 1 *")

    yield* d.ok("unload", "work", "--force")
    yield* first.type("x\x7f")
    const { id } = yield* d.unblocked
    yield* eventually(Effect.flip(d.client.unload({ thread: id })), ({ message }) =>
      message.includes("has background work"),
    )
    yield* d.blockedBy("timer", "background work")
    expect(yield* first.ready).not.toContain("Exit and stop")

    const job = /job (\w+)/.exec(yield* first.screen)?.[1]
    yield* first.say(`tool: CronDelete {"id":"${job}"}`, "Cancelled")
    yield* d.unblocked

    yield* first.say('tool: CronCreate {"cron":"0 0 2 2 *","prompt":"wake","durable":true}', "2 2 *).")
    yield* d.blockedBy("timer", "0 0 2 2 *")
  }),
)

it.live("a rewind keeps it loaded until the next message, and then holds", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const tab = yield* d.tab()
    yield* Effect.all([tab.say("kept"), d.unblocked, tab.say("dropped"), d.unblocked, tab.enter("/rewind")])
    yield* tab.choose("dropped", "Restore conversation", Key.up)
    yield* tab.choose("Restore conversation", /─\n❯\sdropped/)
    yield* tab.type(Key.ctrlU)
    yield* d.blockedBy("not-resumable", "rewind")

    yield* Effect.andThen(tab.say("instead"), d.unload)
    yield* tab.say("recall", "Earlier you said")
    expect((yield* d.model.asked("recall")).userTexts).toEqual(["kept", "instead", "recall"])
  }),
)

it.live("permissions that a wake could widen keep it loaded", () =>
  Effect.gen(function* () {
    const d = yield* desk()
    const rule = { type: "addRules", rules: [{ toolName: "WebFetch" }], behavior: "deny", destination: "session" }
    const decision = { behavior: "allow", updatedPermissions: [rule] }
    const answer = JSON.stringify({ hookSpecificOutput: { hookEventName: "PermissionRequest", decision } })
    amendSettings(d, { hooks: { PermissionRequest: hook(`echo '${answer}'`) } })
    const tab = yield* d.tab("--allowedTools", "Bash(mkdir *)")

    yield* Effect.andThen(tab.say("run: touch made", "Done:"), d.blockedBy("not-resumable", "a hook answered"))

    yield* tab.enter("/permissions")
    yield* tab.choose("Bash(mkdir", "Yes, delete")
    yield* tab.choose("Yes, delete", "Add a new rule", Key.up)
    yield* Effect.andThen(tab.type(Key.escape), d.blockedBy("not-resumable", "/permissions"))
  }),
)

it.live.each([
  {
    when: "hooks are off",
    command: [...TORPOR_CLAUDE, "--settings", '{"disableAllHooks":true}'],
    kind: "unknown",
    detail: "hooks",
  },
  {
    when: "it saves no transcript",
    command: ["env", "CLAUDE_CODE_SKIP_PROMPT_HISTORY=1", ...TORPOR_CLAUDE],
    kind: "unsaved",
    detail: "transcript",
  },
  {
    when: "it is in a worktree, which its exit would remove",
    command: [...TORPOR_CLAUDE, "--worktree", "tree"],
    kind: "not-resumable",
    detail: "worktree",
  },
])("it stays loaded when $when", ({ command, kind, detail }) =>
  Effect.gen(function* () {
    const d = yield* desk({ furnish: ["repository"] })
    const tab = yield* d.open(command)
    yield* Effect.all([tab.ready, tab.say("hello"), d.blockedBy(kind, detail)])
  }),
)
