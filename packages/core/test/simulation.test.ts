import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { simulations } from "./simulation/Simulation.ts"

it.live.each([
  { name: "own", runs: 200, subject: "threads with processes of their own" },
  { name: "shared", runs: 150, subject: "threads that share a process" },
  { name: "relay", runs: 70, subject: "a client of the relay" },
] as const)(
  "no schedule of messages, faults and crashes breaks a guarantee, for $subject",
  ({ name, runs }) => Effect.map(simulations[name]({ runs, seed: 0 }), (failure) => expect(failure).toBeUndefined()),
  300_000,
)
