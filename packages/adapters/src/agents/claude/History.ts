/** Keeps a thread's checkpoint in step with the session that Claude Code holds. */
import { randomUUID } from "node:crypto"
import { renameSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { AdapterError, Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Place } from "../HistoryFiles.ts"
import { configFolder } from "./Identity.ts"
import * as Resumption from "./Resumption.ts"
import * as Transcript from "./Transcript.ts"
import * as Files from "../../files/Files.ts"
import * as Checkpoint from "./Checkpoint.ts"

const sentOutside = (count: number) =>
  `${count} message(s) were sent to this session outside Torpor. The agent remembers them.`

/** Frames are handled synchronously, to keep their order. A mark that cannot be moved stays, and the close judges it. */
const attempt = (move: Effect.Effect<void, AdapterError>): void => void Effect.runSyncExit(move)

export interface History {
  /** The argument that starts or resumes the session. */
  readonly argument: string
  readonly resumes: boolean
  /** What a reader of the thread should know of the time that it was unloaded. */
  readonly notes: ReadonlyArray<string>
  readonly checkpoint: () => Checkpoint.Checkpoint
  readonly place: () => Place
  /** Follows `/clear`, which moves the agent to a new session. */
  readonly moveTo: (sessionId: string) => void
  /** Claude Code has said that it failed to write to the transcript. */
  readonly writesLost: () => void
  /** The summary is now all that the model sees, so what came before it may go. */
  readonly compacted: () => void
  /** Marks the first prompt of a session without waiting for the end of its turn, which may be hours away. */
  readonly answered: (prompt: string) => void
  /** Marks the last message on disk. `reply` is the uuid of a reply that must be found there from now on. */
  readonly advance: (reply: string | undefined, mode: string | undefined) => void
  readonly turnEndedWith: (model: string | undefined) => void
  /** Between turns: whether another program has added a turn, which this agent does not know of. */
  readonly isBehind: Effect.Effect<boolean>
  /** A blocker if part of the conversation is only in the agent's memory. */
  readonly unsaved: Effect.Effect<ReadonlyArray<Finding>>
  /** Once the agent has exited: confirms that the transcript is whole and holds the last reply. */
  readonly confirm: Effect.Effect<string, AdapterError>
}

/** `newId` is the session's id if the thread has none to resume. Should that session have messages all the same, it is resumed. */
export const open: (launch: Launch, newId?: string) => Effect.Effect<History, AdapterError> = Effect.fnUntraced(
  function* ({ session, env, emit }, newId) {
    const knownId = session.resume ?? newId
    const known = yield* Checkpoint.read(session)
    const folder = configFolder(env, session.cwd)
    let place: Place = { folder, cwd: session.cwd, sessionId: knownId ?? randomUUID() }
    const notes: Array<string> = []

    const mark = knownId === undefined ? null : yield* Transcript.lastMessage(place)
    if (mark !== null && !known?.mark) yield* Transcript.verify(place, mark)
    const added = mark !== null && known?.mark ? yield* Transcript.countOutside(place, known.mark) : 0
    if (added > 0) notes.push(sentOutside(added))
    // The first turn ended before any message was saved. A file without one can be neither resumed nor started, so
    // it is put aside: it may still hold the text of that message.
    const neverSaved = session.resume !== null && mark === null && known?.mark === null
    const resumes = mark !== null || (session.resume !== null && !neverSaved)
    const stub = resumes || knownId === undefined ? undefined : Transcript.locate(place)
    const aside = `${stub}.${randomUUID().slice(0, 8)}.unsaved`
    if (stub !== undefined) yield* Files.ifPossible(() => renameSync(stub, aside))
    if (neverSaved) {
      const kept = stub === undefined ? "" : ` What it had written is in ${aside}.`
      notes.push(`Claude Code had saved no message of this session, so it starts empty.${kept}`)
    }

    let checkpoint: Checkpoint.Checkpoint = {
      version: 1,
      folder,
      mark,
      ...Resumption.nothing,
      ...Checkpoint.atLastTurn(session),
    }
    let compacted = false
    const record = (change: Partial<Checkpoint.Checkpoint>, sessionId = place.sessionId) => {
      const next = { ...checkpoint, ...change }
      if (sessionId === place.sessionId && Equal.equals(next, checkpoint)) return
      checkpoint = next
      place = { ...place, sessionId }
      emit({ _tag: "Changed", nativeSessionId: sessionId, checkpoint })
    }
    const holds = Effect.suspend(() =>
      checkpoint.mark === null || compacted
        ? Transcript.hasNoGap(place, null)
        : Transcript.holds(place, checkpoint.mark),
    )
    const countOutside = Effect.suspend(() =>
      checkpoint.mark === null ? Effect.succeed(0) : Transcript.countOutside(place, checkpoint.mark),
    )
    // The mark moves only while the old one holds. Otherwise a transcript that was cut under a live agent would pass.
    const advance = Effect.gen(function* () {
      yield* holds
      if (checkpoint.mark !== null && !compacted) yield* Transcript.hasNoFork(place, checkpoint.mark)
      record({ mark: (yield* Transcript.lastMessage(place)) ?? checkpoint.mark })
      compacted = false
    })

    return {
      argument: `${resumes ? "--resume" : "--session-id"}=${place.sessionId}`,
      resumes,
      notes,
      checkpoint: () => checkpoint,
      place: () => place,
      moveTo: (sessionId) => {
        if (sessionId !== place.sessionId) record({ mark: null, ...Resumption.nothing }, sessionId)
      },
      writesLost: () => record({ writesLost: true }),
      compacted: () => {
        compacted = true
        record(Resumption.nothing)
      },
      answered: (uuid) => {
        const mark = { uuid, offset: 0 }
        if (checkpoint.mark !== null) return
        attempt(Effect.map(Effect.andThen(Transcript.find(place, mark), holds), () => record({ mark })))
      },
      advance: (reply, mode) => {
        if (reply !== undefined) record({ reply, ...(mode && { mode }) })
        attempt(advance)
      },
      turnEndedWith: (model) => record(model === undefined ? {} : { model }),
      isBehind: Effect.match(countOutside, { onSuccess: (count) => count > 0, onFailure: () => false }),
      unsaved: Effect.andThen(holds, () => Resumption.checkSaved(place, checkpoint)).pipe(
        Effect.match({ onSuccess: () => [], onFailure: ({ message }) => [{ kind: "unsaved", detail: message }] }),
      ),
      confirm: Effect.gen(function* () {
        yield* Resumption.checkSaved(place, checkpoint)
        const added = yield* countOutside
        yield* advance
        if (added > 0) emit({ _tag: "Note", text: sentOutside(added) })
        if (checkpoint.mark === null) return "the session has no history yet"
        yield* Transcript.verify(place, checkpoint.mark)
        return "the last message is in the transcript"
      }),
    }
  },
)
