/**
 * Time to the first text of a reply when an unloaded Claude Code conversation gets a message: through a Host, and on
 * the bare binary's own cold `--resume`. The subjects take turns, so that a busy machine slows them alike.
 *
 *   node bench/wake.ts [ROUNDS]
 */
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { loadavg } from "node:os"
import { createInterface } from "node:readline"
import { fileURLToPath } from "node:url"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Arr from "effect/Array"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as LiveHost from "../packages/adapters/src/testing/LiveHost.ts"
import type { Sandbox } from "../packages/adapters/src/testing/Sandbox.ts"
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

const hosted = Effect.fnUntraced(function* ({ host }: LiveHost.LiveHost, { thread, unload }: LiveHost.LiveThread) {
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

const program = Effect.gen(function* () {
  const bins = [fileURLToPath(new URL("../node_modules/.bin", import.meta.url))]
  const live = yield* LiveHost.make({ agent: "claude-code", bins })
  const subject = <E>(name: string, run: Effect.Effect<number, E>) => ({ name, run, times: Arr.empty<number>() })
  const baseline = subject("bare, message written at once", bare(live.sandbox, false))
  const subjects = [
    baseline,
    subject("bare, message after initialize", bare(live.sandbox, true)),
    subject("through the Host, verified", hosted(live, yield* live.start())),
  ]

  for (let round = -warmUp; round < rounds; round++) {
    for (const { run, times } of Arr.rotate(subjects, round)) {
      const elapsed = yield* run
      if (round >= 0) times.push(elapsed)
    }
  }

  for (const { name, times } of subjects) {
    const [low, median, high] = [0.25, 0.5, 0.75].map((share) => quantile(times, share).toFixed(0))
    const ratio = (quantile(times, 0.5) / quantile(baseline.times, 0.5)).toFixed(2)
    yield* Console.log(`${name}: median ${median} ms (quartiles ${low} to ${high}), ${ratio} times the first`)
  }
  yield* Console.log(`${rounds} rounds, load average ${loadavg()[0]?.toFixed(1)}, Node ${process.version}`)
})

program.pipe(Effect.scoped, NodeRuntime.runMain)
