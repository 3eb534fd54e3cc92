/** Starts a tab's agent for its thread: the first time with the user's own arguments, and after that as the last one left off. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Rec from "effect/Record"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Adapter, AdapterError, Launch, Spare } from "@torpor/core/adapter/Adapter"
import type { Env, Settings, Thread } from "@torpor/core/model/Thread"
import type { Owner, SharedProgram } from "@torpor/core/process/Owner"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import { text } from "@torpor/core/wire/Fields"
import * as Reminder from "@torpor/core/thread/Reminder"
import * as Arguments from "../../agents/claude/Arguments.ts"
import * as Checkpoint from "../../agents/claude/Checkpoint.ts"
import * as History from "../../agents/claude/History.ts"
import { identify, settingsFiles } from "../../agents/claude/Identity.ts"
import * as Files from "../../files/Files.ts"
import * as Connection from "./Connection.ts"
import * as Observed from "./Observed.ts"
import * as Relaunch from "./Relaunch.ts"
import type { Shown, Terminal } from "./Terminal.ts"

export const AGENT = "claude-code"

/** What the user ran, and where. */
export interface Command {
  readonly program: string
  readonly args: ReadonlyArray<string>
  readonly cwd: string
  readonly env: Env
  /** A folder for Torpor's plugin. */
  readonly plugin: string
}

export interface Options extends Command {
  readonly terminal: Terminal
  /** Set after a sleep. */
  readonly carried: Relaunch.Carried | undefined
  readonly onMove: (sessionId: string) => void
}

/** An agent that was started before its thread was known. */
export interface Ahead {
  /** Waits until it has opened a session. */
  readonly sessionId: Effect.Effect<string>
  /** Binds a thread to it. */
  readonly adapter: Adapter
}

export interface Launcher {
  readonly adapter: Adapter
  /** The agent stays at least until the Scope closes. */
  readonly startAhead: (owner: Owner) => Effect.Effect<Ahead, AdapterError, Scope.Scope>
  /** Runs the wake of the thread with that record. */
  readonly whileLoading: <E, R>(
    record: Thread | undefined,
    wake: Effect.Effect<void, E, R>,
  ) => Effect.Effect<void, E, R>
  readonly carried: () => Relaunch.Carried
}

const readModel = Files.reader(Schema.Struct({ model: Schema.String }))

/** Withdraws what the model was told as its session started. A tab's prompts do not pass through the host, which would do that. */
const markAsTold = ({ reliance }: Thread, emit: Launch["emit"]) => {
  for (const subject of Object.keys(reliance.state)) emit({ _tag: "Relies", subject, ifLost: null })
  for (const path of Object.keys(reliance.files)) emit({ _tag: "SawFile", path })
}

