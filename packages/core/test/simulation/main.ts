import * as Effect from "effect/Effect"
import { simulations } from "./Simulation.ts"

const name = process.argv[2] as keyof typeof simulations
const [runs, seed, maxShrinks] = process.argv.slice(3).map(Number)
const failure = await Effect.runPromise(simulations[name]({ runs, seed, maxShrinks }))
console.log(`${name}: ${failure ?? `${runs} schedules kept every guarantee (seed ${seed})`}`)
process.exit(failure === undefined ? 0 : 1)
