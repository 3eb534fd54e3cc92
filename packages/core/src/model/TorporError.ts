import type * as Effect from "effect/Effect"
import { groupBy } from "effect/Array"
import * as Schema from "effect/Schema"
import { Blocker, command, remedy } from "./Blocker.ts"

const thread = Schema.String
const detail = Schema.String
const flag = Schema.optionalKey(Schema.Boolean)

/** The part of a conversation that could not be verified. */
export const Mismatch = Schema.Literals(["history", "behind", "settings", "environment", "cwd", "held", "agent"])
export type Mismatch = typeof Mismatch.Type

export const Reason = Schema.TaggedUnion({
  /** Bad input or configuration, or an agent that is not installed. */
  Invalid: { detail },
  NoSuchThread: { thread },
  /** `code` is the agent's own, if it answered with an error. */
  Refused: { thread, mismatch: Mismatch, detail, code: Schema.optionalKey(Schema.Number) },
  Quarantined: { thread, detail },
  Blocked: { thread, blockers: Schema.Array(Blocker) },
  TurnFailed: { thread, detail },
  /** The message is stored and has not run. */
  StillQueued: { thread, detail },
  Cancelled: { thread },
  /** Another live host owns the thread. Commands go to its socket, if it has one. */
  Elsewhere: { thread, hostPid: Schema.Int, socket: Schema.NullOr(Schema.String) },
  StoreFailed: { detail },
  /**
   * With `gone`, the host has left or is leaving, and another may do. With `taken`, a daemon did not start because
   * another runs. With neither, trying again does not help.
   */
  Unavailable: { detail, gone: flag, taken: flag },
})
export type Reason = typeof Reason.Type

const wayOut = (mismatch: Mismatch, name: string): string => {
  switch (mismatch) {
    case "history":
      return `Restore the agent's history, go on with what is left of it with ${command("recover", name, "--accept")}, or start anew with ${command("recover", name, "--fresh")}.`
    case "behind":
      return `Send it again when that is over. ${command("why", name)} shows how to end it.`
    case "settings":
    case "environment":
      return `Put it back, or adopt the change with ${command("recover", name, "--accept")}.`
    case "cwd":
      return `Restore the folder, or remove the thread with ${command("rm", name)}.`
    case "held":
      return "End that process, then try again."
    case "agent":
      return "Try again; if it keeps failing, run `torpor doctor`."
  }
}

const describe: (reason: Reason) => string = Reason.match({
  Invalid: (_) => _.detail,
  NoSuchThread: (_) => `There is no thread "${_.thread}". \`torpor ps\` lists them.`,
  Refused: (_) =>
    `Thread "${_.thread}" was not ${_.mismatch === "agent" ? "loaded" : "resumed"}: ${_.detail}. ${wayOut(_.mismatch, _.thread)}`,
  Quarantined: (_) =>
    `Thread "${_.thread}" is quarantined: ${_.detail}. Run ${command("recover", _.thread)}; ` +
    "--force ends a surviving agent, which may take its background shells with it, --accept goes on with a shorter history, and --fresh gives up a damaged history.",
  Blocked: (_) => {
    const byRemedy = groupBy(_.blockers, ({ kind, thread = _.thread }) => remedy(kind, thread))
    const parts = Object.entries(byRemedy).map(
      ([remedy, blockers]) => `${blockers.map(({ kind, detail }) => `${kind} (${detail})`).join(", ")}: ${remedy}`,
    )
    return `Thread "${_.thread}" is blocked: ${parts.join("; ")}.`
  },
  TurnFailed: (_) => `The turn in thread "${_.thread}" failed: ${_.detail}`,
  StillQueued: (_) =>
    `The message stays queued in thread "${_.thread}": ${_.detail}. It runs after ${command("recover", _.thread)}.`,
  Cancelled: (_) => `The turn in thread "${_.thread}" was cancelled.`,
  Elsewhere: (_) =>
    `Thread "${_.thread}" belongs to the host with pid ${_.hostPid}. It lets go when the thread is unloaded, as by ${command("unload", _.thread)}. A client, such as the \`torpor\` command, goes to that host by itself.`,
  StoreFailed: (_) => `The store failed: ${_.detail}`,
  Unavailable: (_) => _.detail,
})

/** Every failure of a host or a client. The message says what happened, to which thread, and what to do next. */
export class TorporError extends Schema.TaggedError<TorporError>()("TorporError", { reason: Reason }) {
  override get message(): string {
    return describe(this.reason)
  }
}

export const make = (reason: Reason): TorporError => new TorporError({ reason })

export const storeFailed = (detail: string): TorporError => make({ _tag: "StoreFailed", detail })

export const invalid = (detail: string): TorporError => make({ _tag: "Invalid", detail })

export const unavailable = (detail: string): TorporError => make({ _tag: "Unavailable", detail })

export const gone = (detail: string): TorporError => make({ _tag: "Unavailable", detail, gone: true })

export const isGone = ({ reason }: TorporError): boolean => reason._tag === "Unavailable" && reason.gone === true

export const stopping = (): TorporError => gone("The host is stopping.")

/** An operation that can only fail in words for a user. */
export type Attempt<A, R = never> = Effect.Effect<A, TorporError, R>
