/** Runs many seeds of the twin test, a few at a time. */
import { availableParallelism } from "node:os"
import { resolve } from "node:path"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Twins from "@torpor/adapters/testing/twin/Twins"
import { subjects } from "../packages/adapters/test/subjects.ts"

const unloadByDefault = ["claude-code", "codex", "qwen-code", "claude-acp", "codex-acp"]

const [wanted = "", ...numbers] = process.argv.slice(2)
const [count = 50, first = 1] = numbers.map(Number)
const chosen = Object.values(subjects).filter(({ agent }) =>
  wanted === "all" ? unloadByDefault.includes(agent) : agent === wanted,
)
if (chosen.length === 0 || ![count, first].every((number) => Number.isInteger(number) && number > 0)) {
  console.error(`Usage: npm run twins -- ${Object.keys(subjects).join("|")}|all [COUNT] [SEED]`)
  process.exit(2)
}

const bins = [resolve("node_modules/.bin"), resolve("agents/node_modules/.bin")]
const seeds = Array.from({ length: count }, (_, index) => first + index)
/** A seed spends part of its time waiting, so one more than there are cores keeps them busy. */
const concurrency = Math.min(availableParallelism() + 1, 8)

const counts: Array<string> = []
for (const subject of chosen) {
  const began = Date.now()
  const passes = (seed: number) =>
    Effect.matchCause(Twins.play({ ...subject, bins }, Twins.script(subject, seed)), {
      onSuccess: () => true,
      onFailure: (cause) => {
        console.log(`${subject.agent} failed seed ${seed}. ${String(Cause.squash(cause))}\n`)
        return false
      },
    })
  const passed = await Effect.runPromise(Effect.filter(seeds, passes, { concurrency }))
  console.log(`${subject.agent}: ${count} seeds in ${Math.round((Date.now() - began) / 1000)} s`)
  counts.push(`${subject.agent} ${passed.length} of ${count}`)
  if (passed.length < count) process.exitCode = 1
}
console.log(`Passed: ${counts.join(", ")}`)
