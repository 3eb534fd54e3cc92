/** codex-acp: a wrapper around one Codex app-server, which holds all sessions. */
import { existsSync } from "node:fs"
import { basename, join } from "node:path"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Finding } from "@torpor/core/idle/Blocker"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Helpers from "../../codex/Helpers.ts"
import { home, identify } from "../../codex/Identity.ts"
import * as Mail from "../../codex/Mail.ts"
import * as Rollout from "../../codex/Rollout.ts"
import * as Scripts from "../../codex/Scripts.ts"
import { startupFiles } from "../../codex/Startup.ts"
import * as Lean from "../Lean.ts"
import type { Archive, Profile } from "../Profile.ts"
import { fields } from "../Wire.ts"
import * as Tail from "../../wire/Tail.ts"

const isMark = Schema.is(Rollout.Mark)

/** An archived session is whole. Codex itself refuses to resume it, and says how to get it back. */
const holds: Archive["check"] = ({ folder, file, mark }) => {
  const archived = join(folder, "archived_sessions", basename(file))
  return isMark(mark)
    ? Effect.asVoid(Rollout.check({ ...mark, path: existsSync(archived) ? archived : file }))
    : Effect.void
}

const archive: Archive = {
  folder: home,
  mark: Effect.fnUntraced(function* ({ folder, sessionId }) {
    const file = yield* Rollout.find(folder, sessionId)
    if (file === undefined) return undefined
    const mark = yield* Rollout.mark(file)
    return { file, mark, last: mark.turn ?? basename(file) }
  }),
  isBookkeeping: (row) => row.includes('"type":"thread_settings_applied"'),
  holds,
  check: holds,
}

/** Whether the last turn in a rollout has ended. One that cannot be read has not. */
const hasRested = (folder: string, threadId: string): Effect.Effect<boolean> =>
  Rollout.find(folder, threadId).pipe(
    Effect.flatMap((file) => Effect.try(() => (file === undefined ? "" : Tail.of(file).toString()))),
    Effect.map((tail) => [...tail.matchAll(/"type":"(task_started|task_complete|turn_aborted)"/g)].at(-1)?.[1]),
    Effect.match({ onSuccess: (last) => last !== undefined && last !== "task_started", onFailure: () => false }),
  )

/** For each tree, whether each of the sessions in it may be running a command. */
const sessions = new WeakMap<ProcessTree, Set<() => boolean>>()

const watch: Profile["watch"] = Effect.fnUntraced(function* ({ launch, greeting, turns, work, history }) {
  const { tree, env, session } = launch
  /** In version 1, a client that has not asked for subagents sees only the calls that give them work, and never its end. */
  const subagents = new Set<string>()
  let hadSubagents = false
  const since = yield* Clock.currentTimeMillis

  const mayRunCommand = () => subagents.size + work.openCalls().length + work.subagents().length > 0
  const all = sessions.get(tree) ?? new Set()
  sessions.set(tree, all.add(mayRunCommand))
  yield* Effect.addFinalizer(() => Effect.sync(() => all.delete(mayRunCommand)))
  const claim = Helpers.claim(tree, () => [...all].some((may) => may()))

  return {
    opened: claim,
    afterTurn: () => claim,
    update: ({ sessionUpdate, _meta, rawInput }) => {
      hadSubagents ||= sessionUpdate === "subagent_update"
      if (greeting().version === 2 || (_meta ?? rawInput) === undefined) return
      const { receiverThreadIds, agentThreadId, agentPath } = fields(rawInput)
      const named = [receiverThreadIds, agentPath !== "/root" && agentThreadId].flat()
      for (const id of named) if (Predicate.isString(id)) subagents.add(id)
      hadSubagents ||= subagents.size > 0

      // With a goal, Codex starts one turn after another.
      const status = fields(fields(fields(_meta).codex).threadStatus).type
      if (status === "active") turns.working(1)
      else if (status !== undefined) turns.resting({ state: "completed" })
    },
    probe: Effect.gen(function* () {
      for (const id of subagents) if (yield* hasRested(home(env, session.cwd), id)) subagents.delete(id)
      yield* claim
      const rollout = history.checkpoint().saved?.file
      return [
        // In version 1, the tool call of a background terminal stays open for as long as it runs.
        ...(greeting().version === 1 ? work.openCalls() : []),
        ...Array.from(subagents, (id): Finding => ({ kind: "subagent", detail: id })),
        ...(yield* Scripts.probe(tree, rollout === undefined ? [] : [rollout], since)),
        ...(hadSubagents && rollout !== undefined ? yield* Mail.probe(rollout, since) : []),
      ]
    }),
  }
})

const PACKAGE = "@agentclientprotocol/codex-acp"

export const profile: Profile = {
  knownAs: PACKAGE,
  signals: true,
  processes: { commandsLeaveGroup: true },
  identify,
  lean: Lean.cached(PACKAGE),
  startup: { package: PACKAGE, files: startupFiles },
  savesLogin: ({ methodId }) => methodId !== "gateway",
  archive,
  watch,
  // Once Codex has exited, the wrapper only waits for timers of its own, for 2 or 7 seconds.
  onlyLingers: ({ helpers }) => helpers.length === 0,
}
