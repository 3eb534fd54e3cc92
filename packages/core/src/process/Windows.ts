import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { makeSnapshot, ProcessError, type ProcessTable } from "./ProcessTable.ts"
import * as System from "./System.ts"

const POWERSHELL = `${process.env.SystemRoot ?? "C:\\Windows"}\\System32\\WindowsPowerShell\\v1.0\\powershell.exe`

const QUERY = `ConvertTo-Json -Compress @(Get-CimInstance Win32_Process | Where-Object CreationDate | ForEach-Object { @{
  pid = $_.ProcessId; parent = $_.ParentProcessId; name = $_.Name; bytes = $_.PrivatePageCount
  start = ([DateTimeOffset]$_.CreationDate).ToUnixTimeMilliseconds() } })`

const Row = Schema.Struct({
  pid: Schema.Int,
  parent: Schema.Int,
  name: Schema.String,
  bytes: Schema.Number,
  start: Schema.Int,
})
const decode = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Array(Row)))

/**
 * The process table of Windows, from PowerShell. It can tell whether a known process lives, and who its children are.
 * It cannot read a marker, so a process that has lost its parent is lost, and no idle verdict can be given.
 */
export const make: (run?: System.Run) => Effect.Effect<ProcessTable["Service"], ProcessError> = Effect.fnUntraced(
  function* (run: System.Run = System.run) {
    const list = Effect.gen(function* () {
      const text = yield* run(POWERSHELL, ["-NoProfile", "-NonInteractive", "-Command", QUERY])
      const all = Option.getOrUndefined(decode(text))
      if (all === undefined) return yield* new ProcessError({ message: "the output of PowerShell is not understood" })
      return all.map((row) => ({ ...row, group: row.pid, marker: null }))
    })
    const rows = System.shared(() => list)
    const find = (pid: number) => Effect.map(rows(undefined), (all) => all.find((row) => row.pid === pid))
    // Start times are dates, so no process of another boot can match one.
    const bootId = "windows"
    return {
      bootId,
      limitation: "on Windows, a process that has lost its parent cannot be found",
      self: { pid: process.pid, start: (yield* find(process.pid))?.start ?? 0 },
      // Windows stamps a process with a clock that lags by up to one tick of 16 ms.
      now: Effect.map(Clock.currentTimeMillis, (now) => now - 20),
      find,
      snapshot: () => Effect.map(rows(undefined), (all) => makeSnapshot(bootId, all)),
      memory: ({ pid }) => System.privateMemory(Effect.map(find(pid), (row) => row?.bytes)),
      signal: System.signalWith(find),
    }
  },
)
