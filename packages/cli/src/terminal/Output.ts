/** Data goes to stdout, and everything else to stderr. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { make, type TorporError } from "@torpor/core/model/TorporError"
import * as Text from "./Text.ts"

/** Whoever read stdout has gone, as `head` does. The command ends quietly. */
export class OutputClosed extends Data.TaggedError("OutputClosed") {}

export type Failure = OutputClosed | TorporError

// A failed write is handled by its callback.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {})

/** Waits until the text is taken, so a slow reader fills no buffer. */
export const out = (text: string): Effect.Effect<void, Failure> =>
  Effect.callback((resume) => {
    process.stdout.write(text, (error) => {
      if (!error) resume(Effect.void)
      else if (Predicate.hasProperty(error, "code") && error.code === "EPIPE") resume(new OutputClosed())
      else resume(make({ _tag: "Unavailable", detail: `Cannot write the output: ${error.message}.` }))
    })
  })

export const err = (text: string): Effect.Effect<void> =>
  Effect.callback((resume) => void process.stderr.write(text, () => resume(Effect.void)))

export const print = (...lines: ReadonlyArray<string>): Effect.Effect<void, Failure> => out(`${lines.join("\n")}\n`)

export const json = (value: unknown): Effect.Effect<void, Failure> => print(Text.json(value, 2))

export const remark = (text: string): Effect.Effect<void> =>
  err(`${Text.styles(process.stderr).dim(Text.line(text))}\n`)

export const complain = (text: string): Effect.Effect<void> => err(`torpor: ${Text.line(text)}\n`)
