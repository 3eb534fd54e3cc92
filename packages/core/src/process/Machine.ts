/**
 * The life of one agent process, as a pure function. A process holds any number of threads: with none it is a spare, and
 * several are a group, which is unloaded together or not at all. `Owner` runs it.
 */
import type { Finding } from "../model/Blocker.ts"

/** Who needs the process: a thread, or something else that its exit would cut short, such as a client's request. */
export type Member = { readonly threadId: string } | { readonly finding: Finding }

type Members = ReadonlyArray<Member>

export type State =
  | { readonly _tag: "Starting"; readonly members: Members }
  /** `closing` are the threads that have closed their sessions, and wait for the others to do so. */
  | { readonly _tag: "Ready"; readonly members: Members; readonly closing: Members }
  /** Its threads are being asked to consent to an unload. Nobody joins meanwhile, and it can still be called off. */
  | { readonly _tag: "Draining"; readonly members: Members; readonly undecided: Members }
  /** It has exited, or is to exit. Its members stay until each has its receipt. */
  | { readonly _tag: "Stopped"; readonly members: Members }

export type Input =
  | { readonly _tag: "Started" }
  | { readonly _tag: "Join"; readonly member: Member }
  | { readonly _tag: "Drain" }
  | { readonly _tag: "Consent"; readonly member: Member }
  | { readonly _tag: "CallOff" }
  /** That thread's close has begun, and can no longer be called off. */
  | { readonly _tag: "Close"; readonly member: Member }
  | { readonly _tag: "Leave"; readonly member: Member }
  /** End the process if nobody needs it. */
  | { readonly _tag: "Retire" }
  | { readonly _tag: "Exited" }

export type Action =
  /** Nobody needs it now: retire it if that lasts. */
  | "StartTimer"
  /** The answers to a `Drain`. */
  | "AllConsented"
  | "CalledOff"
  /** Ask it to exit. Its threads' receipts will prove that it has. */
  | "AskToExit"
  /** Ask it to exit, see to it that it does, and release it. */
  | "EnsureExit"
  /** Let go of its pipes, and forget it. */
  | "Release"

export type Step = readonly [State, ...ReadonlyArray<Action>]

export const isThread = (member: Member): member is { readonly threadId: string } => "threadId" in member

const without = (members: Members, member: Member) => members.filter((other) => other !== member)

const stopped = (members: Members): Step =>
  members.length === 0 ? [{ _tag: "Stopped", members }, "Release"] : [{ _tag: "Stopped", members }]

const ready = (members: Members, closing: Members = []): Step => {
  if (members.length === 0) return [{ _tag: "Ready", members, closing }, "StartTimer"]
  const isLastClosed = closing.length > 0 && members.filter(isThread).every((thread) => closing.includes(thread))
  return isLastClosed ? [{ _tag: "Stopped", members }, "AskToExit"] : [{ _tag: "Ready", members, closing }]
}

/** An input that a state does not list changes nothing. */
export const transition = (state: State, input: Input): Step => {
  const { members } = state
  switch (state._tag) {
    case "Starting":
      if (input._tag === "Started") return ready(members)
      if (input._tag === "Exited") return [{ _tag: "Stopped", members }]
      break

    case "Ready":
      if (input._tag === "Join") return ready([...members, input.member], state.closing)
      if (input._tag === "Leave" && members.includes(input.member)) {
        return ready(without(members, input.member), without(state.closing, input.member))
      }
      if (input._tag === "Close") return ready(members, [...state.closing, input.member])
      if (input._tag === "Drain" && members.every(isThread)) return [{ _tag: "Draining", members, undecided: members }]
      if (input._tag === "Retire" && members.length === 0) return [{ _tag: "Stopped", members }, "EnsureExit"]
      if (input._tag === "Exited") return stopped(members)
      break

    case "Draining":
      if (input._tag === "Consent") {
        const undecided = without(state.undecided, input.member)
        return undecided.length > 0 ? [{ ...state, undecided }] : [{ _tag: "Stopped", members }, "AllConsented"]
      }
      if (input._tag === "CallOff" || input._tag === "Close" || input._tag === "Leave" || input._tag === "Exited") {
        const [next, ...actions] = transition({ _tag: "Ready", members, closing: [] }, input)
        return [next, "CalledOff", ...actions]
      }
      break

    case "Stopped":
      if (input._tag === "Leave" && members.includes(input.member)) return stopped(without(members, input.member))
      break
  }
  return [state]
}
