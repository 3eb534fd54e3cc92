import { randomUUID } from "node:crypto"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Folders from "../config/Folders.ts"
import type { Params, Result } from "../protocol/Protocol.ts"
import * as Reminder from "../thread/Reminder.ts"
import { type Thread, ThreadId } from "../model/Thread.ts"
import { invalid, type TorporError } from "../model/TorporError.ts"
import type { Services } from "../thread/Services.ts"
import { sendsWith } from "./Family.ts"
import { realFolder } from "./Folder.ts"

/** A shorter prefix of an id is too likely to be somebody's idea of a new name. */
const SURE_PREFIX = 6

export const newThread = (fields: Pick<Thread, "name" | "agent" | "cwd" | "createdAt"> & Partial<Thread>): Thread => ({
  id: ThreadId.make(randomUUID()),
  firstAgent: null,
  ofFolder: false,
  editorId: null,
  state: "unloaded",
  generation: 0,
  owner: null,
  nativeSessionId: null,
  prompted: false,
  checkpoint: null,
  requested: {},
  accepted: {},
  offered: {},
  previousMode: null,
  identity: null,
  rules: [],
  reliance: Reminder.nothing,
  pinned: false,
  lineage: null,
  leftovers: [],
  quarantine: null,
  activeAt: fields.createdAt,
  ...fields,
})

const folderName = (cwd: string): string =>
  basename(cwd)
    .replace(/\p{Cc}/gu, "")
    .replace(/^[\s-]+/, "")
    .slice(0, 100) || "root"

/** Finds or creates a thread. */
export const start: (
  services: Services,
  fs: FileSystem,
  params: Params<"start">,
) => Effect.Effect<Result<"start">, TorporError> = Effect.fnUntraced(function* (services, fs, params) {
  const { store, adapters, clock } = services
  const { name, settings = {}, another = false, nativeSessionId = null } = params
  const agent = params.agent ?? params.defaults?.agent
  const wanted = params.cwd ?? params.defaults?.cwd
  const folder =
    wanted === undefined ? invalid("A new thread needs a folder: give `cwd`.") : realFolder(services, fs, wanted)

  const named = Effect.fnUntraced(function* (name: string) {
    const [thread, other] = yield* store.find(name)
    if (thread === undefined) return undefined
    if (thread.name !== name && thread.id.startsWith(name) && (other !== undefined || name.length < SURE_PREFIX)) {
      return yield* invalid(`"${name}" begins the id ${thread.id}. Give more of that id, or pick another name.`)
    }
    const fix = "Name another thread for that."
    if (params.agent !== undefined && params.agent !== sendsWith(thread)) {
      return yield* invalid(`Thread "${thread.name}" runs ${sendsWith(thread)}, not ${params.agent}. ${fix}`)
    }
    if (params.cwd !== undefined && !Folders.isSame(yield* folder, thread.cwd)) {
      return yield* invalid(`Thread "${thread.name}" works in ${thread.cwd}, not ${params.cwd}. ${fix}`)
    }
    return thread
  })
  const ofFolder = Effect.map(Effect.flatMap(folder, store.ofFolder), (threads) =>
    threads.find((thread) => params.agent === undefined || sendsWith(thread) === params.agent),
  )

  // Another host may create it meanwhile, or a folder's name may be taken: then look again.
  for (let attempt = 1; ; attempt++) {
    const existing = yield* name !== undefined ? named(name) : another ? Effect.undefined : ofFolder
    if (existing !== undefined) return { id: existing.id, name: existing.name, created: false }
    const [holder] = nativeSessionId === null ? [] : yield* store.find(nativeSessionId)
    if (holder?.nativeSessionId === nativeSessionId) {
      return yield* invalid(`The native session ${nativeSessionId} is that of thread "${holder.name}" already.`)
    }
    if (agent === undefined) return yield* invalid("A new thread needs an agent: give `agent`.")
    yield* adapters.get(agent)
    const cwd = yield* folder
    const thread = newThread({
      name: name ?? `${folderName(cwd)}${attempt === 1 ? "" : `-${attempt < 10 ? attempt : randomUUID().slice(0, 6)}`}`,
      ofFolder: name === undefined && !another,
      nativeSessionId,
      prompted: nativeSessionId !== null,
      agent,
      cwd,
      requested: settings,
      createdAt: clock.now(),
    })
    if (yield* store.create(thread)) return { id: thread.id, name: thread.name, created: true }
  }
})
