/**
 * The way in from the user's terminal. Keys go straight to the agent, except while it leaves, is gone or starts: they then
 * wait, and are typed in order once its prompt can take them.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Keys from "./Keys.ts"

/** An agent that is to get the keys that waited. */
export interface Target {
  readonly type: (bytes: string) => void
  readonly focus: () => "starting" | "dialog" | "prompt"
  /** Whether a message that is sent now would find all of its tools. */
  readonly hasTools: () => boolean
  /** Waits for its screen to change. */
  readonly changed: Effect.Effect<void>
}

export interface Keyboard {
  readonly receive: (bytes: string) => void
  /** Sends keys straight to that agent. */
  readonly connect: (target: Target) => void
  /** Makes keys wait. The terminal's answers still go to the agent that was connected. */
  readonly hold: () => void
  /** Types the keys that wait, and then connects. It may take as long as the user needs for a dialog. */
  readonly deliver: (target: Target) => Effect.Effect<void>
  readonly waiting: () => string
  readonly silentForMs: () => number
  /** Waits for the next input. */
  readonly next: Effect.Effect<void>
}

/** An Escape that nothing has followed for this long is a key of its own. */
const ESCAPE_MS = 50
/** Keys that follow each other more closely than this were typed before the user saw a dialog. */
const REACTION_MS = 1000
/** Each key gets this long to show on the screen. Keys that arrive together would be read as one. */
const ECHO_MS = 100
const POLL_MS = 50

export const make: (onKey: () => void) => Effect.Effect<Keyboard> = Effect.fnUntraced(function* (onKey: () => void) {
  const clock = yield* Clock.Clock
  const now = () => Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)
  const queue: Array<Keys.Key> = []
  const input = Latch.makeUnsafe()
  const next = input.await
  let unfinished = ""
  let agent: Target | undefined
  let isDirect = false
  let lastKeyAt = -Infinity

  const receive = (bytes: string) => {
    if (unfinished === "\x1b" && now() - lastKeyAt > ESCAPE_MS && !/^[[O]/.test(bytes)) {
      queue.push({ kind: "command", bytes: unfinished })
      unfinished = ""
    }
    if (isDirect) agent?.type(bytes)
    const { keys, rest } = Keys.split(unfinished + bytes)
    const pressed = keys.filter(({ kind }) => kind !== "answer" && kind !== "noise")
    if (!isDirect) {
      for (const key of keys) if (key.kind === "answer") agent?.type(key.bytes)
      for (const key of pressed) queue.push(key)
      unfinished = rest
    }
    if (pressed.length === 0 && rest === "") return
    lastKeyAt = now()
    onKey()
    Effect.runSync(input.release)
  }

  const waiting = () => queue.map(({ bytes }) => bytes).join("") + unfinished

  const connect = (target: Target) => {
    agent = target
    isDirect = true
    if (waiting() !== "") target.type(waiting())
    queue.length = 0
    unfinished = ""
  }

  const deliver = Effect.fnUntraced(function* (target: Target) {
    agent = target
    const anyChange = Effect.timeoutOption(Effect.raceFirst(target.changed, next), POLL_MS)

    /** The keys that wait were not meant for the dialog. Once the user has paused, new ones are. */
    const untilPrompt = Effect.gen(function* () {
      let dialogSince = Infinity
      while (target.focus() !== "prompt") {
        if (target.focus() === "dialog") dialogSince = Math.min(dialogSince, now())
        isDirect ||= now() - Math.max(dialogSince, lastKeyAt) >= REACTION_MS
        yield* anyChange
      }
      isDirect = false
    })

    let isAllText = true
    while (true) {
      // A key other than text may have opened a dialog on purpose. With no key left, the user need not pause for that one.
      if (!isAllText && waiting() === "" && target.focus() === "dialog") return connect(target)
      yield* untilPrompt
      const [key] = queue
      const awaitsRest = key === undefined && unfinished !== "" && now() - lastKeyAt < ECHO_MS
      if (awaitsRest || ((key === undefined || key.kind === "enter") && !target.hasTools())) {
        yield* anyChange
        continue
      }
      if (key === undefined) return connect(target)
      queue.shift()
      target.type(key.bytes)
      isAllText &&= key.kind === "text"
      yield* Effect.timeoutOption(target.changed, ECHO_MS)
    }
  })

  return {
    receive,
    connect,
    deliver,
    next,
    hold: () => void (isDirect = false),
    waiting,
    silentForMs: () => now() - lastKeyAt,
  } satisfies Keyboard
})
