/** Claude Code's terminal UI in tmux, with and without Torpor. */
import { globSync, readFileSync } from "node:fs"
import { stripVTControlCharacters } from "node:util"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { expect } from "vitest"
import type { ThreadView } from "@torpor/core/model/View"
import * as Terminal from "../../cli/test/Terminal.ts"
import * as Tmux from "../../cli/test/tmux.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import * as Proc from "../src/testing/witness/Linux.ts"
import * as Client from "@torpor/core/client/Client"
import * as Transcript from "../src/agents/claude/Transcript.ts"

export const Key = {
  ctrlC: "\x03",
  ctrlD: "\x04",
  ctrlO: "\x0f",
  ctrlR: "\x12",
  ctrlS: "\x13",
  ctrlU: "\x15",
  ctrlZ: "\x1a",
  escape: "\x1b",
  shiftTab: "\x1b[Z",
  up: "\x1b[A",
  down: "\x1b[B",
  left: "\x1b[D",
}

/** Without the names that differ between any two runs. */
export const withoutNoise = (text: string): string =>
  text.replaceAll(/ id="\w{4}"/g, "").replaceAll(/torpor-\w{6}\b/g, "sandbox")

/** The rows that change by themselves: a turn's time, the dancing logo, and passing hints above and below the prompt. */
const RESTLESS = /· done|[▐▛█▝▜▗▟]|^ {11}|^ {2}[⏸⏵]|paste again/

/** A screen in colour, without those rows. Where tmux ends a colour depends on how the row was erased, so that is left out too. */
export const steady = (screen: string): string =>
  withoutNoise(screen)
    .split("\n")
    .map((row) => (RESTLESS.test(stripVTControlCharacters(row)) ? "" : row))
    .map((row) => ["0", "39", "49"].reduce((rest, code) => rest.replaceAll(`\x1b[${code}m`, ""), row).trimEnd())
    .join("\n")

const literally = (text: string) => text.replace(/[^\w ]/g, ".")

export const TORPOR_CLAUDE = [process.execPath, Terminal.TORPOR, "claude"]

