/**
 * Holds a starting Claude Code at the last moment before it reads its transcript. It is told to resume a slot, a path
 * that does not exist yet, and a Setup hook waits on a FIFO until the slot has been linked to a transcript.
 */
import { randomUUID } from "node:crypto"
import { symlinkSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import * as Outsider from "@torpor/core/process/Outsider"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Files from "../../files/Files.ts"

export interface Gate {
  /** What Claude Code is started with, in place of `--resume`. */
  readonly flags: ReadonlyArray<string>
  /** Whether it can still be opened. */
  readonly holds: () => boolean
  readonly open: (transcript: string) => Effect.Effect<void, AdapterError>
  /** Removes the slot and the FIFO. An agent that still waits finds no transcript, and exits. */
  readonly remove: Effect.Effect<void>
}

/**
 * A shell holds the FIFO, and removes both files if the host is killed: its input then ends. It unlinks the FIFO before it
 * closes it, so a hook that comes late never waits for a writer that has gone.
 */
const keeper = `
trap 'rm -f "$1" "$2"' EXIT
trap exit HUP INT PIPE TERM
mkfifo -m 600 "$1" && exec 3<>"$1" && echo && read _ && echo >&3 && read _`

/** Claude Code makes this folder just before it runs the hook, which may be after the spare has swept its other marks. */
const REMOVE_ENV_FOLDER = 'rmdir "${CLAUDE_ENV_FILE%/*}" 2>/dev/null'

const HOOK_TIMEOUT_S = 24 * 60 * 60

const failure = (cause: unknown) =>
  new AdapterError({ kind: "agent", message: `a spare's gate failed (${String(cause)})` })

/** `project` is the folder of the transcripts that it may open, since Claude Code writes new rows beside the slot. */
export const make: (
  project: string,
  temporary: string,
  tree: ProcessTree,
) => Effect.Effect<Gate, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (project, temporary, tree) {
  const name = `.torpor-${randomUUID()}`
  const [fifo, slot] = [resolve(temporary, name), join(project, `${name}.jsonl`)]
  const shell = Outsider.startScript(keeper, ["torpor-gate", fifo, slot], tree)
  const remove = Effect.andThen(Effect.forEach([slot, fifo], Files.remove), shell.closeInput)
  yield* Effect.addFinalizer(() => remove)
  if (!(yield* shell.isReady)) return yield* failure("no FIFO could be made")

  const wait = `read _ <'${fifo.replaceAll("'", `'\\''`)}'`
  const hook = { type: "command", command: `${REMOVE_ENV_FOLDER}; ${wait}`, timeout: HOOK_TIMEOUT_S }
  return {
    flags: ["--init", `--settings=${JSON.stringify({ hooks: { Setup: [{ hooks: [hook] }] } })}`, `--resume=${slot}`],
    holds: shell.isListening,
    open: (transcript) =>
      Effect.try({
        try: () => {
          symlinkSync(transcript, slot)
          shell.writeLine("")
        },
        catch: failure,
      }),
    remove,
  }
})
