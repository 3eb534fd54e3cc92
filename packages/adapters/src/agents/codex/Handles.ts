/**
 * What the model may refer to that lives only in Codex's memory: values that scripts stored, the unread output of
 * commands and scripts, and subagents. No notification shows the first two, so all are read from the rollout.
 */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Launch } from "@torpor/core/adapter/Adapter"

interface Kind {
  readonly subject: string
  /** Finds the ids in a tool's output. */
  readonly given: RegExp
  /** The ids that a call uses up, unless its output gives them again. */
  readonly usedUp: (call: string, output: string) => ReadonlyArray<string>
  readonly ifLost: (ids: string) => string
}

const wordsIf = (pattern: RegExp) => (call: string) => (pattern.test(call) && call.match(/[\w/-]+/g)) || []

const cells: Kind = {
  subject: "script cells",
  given: /^Script running with cell ID (\w+)/g,
  usedUp: (call, output) =>
    (/^Script (completed|failed|terminated)/.test(output) && /^wait .*"cell_id":\s*"(\w+)"/s.exec(call)?.slice(1)) ||
    [],
  ifLost: (ids) => `These script cells have ended, and wait can no longer read their output: ${ids}.`,
}

const kinds: ReadonlyArray<Kind> = [
  {
    subject: "command sessions",
    given: /(?:^Process running with session ID |"session_id": ?)(\d+)/gm,
    usedUp: wordsIf(/write_stdin/),
    ifLost: (ids) => `These command sessions have ended, and write_stdin can no longer read their output: ${ids}.`,
  },
  cells,
  {
    subject: "subagents by id",
    given: /^\{"agent_id":"([\w-]+)"/g,
    usedUp: wordsIf(/^close_agent /),
    ifLost: (ids) =>
      `These subagents were closed. Call resume_agent before you give one more work, and do not wait for its old result: ${ids}.`,
  },
  {
    subject: "subagents by name",
    given: /^\{"task_name":"([\w/-]+)"/g,
    usedUp: wordsIf(/^close_agent /),
    ifLost: (ids) => `list_agents no longer shows these subagents, but followup_task still reaches them: ${ids}.`,
  },
]

const STORED = "The values that your scripts kept with store() are gone, and load() returns undefined for them."

const Text = Schema.optionalKey(Schema.String)
const Call = Schema.Struct({ call_id: Schema.String, name: Schema.String, arguments: Text, input: Text })
const Output = Schema.Struct({
  call_id: Schema.String,
  output: Schema.Union([Schema.String, Schema.Array(Schema.Struct({ text: Text }))]),
})
const decode = Schema.decodeOption(Schema.fromJsonString(Schema.Struct({ payload: Schema.Union([Call, Output]) })))

export interface Handles {
  /** Takes the next line of the rollout, and tells the host what the model now relies on. */
  readonly onLine: (line: string) => void
  /** The scripts that were left running, and that no `wait` of the model has seen end. */
  readonly scripts: () => ReadonlyArray<string>
}

export const make = (emit: Launch["emit"]): Handles => {
  /** The calls that have no output yet, each as its name and its input. */
  const calls = new Map<string, string>()
  const held = new Map<Kind, ReadonlyArray<string>>()

  const onOutput = (call: string, output: string) => {
    // An agent that is resumed is as open as a new one.
    const resumed = /^resume_agent .*"id": ?("[\w-]+")/.exec(call)?.[1]
    const giving = resumed === undefined ? output : `{"agent_id":${resumed}}`
    for (const kind of kinds) {
      const before = held.get(kind) ?? []
      const kept = before.filter((id) => !kind.usedUp(call, output).includes(id))
      const ids = [...new Set([...kept, ...Array.from(giving.matchAll(kind.given), ([, id = ""]) => id)])]
      if (ids.join() === before.join()) continue
      held.set(kind, ids)
      emit({ _tag: "Relies", subject: kind.subject, ifLost: ids.length === 0 ? null : kind.ifLost(ids.join(", ")) })
    }
  }

  const onLine = (line: string) => {
    const step = line.includes('"call_id"') ? Option.getOrUndefined(decode(line))?.payload : undefined
    if (step === undefined) return
    if ("name" in step) {
      calls.set(step.call_id, `${step.name} ${step.arguments ?? step.input}`)
      const stores = step.name === "exec" && /\bstore\s*\(/.test(step.input ?? "")
      if (stores) emit({ _tag: "Relies", subject: "stored values", ifLost: STORED })
      return
    }
    const output = typeof step.output === "string" ? step.output : step.output.map(({ text }) => text).join("\n")
    onOutput(calls.get(step.call_id) ?? "", output)
    calls.delete(step.call_id)
  }

  return { onLine, scripts: () => held.get(cells) ?? [] }
}
