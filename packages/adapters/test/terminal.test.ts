import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import { TestClock } from "effect/testing"
import * as Arguments from "../src/agents/claude/Arguments.ts"
import * as Keyboard from "../src/dialects/terminal/Keyboard.ts"
import * as Keys from "../src/dialects/terminal/Keys.ts"
import * as Observed from "../src/dialects/terminal/Observed.ts"
import * as Probe from "../src/dialects/terminal/Probe.ts"
import * as Prompt from "../src/dialects/terminal/Prompt.ts"
import * as Relaunch from "../src/dialects/terminal/Relaunch.ts"
import * as Screen from "../src/dialects/terminal/Screen.ts"

describe("keys", () => {
  it.each([
    ["text", "gr\xc3\xbc\xc3\x9fe"],
    ["text", "\x1b[200~a\rb\x1b[A\x1b[201~"],
    ["enter", "\r"],
    ["enter", "\x1b[13u"],
    ["command", "\x03"],
    ["command", "\x1b[1;5D"],
    ["command", "\x1bOA"],
    ["command", "\x1bp"],
    ["command", "\x1b[<0;3;4M"],
    ["command", "\x1b[<64;3;4M"],
    ["noise", "\x1b[I"],
    ["noise", "\x1b[<35;3;4M"],
    ["answer", "\x1b[?62;4c"],
    ["answer", "\x1b[?1u"],
    ["answer", "\x1b[?2026;2$y"],
    ["answer", "\x1bP>|tmux 3.3\x1b\\"],
    ["answer", "\x1b]11;rgb:0/0/0\x07"],
  ])("one %s is %j, wherever it is cut", (kind, bytes) => {
    expect(Keys.split(bytes)).toEqual({ keys: [{ kind, bytes }], rest: "" })
    if (!bytes.startsWith("\x1b")) return
    for (let cut = 1; cut < bytes.length; cut++) {
      expect(Keys.split(bytes.slice(0, cut))).toEqual({ keys: [], rest: bytes.slice(0, cut) })
    }
  })

  it("a character waits for its last byte", () => {
    expect(Keys.split("a\xe4\xb8")).toEqual({ keys: [{ kind: "text", bytes: "a" }], rest: "\xe4\xb8" })
  })

  it("no byte is lost, whatever comes", () => {
    const alphabet = ["\x1b", "[", "]", "O", "P", "1", ";", "a", "\r", "\x07", "\\"]
    const inputs = [1, 2, 3, 4].reduce((all) => all.flatMap((start) => alphabet.map((next) => start + next)), [""])
    const joined = ({ keys, rest }: ReturnType<typeof Keys.split>) => keys.map(({ bytes }) => bytes).join("") + rest
    expect(inputs.filter((input) => joined(Keys.split(input)) !== input)).toEqual([])
  })

  it("Ctrl+Z is known in each of its spellings", () => {
    expect(["\x1a", "\x1b[122;5u", "\x1b[122;133u", "\x1b[27;5;122~"].every((_) => Keys.CTRL_Z.test(_))).toBe(true)
    expect(["z", "\x1b[122;3u"].some((_) => Keys.CTRL_Z.test(_))).toBe(false)
  })
})

