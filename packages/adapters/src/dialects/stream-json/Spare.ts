/** A Claude Code that has started, connected its MCP servers, and waits at a gate to learn which session it resumes. */
import { rmdirSync, rmSync, writeFileSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError, type Launch, type Session, type Spare } from "@torpor/core/adapter/Adapter"
import * as Gate from "../../agents/claude/Gate.ts"
import { configFolder } from "../../agents/claude/Identity.ts"
import * as Startup from "../../agents/claude/Startup.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import * as Files from "../../files/Files.ts"
import * as Stamp from "../../files/Stamp.ts"
import { isAnchored } from "./Approvals.ts"
import * as Connection from "./Connection.ts"
import { type Listener, spawn } from "./Launch.ts"
import * as Settings from "./Settings.ts"

const isAtGate = Schema.is(
  Schema.Struct({
    subtype: Schema.Literal("hook_started"),
    hook_event: Schema.Literal("Setup"),
    session_id: Schema.String.check(Schema.isUUID()),
  }),
)

/** The gate's `--settings` moves the folder that such a rule starts at. */
const hasAnchoredRule = (session: Session): boolean => session.rules.some(({ id }) => isAnchored(id))

/** Takes a process off Claude Code's list of live sessions, which others show and send messages to. Gives the undo. */
const unlist = Effect.fnUntraced(function* (folder: string, pid: number) {
  const file = join(folder, "sessions", `${pid}.json`)
  const entry = yield* Effect.suspend(() =>
    Effect.fromOption(Option.filter(Files.readText(file), (text) => text.trimEnd().endsWith("}"))),
  ).pipe(Effect.retry({ schedule: Schedule.spaced(10), times: 500 }))
  yield* Effect.try(() => rmSync(file))
  return Files.ifPossible(() => writeFileSync(file, entry))
})

/**
 * Until its gate opens, a spare has a session id of its own, and marks some folders in that name. They go unless they hold
 * more than the mark: the output of background tasks stays in one, and the conversation refers to it.
 */
const sweeping = ({ env, session }: Omit<Launch, "emit">, project: string, throwaway: string) => {
  const folder = configFolder(env, session.cwd)
  const temporary = join(env.CLAUDE_CODE_TMPDIR ?? env.TMPDIR ?? "/tmp", `claude-${process.getuid?.()}`)
  const marks = [
    join(folder, "session-env", throwaway, "starter"),
    join(folder, "file-history", throwaway, "starter.json"),
    join(temporary, basename(project), throwaway, "started"),
  ]
  return Effect.forEach(marks, (mark) =>
    Effect.andThen(
      Files.remove(mark),
      Files.ifPossible(() => rmdirSync(dirname(mark))),
    ),
  )
}

export const make: (
  command: ReadonlyArray<string>,
  like: Omit<Launch, "emit">,
) => Effect.Effect<Spare | undefined, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (command, like) {
  const { env, tree } = like
  const { cwd } = like.session
  const { settings } = Settings.start(like.session)
  const folder = configFolder(env, cwd)
  const project = Transcript.projectOf(folder, cwd)
  /** Only a session that has history can be resumed. One that is kept elsewhere, as in a worktree, starts differently. */
  const transcriptOf = Effect.fnUntraced(function* ({ resume }: Session) {
    if (resume === null) return undefined
    const place = { folder, cwd, sessionId: resume }
    const file = Transcript.locate(place)
    const last = yield* Effect.orElseSucceed(Transcript.lastMessage(place), () => null)
    return last !== null && file !== undefined && dirname(file) === project ? file : undefined
  })

  const isCurrent = yield* Stamp.watch(Startup.stamp(command, env, cwd))
  const sample = yield* transcriptOf(like.session)
  if (isCurrent === undefined || sample === undefined || process.platform === "win32") return undefined
  const gate = yield* Gate.make(project, env.TMPDIR || "/tmp", tree)

  const atGate = Deferred.makeUnsafe<string>()
  let alive = true
  let listener: Listener = {
    onFrame: (frame) => {
      if (isAtGate(frame)) Deferred.doneUnsafe(atGate, Effect.succeed(frame.session_id))
    },
    onEnd: () => void (alive = false),
  }
  const agent = yield* spawn(command, like, gate.flags, {
    onFrame: (frame, line) => listener.onFrame(frame, line),
    onEnd: (detail) => listener.onEnd(detail),
  })

  /** Set once it waits at the gate. */
  let relist: Effect.Effect<void> | undefined
  const park = Effect.gen(function* () {
    const sweep = sweeping(like, project, yield* Deferred.await(atGate))
    yield* Effect.addFinalizer(() => sweep)
    const undo = yield* unlist(folder, agent.pid)
    yield* sweep
    relist = undo
  })
  yield* Effect.forkScoped(Effect.ignore(park, { log: "Debug" }))

  return {
    fits: Effect.fnUntraced(function* (session) {
      if (relist === undefined || !Equal.equals(Settings.start(session).settings, settings) || hasAnchoredRule(session))
        return false
      if ((yield* transcriptOf(session)) === undefined) return false
      return (yield* isCurrent) && alive && gate.holds()
    }),
    bind: Effect.fnUntraced(function* (launch) {
      const start: Connection.Spawn = Effect.fnUntraced(function* (_, next) {
        const transcript = yield* transcriptOf(launch.session)
        if (transcript === undefined || relist === undefined || !alive)
          return yield* new AdapterError({ kind: "agent", message: "the spare agent went as it was taken" })
        listener = next
        yield* relist
        return yield* Effect.as(gate.open(transcript), agent)
      })
      const connection = yield* Connection.make(launch, start)
      return { ...connection, open: (session) => Effect.ensuring(connection.open(session), gate.remove) }
    }),
    dismiss: gate.remove,
  }
})
