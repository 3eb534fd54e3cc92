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
  /** The calls that use an id up, unless their output gives it again. */
  readonly ends: RegExp
  readonly ifLost: (ids: string) => string
}

const kinds: ReadonlyArray<Kind> = [
  {
    subject: "command sessions",
    given: /(?:^Process running with session ID |"session_id": ?)(\d+)/gm,
    ends: /write_stdin/,
    ifLost: (ids) => `These command sessions have ended, and write_stdin can no longer read their output: ${ids}.`,
  },
  {
    subject: "script cells",
    given: /^Script running with cell ID (\w+)/g,
    ends: /^wait /,
    ifLost: (ids) => `These script cells have ended, and wait can no longer read their output: ${ids}.`,
  },
  {
    subject: "subagents by id",
    given: /^\{"agent_id":"([\w-]+)"/g,
    ends: /^close_agent /,
    ifLost: (ids) =>
      `These subagents were closed. Call resume_agent before you give one more work, and do not wait for its old result: ${ids}.`,
  },
  {
    subject: "subagents by name",
    given: /^\{"task_name":"([\w/-]+)"/g,
    ends: /^close_agent /,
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
}

export const make = (emit: Launch["emit"]): Handles => {
  /** The calls that have no output yet, each as its name and its input. */
  const calls = new Map<string, string>()
  const held = new Map<Kind, ReadonlyArray<string>>()

  const onOutput = (call: string, output: string) => {
    const words = new Set(call.match(/[\w/-]+/g))
    // An agent that is resumed is as open as a new one.
    const resumed = /^resume_agent .*"id": ?("[\w-]+")/.exec(call)?.[1]
    const giving = resumed === undefined ? output : `{"agent_id":${resumed}}`
    for (const kind of kinds) {
      const before = held.get(kind) ?? []
      const kept = kind.ends.test(call) ? before.filter((id) => !words.has(id)) : before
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

  return { onLine }
}