describe("keys that wait", () => {
  const waking = Effect.fnUntraced(function* (...input: ReadonlyArray<string>) {
    const agent = {
      typed: [] as Array<string>,
      focus: "starting" as ReturnType<Keyboard.Target["focus"]>,
      hasTools: true,
    }
    const keyboard = yield* Keyboard.make(constVoid)
    input.forEach(keyboard.receive)
    const delivery = yield* Effect.forkChild(
      keyboard.deliver({
        type: (bytes) => agent.typed.push(bytes),
        focus: () => agent.focus,
        hasTools: () => agent.hasTools,
        changed: Effect.never,
      }),
    )
    yield* TestClock.adjust("1 minute")
    return { agent, keyboard, delivery }
  })

  it.effect("are typed one by one once the prompt is there, and the terminal's answers at once", () =>
    Effect.gen(function* () {
      const { agent, keyboard, delivery } = yield* waking("\x1b", "[Dab\x1b[I\r")
      keyboard.receive("\x1b[?62c")
      expect(agent.typed).toEqual(["\x1b[?62c"])
      agent.focus = "prompt"
      yield* Effect.andThen(TestClock.adjust("1 second"), Fiber.join(delivery))
      keyboard.receive("c\x1b[I")
      expect(agent.typed.slice(1)).toEqual(["\x1b[D", "ab", "\r", "c\x1b[I"])
    }),
  )

  it.effect("are not typed into a dialog, and neither are those of a user who has not paused since it opened", () =>
    Effect.gen(function* () {
      const { agent, keyboard } = yield* waking("1")
      agent.focus = "dialog"
      for (const key of "2345\r") yield* Effect.map(TestClock.adjust(500), () => keyboard.receive(key))
      yield* TestClock.adjust("2 seconds")
      keyboard.receive("n")
      expect(agent.typed).toEqual(["n"])
      agent.focus = "prompt"
      yield* TestClock.adjust("1 second")
      expect(agent.typed.join("")).toBe("n12345\r")
    }),
  )

  it.effect("keep their Enter back if a dialog opens after the text, or while MCP servers connect", () =>
    Effect.gen(function* () {
      const { agent } = yield* waking("helo\x7flo\r")
      Object.assign(agent, { focus: "prompt", hasTools: false })
      yield* TestClock.adjust("10 seconds")
      Object.assign(agent, { focus: "dialog", hasTools: true })
      yield* TestClock.adjust("10 seconds")
      expect(agent.typed).toEqual(["helo", "\x7f", "lo"])
      agent.focus = "prompt"
      yield* TestClock.adjust("1 second")
      expect(agent.typed.at(-1)).toBe("\r")
    }),
  )
})

const RULE = "─".repeat(60)
const FOOTER = "  ⏸ manual mode on · ? for shortcuts"

/** Draws the rows, and puts the cursor where `|` is. */
const viewOf = (...rows: ReadonlyArray<string>) => {
  const screen = Screen.make({ columns: 60, rows: 10 }, constVoid)
  screen.write(`${rows.join("\r\n").replace("|", "\x1b7")}\x1b8`)
  return Effect.map(screen.settled, screen.view)
}

describe("the screen", () => {
  it.effect.each([
    ["an empty prompt", [RULE, "❯\xa0|", RULE, FOOTER], { hasDraft: false, permissionMode: "default" }],
    ["a suggestion", [RULE, "❯ |\x1b[7mr\x1b[27;2mun the tests\x1b[22m", RULE, FOOTER], { hasDraft: false }],
    ["a named session", [`${RULE.slice(10)} name ──`, "❯ |", RULE, FOOTER], { hasDraft: false }],
    ["a draft", [RULE, "❯ hi|", RULE, FOOTER], { hasDraft: true }],
    ["a draft with the cursor at its start", [RULE, "❯ |hi", RULE, FOOTER], { hasDraft: true }],
    ["a draft of one letter", [RULE, "❯ |\x1b[7mh\x1b[27m", RULE, FOOTER], { hasDraft: true }],
    ["a draft of spaces", [RULE, "❯   |", RULE, FOOTER], { hasDraft: true }],
    ["a draft below an empty line", [RULE, "❯ |", "  more", RULE, FOOTER], { hasDraft: true }],
    ["notices", ["draft stashed  ● high · /effort", RULE, "❯ |", RULE], { hasStashedDraft: true, effort: "high" }],
    ["a status line", [RULE, "❯ |", RULE, "  auto mode on", "  ⏵⏵ don't ask on"], { permissionMode: "dontAsk" }],
    ["a mode of a later version", [RULE, "❯ |", RULE, "  ⏵⏵ turbo on"], { permissionMode: undefined }],
    ["a reply that looks like a footer", ["  ⏵⏵ auto mode on", RULE, "❯ |", RULE], { permissionMode: undefined }],
  ] as const)("with %s", ([, rows, expected]) =>
    Effect.map(viewOf(...rows), (view) => expect(Prompt.read(view)).toMatchObject(expected)),
  )

  it.effect.each([
    ["a dialog", [RULE, "  Proceed?", "  |❯ 1. Yes", "    2. No"]],
    ["shell mode", [RULE, "! |", RULE]],
    ["a search", [RULE, "❯ ", RULE, "  search prompts: |"]],
    ["an earlier message", ["❯ |", "", "● A reply"]],
  ] as const)("has no prompt in %s", ([, rows]) =>
    Effect.map(viewOf(...rows), (view) => expect(Prompt.read(view)).toBeUndefined()),
  )
})

