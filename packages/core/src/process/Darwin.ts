/** The process table of macOS, from `ps` and `top`. Its clock is the wall clock, in whole seconds. */
import { hash } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { COLUMNS, parseCommands, parseFootprints, parseRows, type Row } from "./DarwinOutput.ts"
import { makeSnapshot, MARKER, type Process, ProcessError, type ProcessTable } from "./ProcessTable.ts"
import * as System from "./System.ts"

/** For so long, a pid that `ps` has shown and that still exists is taken to be that process. No signal rests on this. */
const ROW_KEPT_MS = 500
/** `top` takes about half a second. */
const FOOTPRINTS_KEPT_MS = 5000

const LAUNCHD = 1
/** Where the programs are that launchd starts for the user. */
const SERVICE = /^\/(System|Library|Applications|usr\/libexec|usr\/sbin)\//
const VARIABLE = / \w+=/
const MARKER_VARIABLE = new RegExp(` ${MARKER}=(\\S*)`)

const exists = (pid: number): boolean => {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return !System.hasCode(error, "ESRCH")
  }
}

/** What a row's text says, once its arguments are known. Only the environment counts, since anyone may name a marker. */
interface Shown {
  readonly command: string
  readonly marker: string | null
  readonly isBare: boolean
}

const shown = ({ text }: Row, command: string): Shown => {
  const env = text.slice(command.length)
  return { command, marker: MARKER_VARIABLE.exec(env)?.[1] ?? null, isBare: env === "" }
}

const withoutEnvironment = ({ text }: Row): Shown => ({
  command: text.split(VARIABLE, 1).join(),
  marker: null,
  isBare: true,
})

const isOwn = ({ uid }: Row) => uid === process.geteuid?.()

const withoutText = ({ pid, parent, group, start, name }: Row) => ({ pid, parent, group, start, name })

/**
 * macOS hides the environment of its own programs, such as `sh` and `sleep`, and `ps` loses that of a process which has changed
 * its title, as npm does. Once such a process has lost its parent, nothing says whose it is.
 */
const toProcess = ({ row, command, marker, isBare }: Shown & { readonly row: Row }): Process => ({
  ...withoutText(row),
  name: row.name === "node" && command.startsWith("npm ") ? "npm" : row.name,
  marker,
  isBare,
  isStray: isBare && isOwn(row) && row.parent === LAUNCHD && !SERVICE.test(command),
})

/**
 * `ps` shows no pipes, so a hook cannot be told from a server by its stdin. But an agent starts a hook or a command as the leader
 * of a process group, so that it can end all of it. An adapter whose agent starts its servers that way names them itself.
 */
const stdinOf = ({ pid, group }: Process) => (pid === group ? null : undefined)

export const make: (run?: System.Run) => Effect.Effect<ProcessTable["Service"], ProcessError> = Effect.fnUntraced(
  function* (run: System.Run = System.run) {
    const clock = yield* Clock.Clock
    const elapsed = () => Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)
    const bootId = (yield* run("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"])).trim()

    /** `ps` fails if it lists nothing, so it is always asked for this process too. */
    const selecting = (pids: ReadonlyArray<number>) => ["-ww", "-p", [...new Set([process.pid, ...pids])].join(",")]

    const seen = new Map<number, { readonly row: Omit<Process, "marker">; readonly at: number }>()
    const readRows = Effect.fnUntraced(function* (selection: ReadonlyArray<string>) {
      const rows = parseRows(yield* run("/bin/ps", [...selection, "-o", COLUMNS]))
      if (rows === undefined) return yield* new ProcessError({ message: "the output of ps is not understood" })
      // If the kernel refuses it, `ps` prints nothing and succeeds. That must not read as "all are gone".
      if (!rows.some(({ pid }) => pid === process.pid)) {
        return yield* new ProcessError({ message: "ps does not list even Torpor's own process" })
      }
      const at = elapsed()
      for (const [pid, earlier] of seen) if (at - earlier.at > ROW_KEPT_MS) seen.delete(pid)
      for (const row of rows) seen.set(row.pid, { row: withoutText(row), at })
      return rows
    })

    const readSome = System.shared((pids: ReadonlyArray<number>) => readRows(selecting(pids)))
    const findAfresh = (pid: number) =>
      Effect.suspend(() => {
        if (!exists(pid)) return Effect.undefined
        return Effect.map(readSome(pid), (rows) => (rows.some((_) => _.pid === pid) ? seen.get(pid)?.row : undefined))
      })
    const self = yield* findAfresh(process.pid)
    const find = (pid: number) =>
      Effect.suspend(() => {
        if (pid === process.pid) return Effect.succeed(self)
        const last = seen.get(pid)
        return last && elapsed() - last.at <= ROW_KEPT_MS && exists(pid) ? Effect.succeed(last.row) : findAfresh(pid)
      })

    /** By a digest of its row, which may hold secrets, what each live process has shown. */
    let known = new Map<string, Shown>()
    const keyOf = ({ pid, start, text }: Row) => hash("sha256", `${pid} ${start} ${text}`)

    const scan = Effect.fnUntraced(function* (since: number) {
      const rows = new Map((yield* readRows(["-axwwE"])).map((row) => [keyOf(row), row]))
      known = new Map([...known].filter(([key]) => rows.has(key)))
      const recent = [...rows].filter(([, { start }]) => start >= since)

      // A second run, without `-E`, shows where the environment begins. Only a new row that may have one needs that.
      const unclear = recent.filter(([key, row]) => isOwn(row) && VARIABLE.test(row.text) && !known.has(key))
      if (unclear.length > 0) {
        const pids = unclear.map(([, { pid }]) => pid)
        const commands = parseCommands(yield* run("/bin/ps", [...selecting(pids), "-o", "pid=,command="]))
        for (const [key, row] of unclear) {
          const command = commands.get(row.pid)
          // It may have exited, or become another program, between the two runs.
          if (command !== undefined && row.text.startsWith(command)) known.set(key, shown(row, command))
        }
      }

      const found = recent.map(([key, row]) => ({ row, ...(known.get(key) ?? withoutEnvironment(row)) }))
      const commands = new Map(found.map(({ row, command }) => [row.pid, command]))
      return makeSnapshot(bootId, found.map(toProcess), {
        stdinOf,
        isTiedTo: () => false,
        commandOf: ({ pid, name }) => commands.get(pid) || name,
      })
    })

    let footprints = { at: -Infinity, bytes: parseFootprints("") }
    const readFootprints = System.shared(() =>
      Effect.map(run("/usr/bin/top", ["-l", "1", "-s", "0", "-stats", "pid,mem"]), (output) => {
        footprints = { at: elapsed(), bytes: parseFootprints(output) }
      }),
    )
    const footprintOf = Effect.fnUntraced(function* (pid: number) {
      if (!exists(pid)) return 0
      if (elapsed() - footprints.at > FOOTPRINTS_KEPT_MS || !footprints.bytes.has(pid)) yield* readFootprints(undefined)
      return footprints.bytes.get(pid)
    })

    return {
      bootId,
      hidesEnvironments: true,
      self: { pid: process.pid, start: self?.start ?? 0 },
      // Start times are rounded down, so only the second before this one is certainly over.
      now: Effect.map(Clock.currentTimeMillis, (now) => now - (now % 1000) - 1),
      find,
      snapshot: System.shared((times: ReadonlyArray<number>) => scan(times.reduce((a, b) => Math.min(a, b)))),
      // The physical footprint leaves out shared code.
      memory: ({ pid }) => System.privateMemory(footprintOf(pid)),
      signal: System.signalWith(findAfresh),
    }
  },
)
