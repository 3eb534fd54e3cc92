/**
 * Later models call their tools from scripts, and a script may outlive its turn. No method or notification of Codex
 * shows one. Its runner does, with a thread for each script, and so does the rollout, though not a script's own end.
 */
import { readdir, readFile } from "node:fs/promises"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { members } from "@torpor/core/process/Census"
import type { Process } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Rollout from "./Rollout.ts"

/** How `codex-code-mode-host` and each of its script threads are named, as far as the system keeps a name. */
const NAME = "codex-code-mode"

export const isRunner = ({ name }: Process): boolean => name.startsWith(NAME)

/** Fails on a system that does not list threads, and if one ends meanwhile. */
const runsScript = ({ pid }: Process) =>
  Effect.tryPromise(async () => {
    const others = (await readdir(`/proc/${pid}/task`)).filter((thread) => thread !== String(pid))
    const names = await Promise.all(others.map((thread) => readFile(`/proc/${pid}/task/${thread}/comm`, "utf8")))
    return names.some((name) => name.startsWith(NAME))
  })

const Wait = Schema.Struct({
  call_id: Schema.String,
  name: Schema.Literal("wait"),
  arguments: Schema.fromJsonString(Schema.Struct({ cell_id: Schema.String })),
})
const Parts = Schema.TupleWithRest(Schema.Tuple([Schema.Struct({ text: Schema.String })]), [Schema.Unknown])
const Output = Schema.Struct({ call_id: Schema.String, output: Schema.Union([Schema.String, Parts]) })

const steps = Rollout.payloads(/"Script |"wait"/, Schema.Union([Wait, Output]))

/** The scripts that were left running since that time, and that no later `wait` of the model saw end. */
export const leftRunning: (rollout: string, since: number) => Effect.Effect<ReadonlyArray<string>, AdapterError> =
  Effect.fnUntraced(function* (rollout, since) {
    const cells = new Set<string>()
    const waits = new Map<string, string>()
    yield* Stream.runForEach(steps(rollout, since), (step) =>
      Effect.sync(() => {
        if ("arguments" in step) return void waits.set(step.call_id, step.arguments.cell_id)
        const status = typeof step.output === "string" ? step.output : step.output[0].text
        const [, cell] = /^Script running with cell ID (\S+)/.exec(status) ?? []
        if (cell !== undefined) cells.add(cell)
        else if (/^Script (completed|failed|terminated)/.test(status)) cells.delete(waits.get(step.call_id) ?? "")
      }),
    )
    return [...cells]
  })

// No job stands behind it, so it has a timer's ways out: wait, ask the agent, or force.
const running: Finding = { kind: "timer", detail: "a script of Codex's exec tool is still running" }
const unseen: Finding = { kind: "unknown", detail: "Codex left a script running, and has not seen it end" }

/**
 * Finds the scripts in a tree. Where threads cannot be read, it goes by the `rollouts` of the tree's sessions, from
 * `since`, the epoch milliseconds at which Codex was started.
 */
export const probe: (
  tree: ProcessTree,
  rollouts: ReadonlyArray<string>,
  since: number,
) => Effect.Effect<ReadonlyArray<Finding>, AdapterError> = Effect.fnUntraced(function* (tree, rollouts, since) {
  const census = yield* Effect.mapError(tree.census, ({ message }) => new AdapterError({ kind: "agent", message }))
  const byRollouts = Effect.forEach(rollouts, (path) => leftRunning(path, since)).pipe(
    Effect.map((cells) => (cells.flat().length > 0 ? [unseen] : [])),
  )
  return yield* Effect.forEach(members(census).filter(isRunner), runsScript).pipe(
    Effect.map((busy) => (busy.includes(true) ? [running] : [])),
    Effect.catch(() => byRollouts),
  )
})
