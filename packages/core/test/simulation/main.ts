import * as Effect from "effect/Effect"
import { simulate } from "./Simulation.ts"

const [runs, seed] = process.argv.slice(2).map(Number)
const failure = await Effect.runPromise(simulate(runs, seed))
console.log(failure ?? `${runs} schedules kept every guarantee (seed ${seed})`)
process.exit(failure === undefined ? 0 : 1)
