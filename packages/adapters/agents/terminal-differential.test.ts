/** While it is loaded, a tab is what plain Claude Code is. However it ends, the terminal is left usable. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { type Desk, desk, Key, steady, type Tab, TORPOR_CLAUDE, withoutNoise } from "./terminal-fixture.ts"

const MODES =
  "alternate #{alternate_on}, mouse #{mouse_any_flag}#{mouse_all_flag}#{mouse_sgr_flag}, cursor #{cursor_flag}"
const USABLE = "alternate 0, mouse 000, cursor 1"

/** Runs the command between two looks at the terminal's mode, in a shell that does not repair it. */
const watched = (command: ReadonlyArray<string>) => [
  "/bin/sh",
  "-c",
  'before=$(stty -g); "$@"; code=$?; [ "$(stty -g)" = "$before" ] && echo "exit $code, same mode" || echo "exit $code, other mode"',
  "sh",
  ...command,
]

const ending = (tab: Tab) =>
  Effect.gen(function* () {
    const screen = yield* tab.sees(/exit \d+, \w+ mode/)
    return `${/exit \d+, \w+ mode/.exec(screen)?.[0]}; ${yield* tab.show(MODES)}`
  })

/** Plays the user, and gives what they saw after each step. */
const tour = Effect.fnUntraced(function* (d: Desk, command: ReadonlyArray<string>) {
  const editor = join(d.sandbox.home, "editor")
  // Full-screen editors turn off the translation of newlines.
  const script = `mode=$(stty -g); stty raw -echo; printf '\\033[H\\033[2Jab\\ncd'; dd bs=1 count=1 >/dev/null 2>&1; stty "$mode"; printf edited > "$1"`
  writeFileSync(editor, `#!/bin/sh\n${script}\n`, { mode: 0o755 })
  const tab = yield* d.open(["env", `VISUAL=${editor}`, ...command])
  const seen: Record<string, unknown> = {}
  const step = Effect.fnUntraced(function* (name: string, act: Effect.Effect<unknown>, shows: string | RegExp) {
    yield* Effect.andThen(act, tab.sees(shows))
    const look = Effect.all([Effect.map(tab.inColour, steady), tab.show(`${MODES}, at #{cursor_x},#{cursor_y}`)])
    const twice = Effect.all([look, Effect.delay(look, 100)])
    seen[name] = (yield* eventually(twice, ([first, second]) => first.join() === second.join()))[0]
  })

  yield* tab.ready
  yield* step("a turn", tab.say("hello"), /· done[^]*\? for shortcuts/)
  yield* step("keys", tab.type(`grüße 世界${Key.left}${Key.left}🙂`), "grüße 🙂世界")
  yield* step("a click", tab.type("\x1b[<0;3;28M\x1b[<0;3;28m*"), "*grüße")
  yield* step("an editor", tab.type("\x07"), /^ab\n {2}cd/)
  yield* step("its text", tab.type("q"), /❯\sedited/)
  const lines = Array.from({ length: 3000 }, (_, index) => `pasted line ${index}`).join("\n")
  yield* step("a paste", tab.paste(lines), "+2999 lines")
  yield* step("sent", tab.type("\r"), /You said: edited[^]*· done[^]*\? for shortcuts/)
  yield* step("a long reply", tab.say("chunks: 900", "899"), /899\s+✻.* · done[^]*\? for shortcuts/)
  yield* step("the wheel", tab.type("\x1b[<64;10;10M"), "↓")
  yield* step("the end", tab.type("\x1b[1;5F"), /899\s+✻/)
  yield* step("a resize", tab.resize(120, 34), /^─{120}\n❯/m)

  yield* tab.type(Key.ctrlZ)
  expect(yield* tab.sees(/Stopped[^]*^\$$/m)).toContain("Claude Code is suspended")
  const [agent] = yield* d.agents
  seen["Ctrl+Z"] = [yield* tab.show(MODES), yield* Witness.state(agent!.pid)]
  yield* tab.resize(80, 24)
  yield* step("fg", tab.type("fg\r"), /^─{80}\n❯/m)
  yield* step("a turn after it", tab.say("again"), /said: again\s+✻.* · done[^]*\? for shortcuts/)

  yield* tab.type(Key.ctrlD + Key.ctrlD)
  yield* tab.sees(/--resume[^]*^\$$/m)
  yield* tab.type('echo "exit $?"\r')
  seen.exit = [/^exit \d+/m.exec(yield* tab.sees(/^exit \d+/m))?.[0], yield* tab.show(MODES)]
  seen.model = (yield* d.model.asked("again")).userTexts.map(withoutNoise)
  return seen
})

