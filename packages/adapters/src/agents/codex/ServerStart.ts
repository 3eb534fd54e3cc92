/** Waits for MCP servers whose start cannot be seen, as behind codex-acp. A server that has started waits for input. */
import { readdir, readFile } from "node:fs/promises"
import * as Effect from "effect/Effect"
import type { ProcessError, Process } from "@torpor/core/process/ProcessTable"
import { PATIENCE_MS } from "./Servers.ts"

const LOOK_MS = 25
const QUIET_LOOKS = 4

/** Whether a thread of it is running, or waiting for a core or the disk. Where that cannot be read, none is. */
const isBusy = ({ pid }: Process) =>
  Effect.tryPromise(async () => {
    const threads = await readdir(`/proc/${pid}/task`)
    const stats = await Promise.all(threads.map((thread) => readFile(`/proc/${pid}/task/${thread}/stat`, "utf8")))
    return stats.some((stat) => /\) [RD] /.test(stat))
  }).pipe(Effect.orElseSucceed(() => false))

/** Waits until these processes have all been at rest for a moment. With none, it does not wait. */
export const awaitRest: (look: Effect.Effect<ReadonlyArray<Process>, ProcessError>) => Effect.Effect<void> =
  Effect.fnUntraced(
    function* (look: Effect.Effect<ReadonlyArray<Process>, ProcessError>) {
      for (let quiet = 0; quiet < QUIET_LOOKS; yield* Effect.sleep(LOOK_MS)) {
        const processes = yield* look
        if (processes.length === 0) return
        quiet = (yield* Effect.forEach(processes, isBusy)).includes(true) ? 0 : quiet + 1
      }
    },
    Effect.timeoutOption(PATIENCE_MS),
    (waiting) => Effect.ignore(waiting, { log: "Debug" }),
  )
