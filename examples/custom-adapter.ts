// An adapter for an agent that lives in this process, and counts the messages of each session.
import * as Effect from "effect/Effect"
import { Adapter } from "torpor-runtime"

export interface Counter {
  /** The agent's own history, which outlives a connection. */
  readonly sessions: Map<string, number>
  /** While this is set, the agent has a reminder pending. */
  reminder?: string
}

export const make = (counter: Counter): Adapter.Adapter => ({
  name: "counter",
  proven: true,
  identify: () => Effect.succeed({}),

  checkHistory: ({ resume }) =>
    resume !== null && counter.sessions.has(resume)
      ? Effect.void
      : new Adapter.AdapterError({ kind: "history", message: "the counter has lost this session" }),

  // An agent that is a program starts here, with `AgentProcess.spawn`, which also gives `close` its first two parts.
  launch: ({ session, emit }) => {
    const nativeSessionId = session.resume ?? session.threadId
    return Effect.succeed({
      open: () => Effect.succeed({ nativeSessionId, accepted: {} }),
      submit: ({ id }) =>
        Effect.sync(() => {
          const count = (counter.sessions.get(nativeSessionId) ?? 0) + 1
          counter.sessions.set(nativeSessionId, count)
          const content = { type: "text", text: `Message ${count}` }
          emit({ _tag: "Update", update: { sessionUpdate: "agent_message_chunk", content } })
          emit({ _tag: "TurnEnded", messageId: id, outcome: { state: "completed" } })
        }),
      // Its turns end at once, it asks nothing, and it has no settings.
      cancel: Effect.void,
      answer: () => Effect.void,
      configure: () => Effect.succeed({}),
      probe: Effect.sync(() => (counter.reminder === undefined ? [] : [{ kind: "timer", detail: counter.reminder }])),
      close: {
        transport: Effect.succeed("it has no transport"),
        output: Effect.succeed("its output is synchronous"),
        persistence: Effect.succeed("each count is saved before the reply"),
      },
    })
  },
})
