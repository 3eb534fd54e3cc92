/** A tab that is unloaded and asleep between its steps does what its twin does, which never is. */
import { mkdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "../src/testing/LiveHost.ts"
import { type Desk, desk, Key, steady, type Tab, withoutNoise } from "./terminal-fixture.ts"

const DONE = /· done[^❯]*❯\s*\n─+\n.* on\b(?!.*interrupt)/

const play = Effect.fnUntraced(function* (between: (d: Desk, tab: Tab) => Effect.Effect<unknown>) {
  const d = yield* desk({ furnish: ["slow", "hooks", "rules"] })
  const extra = join(d.sandbox.home, "extra")
  mkdirSync(extra)
  const tab = yield* d.tab(
    "--permission-mode",
    "acceptEdits",
    "--append-system-prompt",
    "Be a twin.",
    "--allowedTools",
    "mcp__slow",
  )
  const settings = () => readFileSync(join(d.sandbox.home, ".claude/settings.json"), "utf8")
  const settingsAtFirst = settings()
  const screens: Array<string> = []
  const rest = Effect.gen(function* () {
    yield* tab.ready
    screens.push(withoutNoise(yield* tab.screen))
    yield* between(d, tab)
  })
  /** As one who types ahead: the whole line goes at once. */
  const say = (text: string, reply = `You said: ${text}`) =>
    Effect.all([tab.type(`${text}\r`), tab.sees(reply), tab.sees(DONE)])

  // The first start does not wait for MCP servers, as plain Claude Code does not.
  yield* eventually(
    Effect.sync(() => d.mcpLogs()),
    (logs) => logs.includes("Connection established"),
  )
  yield* Effect.andThen(say("hello"), rest)

  // The mode, the model and the effort change, with no turn before the next rest.
  for (const mode of ["plan mode on", "auto mode on", "manual mode on"])
    yield* Effect.andThen(tab.type(Key.shiftTab), tab.sees(mode))
  yield* tab.enter("/model")
  yield* tab.pick("Sonnet")
  yield* tab.type("s")
  yield* Effect.andThen(tab.choose("Yes, switch to", "for this session only"), tab.ready)
  yield* tab.enter("/effort")
  yield* Effect.all([tab.sees("to adjust"), tab.press(Key.left), tab.type("s")])
  yield* Effect.andThen(tab.sees("Set effort level to"), rest)

  yield* tab.type(`/add-dir ${extra}\r`)
  yield* tab.choose("Yes, add it", "Yes, for this session")
  yield* Effect.andThen(tab.choose("Yes, for this session", "as a working directory for this session"), rest)

  // Outside the added folder, or in manual mode for a write, Claude Code would ask.
  yield* say(`run: ls -d ${extra}`, `Done: ${extra}`)
  yield* tab.type("run: touch made\r")
  yield* Effect.all([tab.choose("1. Yes", "Done: (Bash completed"), tab.sees(DONE), rest])
  yield* Effect.andThen(say('mcp: slow echo {"text":"there"}', "echo: there"), rest)
  yield* Effect.andThen(say("recall", "Earlier you said"), rest)

  yield* tab.type("/clear\r")
  yield* eventually(tab.screen, (screen) => !screen.includes("Earlier you said"))
  yield* rest
  yield* say("afresh")

  const requests = (yield* d.model.requests).filter(({ side }) => !side)
  expect(settings()).toBe(settingsAtFirst)
  return {
    requests: requests.map(({ body, model, userTexts, toolResults }) => ({
      model,
      effort: JSON.parse(body).output_config?.effort,
      hasSystemPrompt: body.includes("Be a twin."),
      wasToldOfLoss: body.includes("no longer available"),
      userTexts: userTexts.map(withoutNoise),
      toolResults: toolResults.map(withoutNoise),
    })),
    footers: screens.map((screen) => /[⏸⏵].* on\b/.exec(screen)?.[0]),
    read: withoutNoise(yield* d.ok("read", (yield* d.thread).name)).replace(/^(·.*|> \/clear|)\n/gm, ""),
    generation: (yield* d.thread).generation,
  }
})

it.live(
  "a tab that sleeps between its steps does what its twin does",
  () =>
    Effect.gen(function* () {
      const sleep = Effect.fnUntraced(function* (d: Desk, tab: Tab) {
        const before = steady(yield* tab.inColour)
        yield* Effect.andThen(d.unload, tab.asleep)
        expect(steady(yield* tab.inColour)).toBe(before)
      })
      const [twin, sleeper] = yield* Effect.all([play(() => Effect.void), play(sleep)], { concurrency: 2 })
      expect(twin.requests.at(-1)).toMatchObject({ model: expect.stringContaining("sonnet"), hasSystemPrompt: true })
      expect(twin.read).toContain("> recall\nEarlier you said")
      expect([twin.generation, sleeper.generation]).toEqual([1, 8])
      expect({ ...sleeper, generation: 1 }).toEqual(twin)
    }),
  240_000,
)
