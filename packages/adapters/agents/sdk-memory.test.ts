/** The memory of ten idle SDK sessions. It starts twenty agents, and so runs only with `TORPOR_MEASURE=1`. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Witness from "../src/testing/Witness.ts"
import * as Proc from "../src/testing/witness/Linux.ts"
import { desk, type Through } from "./sdk-fixture.ts"

const anonymousMb = (pid: number) => Proc.status(pid, "RssAnon") / 1024

const measure = Effect.fnUntraced(function* (through: Through) {
  const { open, sandbox } = yield* desk(through)
  const converse = Effect.tap(open(), ({ say, rest }) => Effect.andThen(say("hello"), rest))
  yield* Effect.replicateEffect(converse, 10)
  // Plain Claude Code gives back some memory in its first idle seconds.
  yield* Effect.sleep(20_000)
  const total = (yield* Witness.pids(sandbox)).map(anonymousMb).reduce((sum, mb) => sum + mb)
  console.log(`${through}: ${total.toFixed(1)} MB`)
  return total
}, Effect.scoped)

it.live.skipIf(!process.env.TORPOR_MEASURE)("ten idle sessions hold at most 5 MB", () =>
  Effect.gen(function* () {
    const [plain, asleep] = yield* Effect.all([measure("plain"), measure("eager")], { concurrency: 2 })
    expect(asleep).toBeLessThanOrEqual(Math.min(5, plain))
  }),
)
