/** One process of Claude Code's terminal UI: its terminal, its screen, and what it says of itself. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import { members } from "@torpor/core/process/Census"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Pty from "@torpor/core/process/Pty"
import { configFolder } from "../../agents/claude/Identity.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import * as Files from "../../files/Files.ts"
import * as Hooks from "./Hooks.ts"
import type { Target } from "./Keyboard.ts"
import * as Prompt from "./Prompt.ts"
import * as Screen from "./Screen.ts"
import * as Servers from "./Servers.ts"

/** A process's entry in Claude Code's list of live sessions. */
const Status = Schema.Struct({
  pid: Schema.Int,
  sessionId: Schema.String,
  cwd: Schema.String,
  /** `idle`, `busy`, `shell` for a shell in the background, or `waiting`. */
  status: Schema.optionalKey(Schema.String),
  waitingFor: Schema.optionalKey(Schema.String),
  parkedJobId: Schema.optionalKey(Schema.Unknown),
  bridgeSessionId: Schema.optionalKey(Schema.Unknown),
})
export type Status = typeof Status.Type
const readStatus = Files.reader(Status)

export interface Ui extends Target {
  readonly pty: Pty.Pty
  readonly screen: Screen.Screen
  /** In epoch milliseconds. */
  readonly startedAt: number
  readonly prompt: () => Prompt.Prompt | undefined
  readonly status: () => Status | undefined
  /** The events of its hooks since the last call. */
  readonly events: () => ReadonlyArray<Hooks.Event>
  readonly servers: Servers.Servers
  readonly resize: (size: Pty.Size) => void
  /** Waits until that holds of its screen, or it has exited. */
  readonly until: (holds: () => boolean) => Effect.Effect<void>
  /** If the command was a launcher, finds the agent proper among its descendants. */
  readonly findAgent: Effect.Effect<void>
}

export interface Options extends Hooks.Options, Pty.Options {
  /** The MCP servers that the agent had before its unload. */
  readonly awaitedServers: ReadonlyArray<string>
}

/** It asks the terminal what it is once it has drawn its screen, and waits for the answer. */
export const QUERY = "\x1b[c"

/** It reports its state only if this is echoed before that answer. Few terminals know it, so Torpor does that. */
const STATE_QUERY = "\x1b]7501;?"

/** A dialog can open just after the prompt is drawn. An agent that does not report its state gets this long for that. */
const SETTLE_MS = 2000
/** After this long, what it shows is taken as it is, even if it has asked the terminal nothing. */
const START_MS = 15_000

export const start: (options: Options) => Effect.Effect<Ui, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { cwd, tree, size, onOutput } = options
  const folder = configFolder(options.env, cwd)
  const startedAt = Date.now()
  const sessionIds = new Set<string>()
  const servers = Servers.make(options.env, cwd, () => [...sessionIds])
  const hooks = yield* Hooks.make(options)
  const change = Latch.makeUnsafe()
  const changed = change.await
  let drawnAt = Infinity

  let hasTools = false
  // On some systems, output can come before the spawn has returned.
  const earlyOutput: Array<Buffer> = []
  let receive = (bytes: Buffer): void => void earlyOutput.push(bytes)

  // With that variable, a message is on disk before the model sees it.
  const env = { ...hooks.env, CLAUDE_CODE_EAGER_FLUSH: "1" }
  const pty = yield* Pty.spawn({ ...options, env, onOutput: (bytes) => receive(bytes) })
  const type = (bytes: string) => pty.write(Buffer.from(bytes, "latin1"))
  // The emulator is loaded while the agent starts.
  const screen = Screen.make(size, () => Effect.runSync(change.release))
  receive = (bytes) => {
    if (bytes.includes(STATE_QUERY)) type(`${STATE_QUERY}\x07`)
    if (bytes.includes(QUERY)) drawnAt = Math.min(drawnAt, Date.now())
    onOutput(bytes)
    screen.write(bytes)
  }
  earlyOutput.forEach(receive)

  let { pid } = pty
  const status = () => {
    const found = readStatus(join(folder, "sessions", `${pid}.json`))
    if (found !== undefined) sessionIds.add(found.sessionId)
    return found
  }
  const prompt = () => Prompt.read(screen.view())

  return {
    pty,
    screen,
    startedAt,
    servers,
    type,
    changed,
    status,
    prompt,
    events: () => hooks.read(pid),
    hasTools: () => (hasTools ||= (status(), servers.areBack(options.awaitedServers))),
    focus: () => {
      const state = screen.state()
      const isOverdue = Date.now() - startedAt > START_MS
      const takesText = prompt() !== undefined || Prompt.isShellMode(screen.view())
      if (state === "blocked" || !takesText) return drawnAt < Infinity || isOverdue ? "dialog" : "starting"
      return state !== undefined || Date.now() - drawnAt > SETTLE_MS || isOverdue ? "prompt" : "starting"
    },
    resize: (size) => {
      screen.resize(size)
      pty.resize(size)
    },
    until: (holds) =>
      Effect.raceFirst(
        Effect.whileLoop({ while: () => !holds(), body: () => changed, step: () => {} }),
        Effect.asVoid(pty.exitCode),
      ),
    findAgent: Effect.suspend(() =>
      drawnAt < Infinity && status() === undefined ? agentIn(tree, folder) : Effect.undefined,
    ).pipe(Effect.flatMap((found) => (found === undefined ? Effect.void : tree.ownAgent((pid = found))))),
  } satisfies Ui
})

/** The oldest of the tree's processes that is in Claude Code's list. */
const agentIn = (tree: ProcessTree, folder: string): Effect.Effect<number | undefined> =>
  Effect.match(tree.census, {
    onFailure: () => undefined,
    onSuccess: (census) => {
      const listed = new Set(Transcript.holders(folder).map(({ pid }) => pid))
      return members(census)
        .toSorted((a, b) => a.start - b.start)
        .find(({ pid }) => listed.has(pid))?.pid
    },
  })