export const make = (options: Options): Launcher => {
  const { program, args, env, plugin, terminal } = options
  const given = Arguments.parse(args)
  let { carried } = options
  let record: Thread | undefined
  let verified = Latch.makeUnsafe(true)

  const show = (args: ReadonlyArray<string>, cwd: string, tree: ProcessTree) => {
    const due = record && Reminder.due({ ...record, generation: record.generation + 1 }, [])
    const notice = text(due?.content[0]?.text)
    return terminal.show({
      command: [program, ...args],
      cwd,
      env,
      tree,
      plugin,
      notice,
      awaitedServers: carried?.servers ?? [],
    })
  }

  /** Only a name that stands for more than one model matters: the agent reports the one that it resolves to. */
  const firstSettings = (flags: Arguments.Arguments, cwd: string): Settings => {
    const configured = settingsFiles(env, cwd).map(readModel).findLast(Boolean)?.model
    const usual = [env.ANTHROPIC_MODEL ?? configured].find((name) => name?.startsWith("opusplan"))
    const asked = {
      model: Arguments.valueOf(flags, "--model") ?? usual,
      thinking: Arguments.valueOf(flags, "--effort"),
    }
    return Rec.filter(asked, (value): value is string => Boolean(value))
  }

  const connect = (launch: Launch, history: History.History, shown: Shown, args: ReadonlyArray<string>) => {
    const flags = Arguments.parse(args)
    const { cwd, settings } = launch.session
    let untold = record
    return Connection.make({
      launch,
      history,
      shown,
      given,
      verified,
      onMove: options.onMove,
      initial: Observed.initial({
        settings: carried === undefined ? firstSettings(flags, cwd) : settings,
        givenFolders: Relaunch.foldersIn(given, cwd),
        trustedFolders: carried?.folders ?? [],
      }),
      onTurn: () => {
        if (untold !== undefined) markAsTold(untold, launch.emit)
        untold = undefined
      },
      onClosed: (seen) => {
        carried = {
          sessionId: history.place().sessionId,
          settings: seen.settings,
          defaultEffort: Arguments.has(flags, "--effort") ? undefined : (seen.firstEffort ?? undefined),
          folders: seen.trustedFolders,
          servers: shown.ui.servers.connected(),
        }
      },
    })
  }

  const adapter: Adapter = {
    name: AGENT,
    proven: true,
    // The agent runs in the tab's environment, whichever terminal a command came from.
    identify: (_, cwd) => identify(env, cwd),
    checkHistory: (session, asked) => Checkpoint.check(session, asked && env),
    accept: Checkpoint.accept,
    launch: Effect.fnUntraced(function* (launch) {
      const { session, tree } = launch
      const { cwd, settings } = session
      const history = yield* History.open(launch)
      const isEffortConfigured = settingsFiles(env, cwd).some((file) => Files.textOf(file).includes('"effortLevel"'))
      const now = carried
        ? Relaunch.toArguments(given, { session: history.argument, cwd, settings, carried, isEffortConfigured })
        : [...Relaunch.withSettings(given, settings), ...args]
      return yield* connect(launch, history, yield* show(now, cwd, tree), now)
    }),
  }

  const startAhead = Effect.fnUntraced(function* (owner: Owner) {
    const shared: SharedProgram<Spare & Shown> = {
      lingerMs: () => 0,
      start: ({ tree }) =>
        Effect.map(show(args, options.cwd, tree), (shown) => ({
          ...shown,
          dismiss: shown.close,
          fits: () => Effect.succeed(true),
          bind: (launch: Launch) =>
            Effect.flatMap(History.open(launch), (history) => {
              // It has started, so the model can no longer be told anything.
              record = undefined
              return connect(launch, history, shown, args)
            }),
        })),
    }
    const member = { finding: { kind: "startup", detail: "the agent is starting" } } as const
    const {
      program: { ui },
    } = yield* Effect.acquireRelease(owner.enter(shared, member), ({ tell }) =>
      Effect.sync(() => tell({ _tag: "Leave", member })),
    )

    // Until the user has picked a session, it reports one that it will never use.
    const opened = Effect.map(ui.findAgent, () => (ui.focus() === "prompt" ? ui.status()?.sessionId : undefined))
    return {
      sessionId: Effect.orDie(Effect.retry(Effect.flatMap(opened, Effect.fromNullishOr), Schedule.spaced(100))),
      adapter: {
        ...adapter,
        // It is this very agent that holds the session.
        checkHistory: (session, asked) =>
          Effect.catchIf(
            Checkpoint.check(session, asked && env),
            ({ kind }) => kind === "held",
            () => Effect.void,
          ),
        shared: { program: shared, isGroup: true, mayBeSpare: Effect.succeed(false) },
      },
    } satisfies Ahead
  })

  return {
    adapter,
    startAhead,
    carried: () => carried ?? Relaunch.nothing,
    whileLoading: (thread, wake) =>
      Effect.suspend(() => {
        record = thread
        verified = Latch.makeUnsafe()
        return Effect.tap(wake, verified.open)
      }),
  }
}
