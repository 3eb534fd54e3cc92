import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import type { Answer, Request } from "@torpor/core/model/Event"
import * as Output from "./Output.ts"

export const isPossible = (): boolean => process.stdin.isTTY && process.stderr.isTTY

/** One line, edited by the terminal itself, so that Ctrl-C stays a signal. It is `undefined` at the end of input. */
const line = (prompt: string): Effect.Effect<string | undefined> =>
  Effect.acquireUseRelease(
    Effect.map(Output.err(prompt), () => createInterface({ input: process.stdin })),
    (lines) =>
      Effect.callback<string | undefined>((resume) => {
        if (process.stdin.readableEnded) resume(Effect.undefined)
        lines.once("line", (text) => resume(Effect.succeed(text.trim()))).once("close", () => resume(Effect.undefined))
      }),
    (lines, exit) => {
      lines.close()
      return exit._tag === "Success" && exit.value !== undefined ? Effect.void : Output.err("\n")
    },
  )

const DRAIN_MS = 100

/** What was typed before a request was shown is no answer to it. */
const discardTyped = Effect.acquireUseRelease(
  Effect.sync(() => createInterface({ input: process.stdin })),
  () => Effect.sleep(DRAIN_MS),
  (lines) => Effect.sync(() => lines.close()),
)

/** An option's number stands for that option. */
export const choose = (options: ReadonlyArray<string>, typed: string): string =>
  options.includes(typed) ? typed : (options[Number(typed) - 1] ?? typed)

const decisions = new Map<string, Answer["decision"]>([
  ["y", "allow"],
  ["yes", "allow"],
  ["a", "always"],
  ["always", "always"],
  ["n", "deny"],
  ["no", "deny"],
])

/** Asks until it has an answer: there is no default. At the end of input it gives none. */
export const answer: (request: Request) => Effect.Effect<Answer | undefined> = Effect.fnUntraced(function* (request) {
  yield* discardTyped
  while (request.kind === "approval") {
    const typed = yield* line("Allow? [y]es, [a]lways, [n]o: ")
    if (typed === undefined) return undefined
    const decision = decisions.get(typed.toLowerCase())
    if (decision !== undefined) return { decision }
  }
  const { questions = [] } = request
  const answers: Array<string> = []
  for (const { options } of questions) {
    const prompt = `Answer${questions.length > 1 ? ` ${answers.length + 1}` : ""}${options.length > 0 ? " (a number, or your own)" : ""}: `
    const typed = yield* Effect.repeat(line(prompt), { while: (text) => text === "" })
    if (typed === undefined) return undefined
    answers.push(choose(options, typed))
  }
  return { decision: "allow", answers }
})
