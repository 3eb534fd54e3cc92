import { expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as References from "effect/References"
import * as TestConsole from "effect/testing/TestConsole"
import { PressureSettings } from "../src/index.ts"
import { withEnv } from "./Machine.ts"

const defaults = { soft: 0.5, hard: 0.65, critical: 0.8, cooldownMs: 5000, explicitGc: false }

it.effect("uses the defaults, silently, when the variables are unset or empty", () =>
  Effect.gen(function* () {
    expect(yield* PressureSettings.load().pipe(withEnv({ TORPOR_MEMORY_PRESSURE_SOFT: "" }))).toEqual(defaults)
    expect(yield* TestConsole.errorLines).toEqual([])
  }),
)

it.effect("takes overrides up to both ends of the range", () =>
  Effect.gen(function* () {
    const env = withEnv({
      TORPOR_MEMORY_PRESSURE_SOFT: "0.3",
      TORPOR_MEMORY_PRESSURE_HARD: "7e-1",
      TORPOR_MEMORY_PRESSURE_CRITICAL: "0.98",
      TORPOR_MEMORY_ENABLE_GC: "1",
    })
    const expected = { ...defaults, soft: 0.3, hard: 0.7, critical: 0.98, explicitGc: true }
    expect(yield* env(PressureSettings.load())).toEqual(expected)
  }),
)

it.effect("reads only the variables with its prefix", () =>
  Effect.gen(function* () {
    const env = withEnv({ QWEN_MEMORY_PRESSURE_SOFT: "0.4", TORPOR_MEMORY_PRESSURE_HARD: "0.7" })
    expect(yield* env(PressureSettings.load({ prefix: "QWEN" }))).toEqual({ ...defaults, soft: 0.4 })
  }),
)

it.effect.each([
  ["PRESSURE_CRITICAL", "0.8extra", "PRESSURE_CRITICAL"],
  ["PRESSURE_CRITICAL", "0.99", "PRESSURE_CRITICAL"],
  ["PRESSURE_SOFT", "0.29", "PRESSURE_SOFT"],
  ["PRESSURE_SOFT", " ", "PRESSURE_SOFT"],
  ["PRESSURE_HARD", "NaN", "PRESSURE_HARD"],
  ["PRESSURE_SOFT", "0.65", "soft < hard < critical"],
  ["PRESSURE_HARD", "0.8", "soft < hard < critical"],
  ["ENABLE_GC", "perhaps", "ENABLE_GC"],
] as const)("discards every override and warns on stderr and in the debug log: %j", ([name, value, cause]) =>
  Effect.gen(function* () {
    const logged: Array<unknown> = []
    const settings = yield* PressureSettings.load().pipe(
      withEnv({ TORPOR_MEMORY_ENABLE_GC: "1", [`TORPOR_MEMORY_${name}`]: value }),
      Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))])),
      Effect.provideService(References.MinimumLogLevel, "Debug"),
    )
    expect(settings).toEqual(defaults)
    expect(yield* TestConsole.errorLines).toEqual([expect.stringContaining(cause)])
    expect(logged).toEqual([[expect.stringContaining(cause)]])
  }),
)

it.effect("treats a program's own invalid defaults as a defect", () =>
  Effect.gen(function* () {
    const cause = yield* PressureSettings.load({ defaults: { cooldownMs: -1 } }).pipe(Effect.sandbox, Effect.flip)
    expect(Cause.pretty(cause)).toContain("cooldownMs")
  }),
)