it.live("looks and acts like plain Claude Code", () =>
  Effect.gen(function* () {
    const play = (command: ReadonlyArray<string>) =>
      Effect.flatMap(desk({ furnish: ["quick", "hooks"] }), (d) => tour(d, command))
    const [plain, ours] = yield* Effect.all([play(["claude"]), play(TORPOR_CLAUDE)], { concurrency: 2 })
    expect(plain).toMatchObject({ "Ctrl+Z": [USABLE, "stopped"], exit: ["exit 0", USABLE] })
    expect(ours).toEqual(plain)
  }),
)

describe("the terminal is left usable", () => {
  const opened = Effect.gen(function* () {
    const d = yield* desk({ idleTimeoutMs: 600_000 })
    const tab = yield* d.open(watched(TORPOR_CLAUDE))
    yield* Effect.andThen(tab.ready, tab.say("hello"))
    const { hostPid } = yield* d.thread
    return { d, tab, host: hostPid! }
  })
  const asleep = (d: Desk) =>
    Effect.andThen(
      d.unload,
      eventually(Witness.sleepers(d.sandbox), ({ length }) => length === 2),
    )

  it.live("after an exit that follows a sleep", () =>
    Effect.gen(function* () {
      const { d, tab } = yield* opened
      yield* asleep(d)
      yield* tab.type(Key.ctrlC + Key.ctrlC)
      expect(yield* ending(tab)).toBe(`exit 0, same mode; ${USABLE}`)
      expect(yield* d.thread).toMatchObject({ state: "unloaded" })
    }),
  )

  it.live("after /exit, which leaves no turn in doubt", () =>
    Effect.gen(function* () {
      const { d, tab } = yield* opened
      yield* Effect.andThen(d.unblocked, tab.enter("/exit"))
      expect(yield* ending(tab)).toBe(`exit 0, same mode; ${USABLE}`)
      expect(yield* d.ok("read", "work")).not.toMatch(/^! /m)
    }),
  )

  it.live.each(["loaded", "asleep"])("after SIGTERM while it is %s", (state) =>
    Effect.gen(function* () {
      const { d, tab, host } = yield* opened
      if (state === "asleep") yield* asleep(d)
      process.kill(host, "SIGTERM")
      expect(yield* ending(tab)).toBe(`exit 143, same mode; ${USABLE}`)
      yield* eventually(Witness.sleepers(d.sandbox), ({ length }) => length === 0)
      expect(yield* d.agents).toEqual([])
    }),
  )

  it.live("after its agent is killed", () =>
    Effect.gen(function* () {
      const { d, tab } = yield* opened
      yield* Effect.forEach(yield* d.agents, ({ pid }) => Witness.kill(pid))
      expect(yield* ending(tab)).toBe(`exit 137, same mode; ${USABLE}`)
    }),
  )

  it.live("after Torpor is killed, but for the mode, which the user's shell repairs", () =>
    Effect.gen(function* () {
      const { d, tab, host } = yield* opened
      yield* Witness.kill(host)
      yield* eventually(tab.show(MODES), (modes) => modes === USABLE)
      expect(yield* eventually(d.agents, ({ length }) => length === 0)).toEqual([])
    }),
  )

  it.live("after a mistake in the arguments, with the agent's own words and code", () =>
    Effect.gen(function* () {
      const d = yield* desk()
      const tab = yield* d.open(watched([...TORPOR_CLAUDE, "--resume", crypto.randomUUID()]))
      expect(yield* ending(tab)).toBe(`exit 1, same mode; ${USABLE}`)
      expect(yield* tab.screen).toContain("No conversation found")
      expect(yield* d.threads).toEqual([])
    }),
  )
})

it.live("closing the terminal ends the agent, and closes its thread", () =>
  Effect.gen(function* () {
    const d = yield* desk({ furnish: ["quick"] })
    const tab = yield* d.tab()
    yield* Effect.andThen(tab.say("hello"), tab.close)
    yield* eventually(Witness.pids(d.sandbox), ({ length }) => length === 0)
    const { id } = yield* d.thread
    expect(yield* d.client.receipts({ thread: id })).toMatchObject([{ complete: true }])
  }),
)
