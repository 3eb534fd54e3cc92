/**
 * Time to the first text of a reply when an unloaded Claude Code conversation gets a message: through a Host, cold and
 * into a spare, and on the bare binary's own cold `--resume`. It runs without an MCP server and then with one. The
 * subjects take turns, so that a busy machine slows them alike.
 *
 *   node bench/wake.ts [ROUNDS]
 */
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { loadavg } from "node:os"
import { createInterface } from "node:readline"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Arr from "effect/Array"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as LiveHost from "../packages/adapters/src/testing/LiveHost.ts"
import type { Sandbox } from "../packages/adapters/src/testing/Sandbox.ts"
import { begin, beginWithSpare } from "../packages/adapters/test/claude-code.ts"
import * as Follow from "../packages/core/src/protocol/Follow.ts"
import { replyText } from "../packages/core/src/thread/Event.ts"

const rounds = Number(process.argv[2] ?? 31)
const warmUp = 3

const stream = [
  "-p",
  "--verbose",
  "--input-format=stream-json",
  "--output-format=stream-json",
  "--include-partial-messages",
]

/** Each run is one turn in a new process. The message is written at once, or after the answer to `initialize`. */
const bare = ({ cwd, env }: Sandbox, handshake: boolean) => {
  const id = randomUUID()
  let flag = "--session-id"
  return Effect.promise(async () => {
    const start = performance.now()
    const child = spawn("claude", [...stream, "--permission-prompt-tool=stdio", flag, id], { cwd, env })
    const closed = once(child, "close")
    const write = (frame: object) => child.stdin.write(`${JSON.stringify(frame)}\n`)
    const message = { type: "user", message: { role: "user", content: "hello" } }
    write(handshake ? { type: "control_request", request_id: "1", request: { subtype: "initialize" } } : message)

    let elapsed: number | undefined
    for await (const line of createInterface({ input: child.stdout })) {
      if (line.includes('"text_delta"')) elapsed ??= performance.now() - start
      else if (line.includes('"type":"control_response"')) write(message)
      else if (line.includes('"type":"result"')) child.stdin.end()
    }
    await closed
    flag = "--resume"
    if (elapsed === undefined) throw new Error("The bare binary gave no reply.")
    return elapsed
  })
}

const hosted = Effect.fnUntraced(function* ({ host, thread, unload }: LiveHost.LiveHost & LiveHost.LiveThread) {
  const start = performance.now()
  const sent = yield* host.send({ thread, content: "hello" })
  const [elapsed = NaN] = yield* Follow.turn(host, sent).pipe(
    Stream.filter((event) => replyText(event) !== ""),
    Stream.map(() => performance.now() - start),
    Stream.runCollect,
  )
  yield* unload
  return elapsed
})

const quantile = (values: ReadonlyArray<number>, share: number): number =>
  values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)] ?? NaN

/** An MCP server is still starting when its agent reaches the gate. */
const SETTLE_MS = 300

/** Each run ends only when the next spare waits, so that its start slows no other subject. */
const withSpare = Effect.fnUntraced(function* (mcp: boolean) {
  const live = yield* beginWithSpare({ mcp })
  const rest = Effect.andThen(live.parked, Effect.sleep(SETTLE_MS))
  yield* Effect.andThen(hosted(live), rest)
  return Effect.tap(hosted(live), rest)
})

const measure = Effect.fnUntraced(function* (mcp: boolean) {
  const live = yield* begin({ mcp })
  const subject = <E>(name: string, run: Effect.Effect<number, E>) => ({ name, run, times: Arr.empty<number>() })
  const baseline = subject("bare, message written at once", bare(live.sandbox, false))
  const subjects = [
    baseline,
    subject("bare, message after initialize", bare(live.sandbox, true)),
    subject("through the Host, cold", hosted(live)),
    subject("through the Host, into a spare", yield* withSpare(mcp)),
  ]

  for (let round = -warmUp; round < rounds; round++) {
    for (const { run, times } of Arr.rotate(subjects, round)) {
      const elapsed = yield* run
      if (round >= 0) times.push(elapsed)
    }
  }

  yield* Console.log(mcp ? "With an MCP server" : "With no MCP server")
  for (const { name, times } of subjects) {
    const [low, median, high] = [0.25, 0.5, 0.75].map((share) => quantile(times, share).toFixed(0))
    const ratio = (quantile(times, 0.5) / quantile(baseline.times, 0.5)).toFixed(2)
    yield* Console.log(`  ${name}: median ${median} ms (quartiles ${low} to ${high}), ${ratio} times the first`)
  }
  yield* Console.log(`  ${rounds} rounds, load average ${loadavg()[0]?.toFixed(1)}, Node ${process.version}`)
}, Effect.scoped)

NodeRuntime.runMain(Effect.forEach([false, true], measure))
