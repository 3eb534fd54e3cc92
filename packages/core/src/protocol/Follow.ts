import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type Event, replyText } from "../model/Event.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Api, Params, Result } from "./Protocol.ts"

type Events = Stream.Stream<Event, TorporError.TorporError>

/**
 * A thread's history, page by page, and with `wait` all that comes later. The reader pulls each page, so a slow one
 * holds up no turn and fills no buffer.
 */
export const history = (api: Pick<Api, "read">, from: Params<"read">): Events =>
  Stream.paginate(from, (params) =>
    Effect.map(api.read(params), ({ events, cursor }) => [
      events,
      events.length === 0 && !from.wait ? Option.none() : Option.some({ ...from, after: cursor }),
    ]),
  )

/** The events of one turn, with the thread's notes and changes of state meanwhile. It fails unless the turn completes. */
export const turn = (api: Pick<Api, "read">, { thread, messageId, after, seq }: Result<"send">): Events =>
  Stream.suspend(() => {
    let error: TorporError.Reason | undefined
    return history(api, { thread, after, wait: true }).pipe(
      Stream.filter((event) => !("turn" in event) || event.turn === messageId),
      Stream.takeUntil((event) => {
        // A message that is sent again may have been held up before. That is over.
        if (event.type !== "turn" || (event.state === "queued" && event.seq <= seq)) return false
        error = event.error
        return error !== undefined || event.state === "completed"
      }),
      Stream.onEnd(Effect.suspend(() => (error === undefined ? Effect.void : TorporError.make(error)))),
    )
  })

/** Sends a message, and returns the whole text of the reply. */
export const ask = (
  api: Pick<Api, "send" | "read">,
  params: Params<"send">,
): Effect.Effect<string, TorporError.TorporError> =>
  Effect.flatMap(api.send(params), (sent) => Stream.mkString(Stream.map(turn(api, sent), replyText)))
