/** A reply is streamed in many chunks, and stored in few. */
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import { SqlClient } from "effect/sql/SqlClient"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { type Event, Follow, SqlStore } from "@torpor/core"
import * as Sqlite from "@torpor/core/store/Sqlite"
import { aHost, settle } from "./given.ts"

const FLUSH_MS = 250

const chunk = (text: string, more: object = {}): Event.Update => ({
  sessionUpdate: "agent_message_chunk",
  content: { type: "text", text },
  ...more,
})

/** The shapes that agents and adapters give to a piece of text, and to what comes between the pieces. */
const shapes: ReadonlyArray<(text: string) => Event.Update> = [
  (text) => chunk(text),
  (text) => chunk(text, { sessionUpdate: "agent_thought_chunk" }),
  (text) => chunk(text, { messageId: "one" }),
  (text) => chunk(text, { messageId: "two" }),
  (text) => chunk(text, { messageId: "two", _meta: { phase: "final_answer" } }),
  (text) => ({ sessionUpdate: "_torpor/aside", sessionId: "subagent", update: chunk(text) }),
  (title) => ({ sessionUpdate: "tool_call", title }),
]

/** Each UTF-16 unit of text, with all else that its update says. This is the same however the chunks are joined. */
const units = (update: any): Array<string> => {
  const text: string | undefined = (update.update ?? update).content?.text
  const shape = JSON.stringify(update, (key, value) => (key === "text" ? undefined : value))
  return text === undefined ? [shape] : text.split("").map((unit) => unit + shape)
}
const unitsOf = (events: ReadonlyArray<Event.Event>) =>
  events.flatMap((event) => (event.type === "update" ? units(event.update) : []))

/** A thread in the middle of a turn, whose agent says only what the test tells it to. */
const aTurn = Effect.gen(function* () {
  const sql = Context.get(yield* Layer.build(Sqlite.layer(":memory:")), SqlClient)
  const store = yield* Effect.provideService(SqlStore.make, SqlClient, sql)
  const made = yield* aHost({}, { world: { ...(yield* TestHost.makeWorld()), store } })
  const chat = yield* made.idleThread()
  made.script.reply = () => Effect.void
  const { after } = yield* chat.send("go")
  const { connection } = chat
  return {
    ...made,
    chat,
    after,
    connection,
    say: (update: Event.Update) => Effect.suspend(() => (connection.emit({ _tag: "Update", update }), settle)),
    flush: Effect.andThen(TestClock.adjust(FLUSH_MS), settle),
    rowSizes: Effect.map(sql<{ size: number }>`SELECT size FROM batches`, (rows) => rows.map(({ size }) => size)),
  }
})

const sum = (sizes: ReadonlyArray<number>) => sizes.reduce((a, b) => a + b, 0)

describe("a reader sees each piece of text once", () => {
  it.effect.each(Array.from({ length: 20 }, (_, seed) => seed))("from any cursor and host, with seed %i", (seed) =>
    Effect.gen(function* () {
      const { host, world, chat, after, connection, say, flush, crash } = yield* aTurn
      const other = (yield* aHost({}, { world })).host
      const chance = (share: number) => Effect.map(Random.next, (value) => value < share)
      const readOn = Effect.fnUntraced(function* (api: typeof host, seen: Array<Event.Event>) {
        const from = { thread: chat.thread, after: seen.at(-1)?.seq ?? after }
        seen.push(...(yield* Stream.runCollect(Follow.history(api, from))))
      })
      const readers = [0.9, 0.3, 0.03].flatMap((pace) =>
        [host, other].map((api) => ({ api, pace, seen: [] as Array<Event.Event> })),
      )

      const said: Array<string> = []
      let shape = shapes[0]!
      for (let step = 0; step < 80; step++) {
        if (yield* chance(0.1)) shape = yield* Random.choice(shapes)
        const update = shape(yield* Random.choice([`${step} `, "", "\ud83d", "\ude00", '"\\\n', "é".repeat(700)]))
        said.push(...units(update))
        yield* say(update)
        if (yield* chance(0.2)) yield* flush
        for (const { api, pace, seen } of readers) if (yield* chance(pace)) yield* readOn(api, seen)
      }

      const crashes = seed % 2 === 1
      if (crashes) {
        yield* crash
        connection.exit()
        yield* other.recover({ thread: chat.thread })
      } else yield* flush
      const stored: Array<Event.Event> = []
      yield* readOn(other, stored)
      // A crash loses what was not stored yet, and a reader may have seen some of that.
      expect(unitsOf(stored).join()).toBe(said.slice(0, crashes ? unitsOf(stored).length : undefined).join())

      for (const { seen } of readers) {
        // Every place at which the reader ever was is a cursor that it might come back with.
        const place = yield* Random.nextIntBetween(0, seen.length)
        for (const events of [seen, seen.slice(0, place)]) {
          const length = Math.max(unitsOf(events).length, unitsOf(stored).length)
          yield* readOn(other, events)
          expect(unitsOf(events).join()).toBe(said.slice(0, length).join())
          expect(events.filter(({ seq }, i) => seq <= (events[i - 1]?.seq ?? after))).toEqual([])
          expect(events.at(-1)!.seq).toBe(stored.at(-1)!.seq)
        }
      }
    }).pipe(Random.withSeed(seed)),
  )
})

describe("the store takes about the room of the text", () => {
  it.effect.each(shapes.slice(0, -1).map((shape) => ({ shape, example: JSON.stringify(shape("")) })))(
    "for 400 chunks like $example, with a reader following",
    ({ shape }) =>
      Effect.gen(function* () {
        const { host, chat, say, flush, rowSizes } = yield* aTurn
        const before = sum(yield* rowSizes)
        yield* Effect.forkChild(Stream.runDrain(Follow.history(host, { thread: chat.thread, wait: true })))
        for (let i = 0; i < 400; i++) yield* Effect.andThen(say(shape(`${i} `)), i % 10 === 9 ? flush : Effect.void)

        expect(sum(yield* rowSizes) - before).toBeLessThan(3000)
      }),
  )

  it.effect("for a long reply, in rows so small that adding to one stays cheap", () =>
    Effect.gen(function* () {
      const { say, flush, rowSizes } = yield* aTurn
      for (let i = 0; i < 200; i++) yield* Effect.andThen(say(chunk("x".repeat(1000))), flush)

      expect(sum(yield* rowSizes)).toBeLessThan(210_000)
      expect(Math.max(...(yield* rowSizes))).toBeLessThan(10_000)
    }),
  )

  it.effect("for an agent that lists its commands again and again, by keeping the latest list", () =>
    Effect.gen(function* () {
      const { chat, after, say, flush } = yield* aTurn
      const list = (name: string) => ({ sessionUpdate: "available_commands_update", availableCommands: [{ name }] })
      for (const update of [list("a"), chunk("one"), list("b"), chunk("two"), list("c")]) yield* say(update)
      yield* flush
      for (const update of [list("d"), chunk("three")]) yield* Effect.andThen(say(update), flush)

      const updates = (yield* chat.events).flatMap((_) => (_.type === "update" && _.seq > after ? [_.update] : []))
      expect(updates).toEqual([chunk("one"), chunk("two"), list("d"), chunk("three")])
    }),
  )
})
