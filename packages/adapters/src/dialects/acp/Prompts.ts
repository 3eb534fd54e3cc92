/** Sends a session's prompts, and tells its history what came of each. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { AdapterError, Outcome } from "@torpor/core/adapter/Adapter"
import type { Content, Update } from "@torpor/core/model/Event"
import { isNotice } from "@torpor/core/thread/Reminder"
import type { Peer } from "@torpor/core/wire/JsonRpc"
import * as Secrets from "../../agents/Secrets.ts"
import * as RpcAgent from "../../wire/RpcAgent.ts"
import * as Notice from "./Notice.ts"
import type { Opener } from "./Opening.ts"
import type { Watcher } from "./Profile.ts"
import * as Replay from "./Replay.ts"
import type { Parts } from "./Session.ts"
import * as Turns from "./Turns.ts"
import * as Wire from "./Wire.ts"

export interface Prompts {
  /** With the id `null`, the message joins the running turn. */
  readonly send: (
    message: { readonly id: string | null; readonly content: ReadonlyArray<Content> },
    call?: Peer["call"],
  ) => Effect.Effect<void, AdapterError>
  readonly hasSent: () => boolean
  /** Sees the updates that are not from a replay. */
  readonly observe: (update: Update) => void
  /** How a turn ended, with no secret in the words of a failure. */
  readonly outcomeOf: (end: Wire.Fields) => Outcome
  readonly turnEnded: (outcome: Outcome) => void
}

export const make = (parts: Parts, opener: Opener, watcher: Watcher | undefined): Prompts => {
  const { options, client, secrets, work, turns, timers, history, fork, tidy } = parts
  const { profile, launch, isEditors } = options
  let said = Replay.silence
  let hasSent = false
  let last: { readonly prompt: string; answer: Wire.Fields; usage?: unknown } = { prompt: "", answer: {} }

  const failed = (detail: string): Outcome => ({ state: "failed", detail: Secrets.without(detail, secrets()) })
  const outcomeOf = (end: Wire.Fields): Outcome => {
    const outcome = Turns.outcomeOf(end)
    return outcome.state === "failed" ? failed(outcome.detail) : outcome
  }

  /** A command's turn ends once the thread has the settings that it changed. An editor has had the answer, and cannot wait. */
  const answered = (outcome: Outcome | undefined) => {
    const readBack = last.prompt.startsWith("/") ? watcher?.afterCommand : undefined
    if (readBack === undefined || isEditors) {
      if (readBack !== undefined) tidy(readBack)
      return turns.answered(outcome)
    }
    fork(Effect.map(Effect.exit(readBack), () => turns.answered(outcome)))
  }

  return {
    send: ({ id, content }, call) => {
      let unsent: Effect.Effect<void, AdapterError> = Effect.void
      const { version } = opener.greeting()
      hasSent = true
      last = { prompt: Wire.text(content.find((block) => !isNotice(block))?.text)?.trimStart() ?? "", answer: {} }
      turns.prompted(id, version)
      watcher?.prompted?.(content)
      for (const block of id === null ? content : []) {
        launch.emit({ _tag: "Update", update: { sessionUpdate: "user_message_chunk", content: block } })
      }
      const params = { sessionId: opener.sessionId(), prompt: profile.joinsText ? Notice.joined(content) : content }
      client(call).call("session/prompt", params, Wire.Fields, (exit, error) => {
        if (Exit.isSuccess(exit)) {
          last.answer = exit.value
          const isOver = version === 1 || history.isRepeat(Wire.text(exit.value.messageId))
          answered(isOver ? outcomeOf(exit.value) : undefined)
        }
        // With the agent gone, nobody knows whether the message ran. If it had gone before this call, it did not.
        else if (error?.code === null) unsent = Exit.asVoid(exit)
        else turns.answered(failed(error ? RpcAgent.describe(error, secrets()) : "a malformed answer"))
      })
      return unsent
    },
    hasSent: () => hasSent,
    observe: (update) => {
      // Qwen Code tells its usage with a chunk, and not in its answer.
      last.usage ??= Wire.fields(update._meta).usage
      said = Replay.hear(said, update)
    },
    outcomeOf,
    turnEnded: (outcome) => {
      const { prompt, answer, usage = answer.usage } = last
      last = { prompt: "", answer: {} }
      work.turnEnded(outcome)
      timers?.turnEnded()
      const usedModel = Number(Wire.fields(usage).outputTokens) > 0
      history.turnEnded({ prompt, outcome, usedModel, reply: Replay.excerpts(said), spoke: said.spoke })
      said = Replay.silence
      tidy(watcher?.afterTurn?.(prompt, answer))
    },
  }
}
