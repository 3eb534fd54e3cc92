/** codex-acp: a wrapper around one Codex app-server, which holds all sessions. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Helpers from "../../codex/Helpers.ts"
import { home, identify } from "../../codex/Identity.ts"
import * as Rollout from "../../codex/Rollout.ts"
import type { Archive, Marked, Profile } from "../Profile.ts"
import type { Work } from "../Work.ts"

const isMark = Schema.is(Rollout.Mark)

const holds = ({ file, mark }: Marked) =>
  isMark(mark) ? Effect.asVoid(Rollout.check({ ...mark, path: file })) : Effect.void

const archive: Archive = {
  folder: home,
  mark: Effect.fnUntraced(function* ({ folder, sessionId, file: known }) {
    const file = known ?? (yield* Effect.orElseSucceed(Rollout.find(folder, sessionId), () => undefined))
    return file === undefined ? undefined : { file, mark: yield* Rollout.mark(file) }
  }),
  holds,
  check: holds,
}

/** The sessions that share each tree. Any of them may be running a command. */
const sessions = new WeakMap<ProcessTree, Set<Work>>()

const watch: Profile["watch"] = Effect.fnUntraced(function* ({ launch: { tree }, greeting, work }) {
  const all = sessions.get(tree) ?? new Set()
  sessions.set(tree, all.add(work))
  yield* Effect.addFinalizer(() => Effect.sync(() => all.delete(work)))
  const claim = Helpers.claim(tree, () => [...all].some((_) => _.openCalls().length + _.subagents().length > 0))
  return {
    opened: claim,
    afterTurn: () => claim,
    // In version 1, the tool call of a background terminal stays open for as long as it runs.
    probe: Effect.map(claim, () => (greeting().version === 1 ? work.openCalls() : [])),
  }
})

export const profile: Profile = {
  knownAs: "@agentclientprotocol/codex-acp",
  signals: true,
  detachesJobs: true,
  identify,
  archive,
  watch,
  // Once Codex has exited, the wrapper only waits for timers of its own, for 2 or 7 seconds.
  onlyLingers: ({ helpers }) => helpers.length === 0,
}
