/**
 * Before its first automatic unload on a machine, Torpor checks on processes of its own that the process table can be
 * trusted. This is when that happens, and what is remembered of it. The steps are in `Rehearsal.ts`.
 */
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { hostname, release } from "node:os"
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import manifest from "../../../../package.json" with { type: "json" }
import type { ProcessTable, SelfTest } from "./ProcessTable.ts"

const FIRST_RETRY_MS = 60_000
const LONGEST_RETRY_MS = 3_600_000
/** Several machines or versions may share a state folder. */
const PASSES_KEPT = 16

const readText = Option.liftThrowable((file: string) => readFileSync(file, "utf8"))
const passesIn = (file: string) => Option.getOrElse(readText(file), String).split("\n").filter(Boolean)

/** What went wrong, or nothing. The steps are loaded only now, since most hosts never run them. */
export const check = (table: ProcessTable["Service"]): Effect.Effect<string | undefined> =>
  Effect.promise(() => import("./Rehearsal.ts")).pipe(
    Effect.flatMap((Rehearsal) => Rehearsal.run(table)),
    Effect.matchCause({
      onSuccess: () => undefined,
      onFailure: (cause) => `Torpor's self-test failed: ${Cause.prettyErrors(cause)[0]?.message}`,
    }),
  )

/** Has every host of that state folder test again before its next automatic unload. */
export const forget = (file: string): Effect.Effect<void> =>
  Effect.ignore(
    Effect.try(() => rmSync(file, { force: true })),
    { log: "Debug" },
  )

/** A pass is a line of `file`, for all hosts. Without a file, or if it cannot be written, each host has its own. */
export const make: (
  table: ProcessTable["Service"],
  file?: string,
  test?: Effect.Effect<string | undefined>,
) => Effect.Effect<SelfTest> = Effect.fnUntraced(function* (table, file, test = check(table)) {
  const clock = yield* Clock.Clock
  const pass = () => `Torpor ${manifest.version} on ${table.machine ?? hostname()}, ${process.platform} ${release()}`
  let isRunning = false
  let hasOwnPass = false
  let failure: { readonly detail: string; readonly retryAt: number } | undefined
  let pauseMs = FIRST_RETRY_MS

  const record = Option.liftThrowable((file: string) => {
    const lines = [...passesIn(file).filter((line) => line !== pass()), pass()].slice(-PASSES_KEPT)
    writeFileSync(file, `${lines.join("\n")}\n`, { mode: 0o600 })
  })

  const conclude = (detail: string | undefined) => {
    isRunning = false
    if (detail === undefined) {
      failure = undefined
      hasOwnPass = file === undefined || Option.isNone(record(file))
      return Effect.void
    }
    failure = { detail, retryAt: clock.currentTimeMillisUnsafe() + pauseMs }
    pauseMs = Math.min(pauseMs * 2, LONGEST_RETRY_MS)
    return Effect.logWarning(detail)
  }

  // A host's own failure counts for more than another's pass: it may be confined in a way that the other is not.
  const isDue = () =>
    failure === undefined
      ? !hasOwnPass && (file === undefined || !passesIn(file).includes(pass()))
      : clock.currentTimeMillisUnsafe() >= failure.retryAt

  return {
    failure: () => failure?.detail,
    isRunning: () => isRunning,
    beginIfDue: () => {
      if (isRunning || !isDue()) return undefined
      isRunning = true
      return Effect.flatMap(test, conclude)
    },
  }
})
