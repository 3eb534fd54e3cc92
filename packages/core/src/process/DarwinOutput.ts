/** Parses what `ps` and `top` print on macOS. */
import type { Process } from "./ProcessTable.ts"

export const COLUMNS = "pid=,ppid=,pgid=,uid=,state=,ucomm=,lstart=,command="

export interface Row extends Omit<Process, "marker"> {
  readonly uid: number
  /** Its arguments, and with `-E` its environment behind them. Nothing marks where that begins. */
  readonly text: string
}

/** A name is printed raw, so it may hold line breaks. It has 16 bytes at most, which is too few to hold the date behind it. */
const ROW = /\s*(\d+) +(\d+) +(\d+) +(-?\d+) +(\S+) +([^]{0,16}?) +(\w{3} \w{3} +\d+ [\d:]{8} \d{4}) *([^\n]*)\n?/gy

/** The live processes. If any row is not understood there is no answer, since it might be the one that matters. */
export const parseRows = (output: string): ReadonlyArray<Row> | undefined => {
  const matches = [...output.matchAll(ROW)]
  const understood = matches.reduce((length, [row]) => length + row.length, 0)
  const rows = matches
    .filter(([, , , , , state = ""]) => !state.startsWith("Z"))
    .map(([, pid, parent, group, uid, , name = "", started, text = ""]) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      uid: Number(uid),
      start: Date.parse(`${started} UTC`),
      name,
      text: text.trimEnd(),
    }))
  return output.slice(understood).trim() === "" && rows.every(({ start }) => start >= 0) ? rows : undefined
}

/** Parses `ps -o pid=,command=`, which escapes line breaks. */
export const parseCommands = (output: string): ReadonlyMap<number, string> =>
  new Map(Array.from(output.matchAll(/^ *(\d+) +([^\n]*)/gm), ([, pid, text = ""]) => [Number(pid), text.trimEnd()]))

const UNITS = "BKMGT"

/** Parses `top -l 1 -stats pid,mem`, whose sizes look like `812K` or `25M+`. */
export const parseFootprints = (output: string): ReadonlyMap<number, number> =>
  new Map(
    Array.from(output.matchAll(/^\s*(\d+)[*-]?\s+([\d.]+)([BKMGT])[+-]?\s*$/gm), ([, pid, size, unit = "B"]) => [
      Number(pid),
      Math.round(Number(size) * 1024 ** UNITS.indexOf(unit)),
    ]),
  )