/** By default nothing is unloaded until the test says so, and the tab is asleep two seconds after that. */
export const desk = Effect.fnUntraced(function* (options: Terminal.Options & { readonly idleTimeoutMs?: number } = {}) {
  const { idleTimeoutMs = 600_000 } = options
  const config = { executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs } } } as const
  const terminal = yield* Terminal.make({ config, ...options })
  const { sandbox, env, home } = terminal
  const tmux = Tmux.make(sandbox, env)
  const client = yield* Client.make({ home, env, command: [process.execPath, Terminal.TORPOR] })

  const agents = Effect.sync(() => Transcript.holders(`${sandbox.home}/.claude`))
  const threads = Effect.map(client.list({}), (list) => list.threads)
  /** The sandbox's only thread, with a fresh verdict. */
  const thread: Effect.Effect<ThreadView> = Effect.orDie(
    Effect.flatMap(
      eventually(threads, ({ length }) => length === 1),
      ([only]) => client.get({ thread: only!.id }),
    ),
  )

  const open = (command: ReadonlyArray<string>) => {
    const pane = tmux.open()
    const isAsleep = Effect.map(pane.foreground, (pid) => Proc.read(pid, "cmdline").includes("torpor-asleep"))
    const readers = Effect.flatMap(pane.foreground, (pid) =>
      Witness.where(({ parent, args }) => parent === pid && args[0] === "dd"),
    )
    /** Presses a key, and waits until the screen has changed. */
    const press = (key: string) =>
      Effect.flatMap(pane.inColour, (before) =>
        Effect.andThen(
          pane.type(key),
          eventually(pane.inColour, (now) => now !== before),
        ),
      )
    /** Moves through a dialog's list until that entry is selected. */
    const pick = Effect.fnUntraced(function* (entry: string, key = Key.down) {
      const selected = (screen: string) => screen.split("\n").findLast((row) => /^ +❯ /.test(row))
      yield* pane.sees(new RegExp(`^ +.*${literally(entry)}[^]*esc to`, "im"))
      for (let moves = 0; !selected(yield* pane.screen)?.includes(entry); moves++) {
        expect(moves, yield* pane.screen).toBeLessThan(20)
        yield* press(key)
      }
    })
    /** Types a line, and sends it once it shows. */
    const enter = (text: string) =>
      Effect.all([pane.type(text), pane.sees(new RegExp(`─\\n❯\\s${literally(text.slice(0, 40))}`)), pane.type("\r")])
    return Effect.as(pane.run(command), {
      ...pane,
      enter,
      press,
      isAsleep,
      ready: pane.sees(Tmux.EMPTY_PROMPT),
      /** Its shell has set its traps once `dd` runs. */
      asleep: eventually(readers, ({ length }) => length > 0),
      pick,
      /** Picks an entry with Enter, and waits for what follows. Some dialogs ignore keys for a moment after they open. */
      choose: (entry: string, next: string | RegExp, key = Key.down) =>
        Effect.all([pane.sees(entry), Effect.sleep(700), pick(entry, key), pane.type("\r")]).pipe(
          Effect.andThen(Effect.timeoutOption(pane.sees(next), 8000)),
          Effect.repeat({ until: Option.isSome, times: 4 }),
          Effect.andThen(pane.sees(next)),
        ),
      /** Reads a dialog, as a user would, and presses Escape. A tab takes keys that come sooner for the prompt's. */
      dismiss: (title: string) =>
        Effect.all([
          pane.sees(title),
          Effect.sleep(3500),
          pane.type(Key.escape),
          eventually(pane.screen, (screen) => !screen.includes(title)),
        ]),
      /** Sends a message, and waits for the reply. */
      say: (text: string, reply = `You said: ${text}`) => Effect.andThen(enter(text), pane.sees(reply)),
    })
  }
  const ready = (command: ReadonlyArray<string>) => Effect.tap(open(command), (tab) => tab.ready)

  return {
    ...terminal,
    client,
    agents,
    threads,
    thread,
    open,
    tab: (...args: ReadonlyArray<string>) => ready([...TORPOR_CLAUDE, ...args]),
    plain: (...args: ReadonlyArray<string>) => ready(["claude", ...args]),
    /** Waits until the thread is loaded, and nothing would keep it so. */
    unblocked: eventually(thread, ({ state, blockers }) => state === "idle" && blockers.length === 0),
    /** What Claude Code has logged of its MCP servers. */
    mcpLogs: () =>
      globSync(`${sandbox.home}/.cache/*/*/mcp-logs-*/*`)
        .map((file) => readFileSync(file, "utf8"))
        .join(),
    /** Sends to a thread that a tab has loaded. That is refused while Claude Code runs a command of its own, such as `git`. */
    takeOver: (name: string, text: string) =>
      Effect.map(
        eventually(terminal.run(["send", "--thread", name, text]), ({ code }) => code === 0),
        ({ stdout }) => stdout,
      ),
    /** Unloads the thread as soon as nothing blocks that, and checks its receipt. */
    unload: Effect.gen(function* () {
      const attempt = Effect.flatMap(thread, ({ id }) => Effect.result(client.unload({ thread: id })))
      const result = yield* eventually(attempt, ({ _tag }) => _tag === "Success")
      expect(result, JSON.stringify(result)).toMatchObject({ success: { complete: true, reason: "manual" } })
      expect(yield* agents).toEqual([])
    }),
    /** Waits until `why` names a blocker of that kind, and checks that an unload is refused. */
    blockedBy: Effect.fnUntraced(function* (kind: string, detail: string) {
      const { id } = yield* eventually(thread, ({ blockers }) =>
        blockers.some((blocker) => kind.split("|").includes(blocker.kind) && blocker.detail.includes(detail)),
      )
      expect((yield* Effect.flip(client.unload({ thread: id }))).reason._tag).toBe("Blocked")
    }),
  }
})

export type Desk = Effect.Success<ReturnType<typeof desk>>
export type Tab = Effect.Success<ReturnType<Desk["open"]>>
