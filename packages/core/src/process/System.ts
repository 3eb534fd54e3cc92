/** What the process tables of all platforms share. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Request from "effect/Request"
import * as RequestResolver from "effect/RequestResolver"
import { type Memory, ProcessError, type ProcessTable } from "./ProcessTable.ts"

export const hasCode = (error: unknown, ...codes: ReadonlyArray<string>): boolean =>
  Predicate.hasProperty(error, "code") && codes.some((code) => code === error.code)

export const attempt = <A>(what: string, run: () => A): Effect.Effect<A, ProcessError> =>
  Effect.try({ try: run, catch: (error) => new ProcessError({ message: `could not ${what}: ${String(error)}` }) })

/** Runs a system program, and returns what it printed. */
export type Run = (file: string, args: ReadonlyArray<string>) => Effect.Effect<string, ProcessError>

export const run: Run = (file, args) =>
  Effect.callback((resume, signal) => {
    const { execFile } = process.getBuiltinModule("node:child_process")
    const env = { LC_ALL: "C", TZ: "UTC0", SystemRoot: process.env.SystemRoot }
    // The error's own message quotes the output, which may hold other programs' arguments.
    execFile(file, args, { env, signal, maxBuffer: 2 ** 28, timeout: 20_000, windowsHide: true }, (error, stdout) =>
      resume(
        error
          ? new ProcessError({ message: `${file} failed (${error.signal ?? error.code})` })
          : Effect.succeed(stdout),
      ),
    )
  })

/** Callers that ask in the same turn of the event loop share one reading, which begins after they asked. */
export const shared = <K, A>(
  read: (keys: ReadonlyArray<K>) => Effect.Effect<A, ProcessError>,
): ((key: K) => Effect.Effect<A, ProcessError>) => {
  interface Reading extends Request.Request<A, ProcessError> {
    readonly key: K
  }
  const Reading = Request.of<Reading>()
  const resolver = RequestResolver.make<Reading>((entries) =>
    Effect.map(Effect.exit(read(entries.map(({ request }) => request.key))), (exit) =>
      entries.forEach((entry) => entry.completeUnsafe(exit)),
    ),
  )
  return (key) => Effect.request(Reading({ key }), resolver)
}

/** For a system that shows only a process's private bytes, which then stand for both figures. */
export const privateMemory = (read: Effect.Effect<number | undefined, ProcessError>): Effect.Effect<Memory> =>
  read.pipe(
    Effect.orElseSucceed(() => 0),
    Effect.map((bytes = 0) => ({ proportional: bytes, anonymous: bytes })),
  )

/** The start time is read again just before the signal, so that a reused pid is not hit. */
export const signalWith =
  (find: ProcessTable["Service"]["find"]): ProcessTable["Service"]["signal"] =>
  ({ pid, start }, signal) =>
    Effect.flatMap(find(pid), (found) =>
      attempt(`send ${signal} to pid ${pid}`, () => {
        try {
          if (found?.start === start) process.kill(pid, signal)
        } catch (error) {
          if (!hasCode(error, "ESRCH")) throw error
        }
      }),
    )
