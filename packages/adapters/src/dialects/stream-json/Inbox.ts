/** What a connection does with each frame that Claude Code writes. It all runs synchronously, in order. */
import * as Equal from "effect/Equal"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Answer } from "@torpor/core/model/Event"
import { redact } from "@torpor/core/process/AgentProcess"
import type { Settings as Accepted } from "@torpor/core/model/Thread"
import { fields } from "@torpor/core/wire/Fields"
import { configured } from "../../agents/claude/Identity.ts"
import * as Messages from "../../agents/claude/Messages.ts"
import type { Reliance } from "../../agents/claude/Reliance.ts"
import * as Resumption from "../../agents/claude/Resumption.ts"
import * as Work from "../../agents/claude/Work.ts"
import * as Waiting from "../../wire/Waiting.ts"
import * as Approvals from "./Approvals.ts"
import type { Control } from "./Control.ts"
import * as Elicitation from "./Elicitation.ts"
import type { History } from "../../agents/claude/History.ts"
import * as Settings from "./Settings.ts"
import * as Turns from "./Turns.ts"
import * as Updates from "../../agents/claude/Updates.ts"

const isMessage = Schema.is(Messages.Any)

/** What the stream has shown so far. */
export interface State {
  accepted: Accepted
  /** The ids of the background tasks that were running when the last message was sent. */
  earlierTasks?: ReadonlyArray<unknown>
  lastResult?: Messages.Result
}

export interface Inbox {
  readonly state: State
  /** Each waiting request, with the way to answer it. */
  readonly waiting: Waiting.Waiting<(answer: Answer) => void>
  readonly work: Work.Work
  readonly turns: Turns.Turns
  readonly onFrame: (frame: unknown) => void
  /** Has the record follow settings that changed inside the agent. */
  readonly follow: (settings: Accepted) => void
}

export const make = ({ session, env, emit }: Launch, control: Control, history: History, reliance: Reliance): Inbox => {
  const state: State = { accepted: session.settings }
  const withoutSecrets = (text: string) => redact(text, configured(env, session.cwd).env)
  const turns = Turns.make(emit, withoutSecrets)
  const updates = Updates.make((update) => emit({ _tag: "Update", update }))
  const waiting = Waiting.make<(answer: Answer) => void>(emit)
  const work = Work.make(emit)
  const replies = Resumption.replies()

  const follow = (settings: Accepted) => {
    const accepted = { ...state.accepted, ...settings }
    if (!Equal.equals(accepted, state.accepted)) emit({ _tag: "Changed", accepted: settings })
    state.accepted = accepted
  }

  const onResult = (result: Messages.Result) => {
    state.lastResult = result
    if (result.startup_failure_reason !== undefined) return
    if (result.session_id !== undefined) history.moveTo(result.session_id)
    history.advance(replies.onResult(result), state.accepted.permissionMode)
    reliance.onTurnEnded()
    turns.onResult(result, (endTurn) => {
      const done = () => {
        history.turnEndedWith(state.accepted.model)
        endTurn()
      }
      if (result.local_command === undefined) return done()
      // No frame tells of `/model` or `/effort`, and only the words of `/model` tell `opusplan` from a plain model.
      const chosen = String(result.result).includes("Opus in plan mode") ? "opusplan" : undefined
      const asked = result.local_command === "model" ? chosen : state.accepted.model
      control.call("get_settings", (answer) => {
        if (Exit.isSuccess(answer)) follow(Settings.applied(answer.value, asked))
        done()
      })
    })
  }

  const onSystem = (frame: Messages.System): void => {
    switch (frame.subtype) {
      case "init":
        if (frame.session_id !== undefined) history.moveTo(frame.session_id)
        follow(Settings.mode(frame.permissionMode, state.accepted))
        turns.onInit()
        return reliance.onInit(frame)
      case "status":
        return follow(Settings.mode(frame.permissionMode, state.accepted))
      case "session_state_changed":
        return frame.state === "idle" ? turns.onIdle() : undefined
      case "compact_boundary":
        history.compacted()
        return emit({ _tag: "Note", text: "Claude Code compacted the conversation." })
      case "model_fallback":
      case "model_refusal_fallback":
      case "informational":
        return emit({ _tag: "Note", text: withoutSecrets(frame.content) })
      case "session_writes_lost":
        if (!Resumption.losesTranscript(frame)) return
        history.writesLost()
        return emit({ _tag: "Note", text: "Claude Code could not save part of the conversation." })
    }
  }

  const onRequest = (id: string, ask: unknown): void => {
    if (Elicitation.is(ask))
      return waiting.add(Elicitation.toRequest(id, ask), (answer) =>
        control.respond(id, Elicitation.toResponse(ask, answer)),
      )
    // The agent would wait for ever on a request that got no answer.
    if (!Approvals.is(ask)) return control.reject(id, "Torpor cannot answer this request.")
    const respond = (answer: Answer) => {
      const rules = answer.decision === "always" ? Approvals.rulesOf(ask) : []
      if (rules.length > 0) emit({ _tag: "Allowed", rules })
      control.respond(id, Approvals.toResponse(ask, answer))
    }
    waiting.add(Approvals.toRequest(id, ask), respond, state.earlierTasks?.includes(ask.agent_id))
  }

  const onFrame = (frame: unknown): void => {
    if (!Predicate.isObject(frame)) return
    if (frame.type === "stream_event") return updates.onStream(frame)
    if (frame.type === "command_lifecycle") return turns.onLifecycle(String(frame.command_uuid), String(frame.state))
    if (frame.type === "control_response") return control.receive(fields(frame.response))
    if (frame.type === "control_request") return onRequest(String(frame.request_id), frame.request)
    if (frame.type === "control_cancel_request") return void waiting.withdraw(String(frame.request_id))
    work.receive(frame)
    if (!isMessage(frame)) return
    if (frame.type === "result") return onResult(frame)
    if (frame.type === "system") return onSystem(frame)
    replies.onMessage(frame)
    reliance.onMessage(frame)
    if (frame.user_message_uuid) history.answered(frame.user_message_uuid)
    updates.onMessage(frame)
  }

  return { state, waiting, work, turns, onFrame, follow }
}
