/** Compares what an agent or a client presents with a thread's record. It changes nothing. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Struct from "effect/Struct"
import type { AdapterError, Report, Session } from "../adapter/Adapter.ts"
import * as Folders from "../config/Folders.ts"
import { command } from "../model/Blocker.ts"
import { type Attempt, invalid, make, type Mismatch, type Reason, type TorporError } from "../model/TorporError.ts"
import { type Identity, settingNames, type Settings, settingsOf, type Thread } from "../model/Thread.ts"

export const sessionOf = (thread: Thread): Session => ({
  threadId: thread.id,
  cwd: thread.cwd,
  resume: thread.prompted ? thread.nativeSessionId : null,
  settings: settingsOf(thread),
  previousMode: thread.previousMode ?? undefined,
  checkpoint: thread.checkpoint,
  rules: thread.rules,
})

export const refuse = (thread: Thread, mismatch: Mismatch, detail: string, code?: number): TorporError =>
  make({ _tag: "Refused", thread: thread.name, mismatch, detail, ...(code !== undefined && { code }) })

export const refuseIfQuarantined = ({ name, quarantine }: Thread): Attempt<void> =>
  quarantine === null ? Effect.void : make({ _tag: "Quarantined", thread: name, detail: quarantine.detail })

/** An adapter's failure, as the user is to see it. */
export const explain = (thread: Thread, { kind, message, code }: AdapterError): TorporError => {
  if (kind === "invalid") {
    // What an agent rejects while it starts is a stored setting, which would fail every later message too.
    const fix = ` Change it with ${command("set", thread.name)} and its flag, such as --model or --permission-mode.`
    return invalid(`Thread "${thread.name}": ${message}.${thread.state === "loading" ? fix : ""}`)
  }
  if (kind !== "missing") return refuse(thread, kind, message, code)
  const fix = `Install it, or set agents.${thread.agent}.command in the config.`
  return invalid(`The agent "${thread.agent}" cannot start: ${message}. ${fix}`)
}

const was = (name: string, before: string | undefined, now: string | undefined): string =>
  `${name} was ${before === undefined ? "unset" : `"${before}"`} and is now ${now === undefined ? "unset" : `"${now}"`}`

export const checkIdentity = (thread: Thread, now: Identity): TorporError | undefined => {
  const { identity } = thread
  if (identity === null || (!thread.prompted && thread.state === "unloaded")) return undefined
  // A thread that was begun while logged out belongs to no account yet.
  const changes = Object.keys({ ...identity, ...now })
    .filter((key) => identity[key] !== now[key] && (key !== "account" || key in identity))
    .map((key) => was(key, identity[key], now[key]))
  return changes.length === 0 ? undefined : refuse(thread, "environment", changes.join(", and "))
}

export interface Rejection {
  readonly reason: Reason
  readonly offered: Settings
}

/** The change to the record if the report shows the same conversation, with the same settings. */
export const checkReport = (thread: Thread, report: Report): Result.Result<Partial<Thread>, Rejection> => {
  const reject = (mismatch: Mismatch, detail: string, offered: Settings = {}) =>
    Result.fail({ reason: refuse(thread, mismatch, detail).reason, offered })

  const { resume } = sessionOf(thread)
  if (resume !== null && resume !== report.nativeSessionId && !report.anew) {
    return reject("history", was("the native session", resume, report.nativeSessionId))
  }
  if (report.cwd !== undefined && !Folders.isSame(report.cwd, thread.cwd)) {
    return reject("cwd", was("the folder", thread.cwd, report.cwd))
  }

  // A model that was asked for by an alias comes back under its full id. A permission mode has no such excuse.
  const expected: Settings = { ...Struct.pick(thread.requested, ["permissionMode"]), ...thread.accepted }
  const { accepted } = report
  const changed = settingNames.filter(
    (name) => name in expected && name in accepted && expected[name] !== accepted[name],
  )
  if (changed.length > 0) {
    const detail = changed.map((name) => was(name, expected[name], accepted[name])).join(", and ")
    return reject("settings", detail, Struct.pick(accepted, changed))
  }

  const unreported = settingNames.filter((name) => !(name in accepted))
  return Result.succeed({
    nativeSessionId: report.nativeSessionId,
    prompted: thread.prompted && !report.anew,
    checkpoint: report.checkpoint ?? thread.checkpoint,
    requested: { ...thread.requested, ...Struct.pick(thread.accepted, unreported) },
    accepted,
    offered: {},
  })
}

/** Those of the given settings that are not in force already. */
export const changesOf = (
  { requested, accepted }: Pick<Thread, "requested" | "accepted">,
  settings: Settings,
): Settings =>
  Struct.pick(
    settings,
    settingNames.filter((name) => ![undefined, requested[name], accepted[name]].includes(settings[name])),
  )

const previousMode = (thread: Thread, { permissionMode }: Settings): Thread["previousMode"] => {
  const present = settingsOf(thread).permissionMode
  return permissionMode === undefined || permissionMode === present ? thread.previousMode : (present ?? null)
}

/** Records settings that the agent has now, as if they had been asked for. */
export const adopt = (thread: Thread, settings: Settings): Partial<Thread> => ({
  requested: { ...thread.requested, ...changesOf({ ...thread, requested: {} }, settings) },
  accepted: { ...thread.accepted, ...settings },
  previousMode: previousMode(thread, settings),
})

/** Records settings for the next wake. Another model may come with another default for thinking. */
export const request = (thread: Thread, settings: Settings): Partial<Thread> => ({
  requested: { ...thread.requested, ...settings },
  previousMode: previousMode(thread, settings),
  accepted: Struct.omit(
    thread.accepted,
    settingNames.filter((name) => name in settings || (name === "thinking" && "model" in settings)),
  ),
})
