import { PassThrough } from "node:stream"
import { finished } from "node:stream/promises"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import { JsonRpc } from "@torpor/core"
import * as Linux from "@torpor/core/process/Linux"
import * as Lines from "@torpor/core/wire/Lines"

const seeded = { arbitrary: { seed: 1, runs: 200 } }

const read = (chunks: Iterable<Uint8Array | string>) =>
  Effect.promise(async () => {
    const [frames, problems]: [Array<unknown>, Array<string>] = [[], []]
    const input = new PassThrough()
    Lines.read(input, { onFrame: (frame) => frames.push(frame), onBadLine: (problem) => problems.push(problem) })
    for (const chunk of chunks) input.write(chunk)
    await finished(input.end())
    return { frames, problems }
  })

describe("lines", () => {
  it.effect.prop(
    "give the same frames wherever the bytes are split",
    [
      Schema.Array(Schema.String),
      Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 9 })),
      Schema.Literals(["\n", "\r\n"]),
    ],
    ([texts, size, newline]) =>
      Effect.gen(function* () {
        const frames = texts.map((text) => ({ text: `${text}é\u2028漢😀` }))
        const bytes = Buffer.from(frames.map((frame) => JSON.stringify(frame)).join(newline))
        const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) =>
          bytes.subarray(i * size, (i + 1) * size),
        )
        expect(yield* read(chunks)).toEqual({ frames, problems: [] })
      }),
    seeded,
  )

  it.effect.prop(
    "recover after any garbage",
    [Schema.Uint8Array],
    ([garbage]) =>
      Effect.map(read([garbage, '\n{"ok":true}\n']), ({ frames }) => expect(frames.at(-1)).toEqual({ ok: true })),
    seeded,
  )

  it.effect("skip one that is past the limit, with one complaint", () =>
    Effect.gen(function* () {
      const mebibyte = "x".repeat(2 ** 20)
      const { frames, problems } = yield* read([...Array(140).fill(mebibyte), "\n1\n"])
      expect({ frames, problems }).toEqual({ frames: [1], problems: ["a line is longer than 128 MiB"] })
    }),
  )
})

describe("a JSON-RPC peer", () => {
  const aPeer = () => {
    const [sent, incoming]: [Array<any>, Array<JsonRpc.Incoming>] = [[], []]
    return {
      sent,
      incoming,
      peer: JsonRpc.make({ write: (frame) => sent.push(frame), onIncoming: (_) => incoming.push(_) }),
    }
  }

  it.effect("matches responses that come out of order, and fails what is open at the end", () =>
    Effect.gen(function* () {
      const { peer, sent } = aPeer()
      const asked = yield* Effect.forEach(["a", "b", "c"], (method) =>
        Effect.forkChild(Effect.result(peer.request(method)), { startImmediately: true }),
      )
      peer.receive({ id: sent[1].id, error: { code: -1, message: "no" } })
      peer.receive({ id: sent[0].id, result: 1 })
      peer.end("gone")

      expect(yield* Fiber.joinAll(asked)).toMatchObject([
        { success: 1 },
        { failure: { code: -1 } },
        { failure: { code: null, message: "gone" } },
      ])
    }),
  )

  it.prop(
    "takes nothing but a frame with a method for a request",
    [Schema.Json],
    ([frame]) => {
      const { peer, incoming } = aPeer()
      expect(peer.receive(frame)).toBe(typeof (frame as any)?.method === "string")
      expect(incoming.length).toBeLessThanOrEqual(1)
    },
    seeded,
  )
})

it.prop(
  "a process's name never shifts the fields of its stat line",
  [Schema.String],
  ([name]) => {
    const line = `42 (${name}) S 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5 0 0 1024`
    expect(Linux.parseStat(line)).toEqual({ pid: 42, name, parent: 7, group: 8, start: 50, limitMark: 1024 })
  },
  seeded,
)
