import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { command } from "@torpor/core/model/Blocker"
import type { Client } from "@torpor/core/client/Client"
import type { Params, Result } from "@torpor/core/protocol/Protocol"
import type { Event, Request } from "@torpor/core/model/Event"
import { connect, type Handler } from "../Connect.ts"
import { given, type SettingFlags } from "../Flags.ts"
import * as Ask from "../terminal/Ask.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"
import * as Transcript from "../terminal/Transcript.ts"
import * as Message from "./Message.ts"

interface Input extends Message.Source, Pick<Params<"send">, "approve" | "messageId"> {
  readonly thread: string | undefined
  readonly agent: string | undefined
  readonly cwd: string | undefined
  readonly settings: SettingFlags
  readonly noWait: boolean
  readonly json: boolean
}

const CANCEL_TIMEOUT_MS = 3000
const QUEUED_NOTICE_MS = 1000

/** Streams a turn: the reply to stdout, and the rest to stderr. */
const show = Effect.fnUntraced(function* (client: Client["Service"], sent: Result<"send">, name: string, input: Input) {
  const transcript = Transcript.make(process.stderr, { history: false })
  const { dim } = Text.styles(process.stderr)
  const asking = yield* FiberMap.make<string>()
  const keyboard = yield* Semaphore.make(1)
  let isIndicating = false
  let isUnderWay = false

  const indicate = (text: string) =>
    Effect.suspend(() => {
      if (!Text.isLive(process.stderr) || (text === "" && !isIndicating)) return Effect.void
      isIndicating = text !== ""
      return Output.err(`\r\x1b[K${dim(text)}`)
    })

  const write = Effect.fnUntraced(function* (pieces: ReadonlyArray<Transcript.Piece>) {
    if (pieces.length > 0) yield* indicate("")
    let reply = ""
    for (const { kind, text } of pieces) {
      if (kind === "reply") reply += text
      else {
        if (reply !== "") yield* Output.out(reply)
        reply = ""
        yield* Output.err(text)
      }
    }
    if (reply !== "") yield* Output.out(reply)
  })

  /** It runs beside the stream, since another client may answer first. */
  const ask = Effect.fnUntraced(function* (request: Request, isQueued: boolean) {
    if (isQueued) yield* Output.err(`${Transcript.request(request).join("\n")}\n`)
    const answer = Ask.isPossible() ? yield* Ask.answer(request) : undefined
    if (answer === undefined) return yield* Output.remark(Transcript.howToAnswer(request, name))
    yield* Effect.catch(client.answer({ thread: sent.thread, requestId: request.id, answer }), ({ message }) =>
      Output.complain(message),
    )
  }, Semaphore.withPermit(keyboard))

  const needsPerson = ({ kind }: Request) =>
    input.approve !== "none" && (input.approve !== "all" || kind === "question")

  const onEvents = Effect.fnUntraced(function* (events: ReadonlyArray<Event>) {
    const pieces: Array<Transcript.Piece> = []
    const flush = Effect.suspend(() => write(pieces.splice(0)))
    for (const event of events) {
      if (event.type === "request" && !needsPerson(event.request)) continue
      if (event.type === "answer") yield* FiberMap.remove(asking, event.request)
      const isQueued = event.type === "request" && Ask.isPossible() && (yield* FiberMap.size(asking)) > 0
      if (!input.json && !isQueued) pieces.push(...transcript.render(event))
      if (event.type === "turn" && event.state === "submitted") isUnderWay = true
      if (event.type === "state" && event.state === "loading") {
        isUnderWay = true
        yield* indicate(event.generation > 0 ? "resuming…" : "starting…")
      }
      const isWaiting = ({ id }: Request) => !events.some((_) => _.type === "answer" && _.request === id)
      if (event.type === "request" && isWaiting(event.request)) {
        yield* Effect.andThen(flush, indicate(""))
        yield* FiberMap.run(asking, event.request.id, ask(event.request, isQueued || input.json))
      }
    }
    yield* input.json ? Effect.andThen(indicate(""), Output.print(Text.jsonLines(events))) : flush
  })

  const queued = `The message is queued. ${command("why", name)} shows what it waits for.`
  const noticeIfQueued = Effect.suspend(() => (isUnderWay ? Effect.void : Output.remark(queued)))
  yield* Effect.forkScoped(Effect.delay(noticeIfQueued, QUEUED_NOTICE_MS))
  yield* Effect.addFinalizer(() => Effect.ignore(Effect.andThen(indicate(""), write(transcript.finish()))))
  yield* Stream.runForEachArray(client.turn(sent), onEvents)
}, Effect.scoped)

export const send: Handler<Input> = Effect.fnUntraced(function* (input) {
  const { client } = yield* connect({ strict: true })
  const content = yield* Message.read(input)
  const settings = given(input.settings)
  const {
    id: thread,
    name,
    created,
  } = yield* client.start({
    name: input.thread,
    agent: input.agent,
    cwd: input.cwd,
    defaults: { agent: "claude-code", cwd: input.cwd ?? "." },
    settings,
  })

  const { messageId = crypto.randomUUID(), approve } = input
  const stored = client.send({ thread, content, messageId, settings, approve })
  if (input.noWait)
    return yield* Effect.flatMap(stored, (sent) => (input.json ? Output.json(sent) : Output.print(messageId)))

  const cancel = client.cancel({ thread, messageId }).pipe(
    Effect.timeout(CANCEL_TIMEOUT_MS),
    Effect.matchEffect({
      onSuccess: ({ length }) => (length > 0 ? Output.remark("Cancelled.") : Effect.void),
      onFailure: () => Output.complain(`Message ${messageId} could not be cancelled, and may still run.`),
    }),
  )
  // A new thread that could not start would hold its name, or its folder, for the wrong agent. One with settings
  // stays, since the error may tell how to change them.
  const removeIfNeverStarted = Effect.flatMap(client.get({ thread }), ({ nativeSessionId, requested }) =>
    nativeSessionId === null && Object.keys(requested).length === 0 ? client.remove({ thread }) : Effect.void,
  )
  yield* stored.pipe(
    Effect.flatMap((sent) => show(client, sent, name, input)),
    Effect.onInterrupt(() => cancel),
    Effect.tapErrorTag("TorporError", ({ reason }) =>
      created && reason._tag === "Invalid" ? Effect.ignore(removeIfNeverStarted) : Effect.void,
    ),
  )
})
