import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { simulate } from "./simulation/Simulation.ts"

it.live(
  "no schedule of messages, faults and crashes breaks a guarantee",
  () => Effect.map(simulate(500, 0), (failure) => expect(failure).toBeUndefined()),
  300_000,
)
