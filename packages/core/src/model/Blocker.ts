import * as Schema from "effect/Schema"
import * as Shell from "./Shell.ts"

/** Work that the agent, or a process under it, is doing. The end of such work is real activity. */
const Work = Schema.Literals(["tool", "background-task", "subagent", "hook", "timer", "job"])

export const Kind = Schema.Literals([
  ...Work.literals,
  "turn",
  "queued",
  "approval",
  "question",
  "draft",
  "dialog",
  "unsaved",
  "history-read",
  "request",
  "startup",
  "settings-switch",
  "environment-switch",
  "close-refused",
  "exiting",
  "quarantine",
  "pinned",
  "pile-up",
  "nothing-to-free",
  "not-resumable",
  "not-allowlisted",
  "unknown",
])
export type Kind = typeof Kind.Type

/** A reason why a connection must stay, with the time in epoch milliseconds at which it began. */
export const Blocker = Schema.Struct({
  kind: Kind,
  detail: Schema.String,
  since: Schema.Number,
  /** Set when it is the blocker of another thread, which shares this one's agent. */
  thread: Schema.optionalKey(Schema.String),
})
export type Blocker = typeof Blocker.Type

/** A blocker as it is reported. Without a time, it dates from when its kind and detail were first seen. */
export type Finding = Omit<Blocker, "since"> & { readonly since?: number }

export const isWork = (finding: Finding): boolean => Work.literals.some((kind) => kind === finding.kind)

/** Whether closing the connection now would cut something short. The other kinds are choices and doubts. */
export const isUnfinished = ({ kind }: Finding): boolean =>
  !["pinned", "pile-up", "nothing-to-free", "not-resumable", "not-allowlisted", "unknown", "quarantine"].includes(kind)

/** A command that a person can paste into a shell, whatever the thread is called. */
export const command = (verb: string, thread: string, flag?: string): string =>
  `\`torpor ${verb} ${Shell.quote(thread)}${flag === undefined ? "" : ` ${flag}`}\``

/** How to release a blocker. */
export const remedy = (kind: Kind, thread: string): string => {
  switch (kind) {
    case "queued":
      // After a crash or a failed write, nothing is sent until somebody asks.
      return `wait for the turn before it or, with none, run ${command("recover", thread)}; ${command("cancel", thread)} drops it`
    case "turn":
    case "tool":
      return `wait for it, or run ${command("cancel", thread)}`
    case "approval":
      return `answer it with ${command("approve", thread)}`
    case "question":
      return `answer it with ${command("approve", thread, "--answer TEXT")}`
    case "job":
    case "background-task":
      return `wait for it, or end it with ${command("unload", thread, "--kill-jobs")}`
    case "subagent":
    case "timer":
      return `wait for it, ask the agent to stop it, or give it up with ${command("unload", thread, "--force")}`
    case "draft":
      return "send it or clear it, in its terminal"
    case "dialog":
      return "answer it in its terminal"
    case "pinned":
      return `run ${command("unpin", thread)}`
    case "pile-up":
      return `have the shell profile or hook that starts it reuse the one that runs; ${command("unload", thread)} unloads it all the same`
    case "nothing-to-free":
      return `leave it; ${command("unload", thread)} unloads it all the same`
    case "not-resumable":
      return `close it in its client, or give that up with ${command("unload", thread, "--force")}`
    case "not-allowlisted":
      return `add the agent to executionConnections.idleUnload.adapterAllowlist, or run ${command("unload", thread)}`
    case "unknown":
    case "close-refused":
      return `if you know that it is idle, run ${command("unload", thread, "--force")}`
    case "unsaved":
      return `make room on the disk, and the host writes its store again; ${command("recover", thread, "--accept")} gives up what the agent could not save`
    case "exiting":
      return `wait for it, or end it with ${command("recover", thread, "--force")}`
    case "quarantine":
      return `run ${command("recover", thread)}`
    case "hook":
    case "history-read":
    case "request":
    case "startup":
    case "settings-switch":
    case "environment-switch":
      return "wait for it"
  }
}