describe("the probe", () => {
  const kindsWith = (status: object, more: Partial<Probe.Facts> = {}) =>
    Effect.map(viewOf(RULE, "❯ |", RULE, FOOTER), (view) =>
      Probe.findings({
        status: { pid: 1, sessionId: "s", cwd: "/", status: "idle", ...status },
        prompt: Prompt.read(view),
        seen: { ...Observed.initial({ settings: {}, givenFolders: [], trustedFolders: [] }), runsHooks: true },
        given: Arguments.parse([]),
        isInTurn: false,
        hasMoved: false,
        keyBindings: "",
        ...more,
      }).map(({ kind }) => kind),
    )

  it.effect.each([
    ["nothing", {}, {}, []],
    ["a subagent", { status: "busy" }, {}, ["subagent"]],
    ["a status of a later version", { status: "dreaming" }, {}, ["unknown"]],
    ["no entry in the list of sessions", {}, { status: undefined }, ["unknown"]],
    ["a conversation in the background", { parkedJobId: "j" }, {}, ["not-resumable"]],
    ["Remote Control", { bridgeSessionId: "b" }, {}, ["not-resumable"]],
    ["Ctrl+D bound to something else", {}, { keyBindings: '{"ctrl+d": "chat:submit"}' }, ["unknown"]],
  ] as const)("finds %s", ([, status, more, kinds]) =>
    Effect.map(kindsWith(status, more), (_) => expect(_).toEqual(kinds)),
  )
})

describe("the arguments of a wake", () => {
  const wake = (args: string, more: Partial<Relaunch.Wake> = {}) =>
    Relaunch.toArguments(Arguments.parse(args.split(" ").filter(Boolean)), {
      session: "--resume=ID",
      cwd: "/work",
      settings: { permissionMode: "default" },
      carried: Relaunch.nothing,
      isEffortConfigured: false,
      ...more,
    }).join(" ")

  it("leave out the prompt, and what picked the session", () => {
    expect(wake("prompt -c --fork-session --verbose -n name --prefill text --disallowedTools A B")).toBe(
      "--verbose --disallowedTools A B --permission-mode=default --resume=ID",
    )
  })

  it.each(["--dangerously-skip-permissions", "--permission-mode bypassPermissions"])(
    "keep a bypass in reach after %s, and do not turn it on again",
    (args) => expect(wake(args)).toBe("--allow-dangerously-skip-permissions --permission-mode=default --resume=ID"),
  )

  it("do not take over a bypass that another client gave the thread", () => {
    const carried = { ...Relaunch.nothing, settings: { permissionMode: "plan" } }
    expect(wake("", { carried, settings: { permissionMode: "bypassPermissions" } })).toContain("--permission-mode=plan")
  })

  it("ask again for a folder that the user is not known to trust", () => {
    const carried = { ...Relaunch.nothing, folders: ["/work/trusted"] }
    expect(wake("--add-dir trusted declined", { carried })).toContain(
      '--add-dir=/work/declined --settings={"permissions":{"additionalDirectories":["/work/trusted"]}}',
    )
    expect(wake("--settings own.json", { carried })).toContain("--settings own.json --add-dir=/work/trusted --perm")
  })

  it("give the effort unless it is still the default", () => {
    const settings = { thinking: "medium" }
    const carried = { ...Relaunch.nothing, defaultEffort: "medium" }
    expect(wake("", { settings, carried })).not.toContain("--effort")
    expect(wake("", { settings, carried, isEffortConfigured: true })).toContain("--effort=medium")
    expect(wake("", { settings: { thinking: "low" }, carried })).toContain("--effort=low")
  })

  it("of a thread that a user resumes hold its settings, but for a bypass and what a flag says", () => {
    const given = Arguments.parse(["--model", "opus"])
    expect(Relaunch.withSettings(given, { model: "sonnet", permissionMode: "plan" })).toEqual([
      "--permission-mode=plan",
    ])
    expect(Relaunch.withSettings(given, { permissionMode: "bypassPermissions" })).toEqual([])
  })
})
