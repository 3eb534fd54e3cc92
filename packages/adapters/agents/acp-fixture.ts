import { readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { ThreadView } from "@torpor/core/model/View"
import type { Event } from "@torpor/core/model/Event"
import * as MockModel from "../src/testing/MockModel.ts"

export const tool = (name: string, input: object) => `tool: ${name} ${JSON.stringify(input)}`

/** Codex asks before it runs a command only if the model wants to leave the sandbox. */
export const escalating: MockModel.Script = (request) => {
  const cmd = request.toolResult === undefined ? /^run: (touch .+)/.exec(request.prompt ?? "")?.[1] : undefined
  if (cmd === undefined) return MockModel.steered(request)
  return { tool: "exec_command", input: { cmd, sandbox_permissions: "require_escalated", justification: "A test." } }
}

/** A shell that runs until the workspace has a file named `finish`. */
export const UNTIL_FINISH = "sh -c 'until [ -e finish ]; do sleep 0.2; done'"

export const finish = (cwd: string) => writeFileSync(join(cwd, "finish"), "")

/** The agent's own file of a session. */
export const historyFile = (home: string, sessionId: string) =>
  readdirSync(home, { recursive: true, encoding: "utf8" })
    .filter(
      (name) =>
        name.endsWith(".jsonl") && [sessionId, sessionId.slice(0, 8)].some((id) => name.endsWith(`${id}.jsonl`)),
    )
    .map((name) => join(home, name))[0]!

/** The turns that the agent began by itself and completed. */
export const ownTurns = (events: ReadonlyArray<Event>) => {
  const asked = events.flatMap((event) => (event.type === "message" ? event.turn : []))
  return events.filter((event) => event.type === "turn" && event.state === "completed" && !asked.includes(event.turn))
}

export const kinds = ({ blockers }: ThreadView) => blockers.map(({ kind }) => kind)

/** Qwen Code keeps the machine awake with a process of its own, which goes a moment after the turn. */
export const hasNoJob = (view: ThreadView) => !kinds(view).includes("job")
