/** One program runs on plain Claude Code, on a drop-in that stays loaded, and on one that sleeps between any two steps. */
import { appendFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Compare from "../src/testing/twin/Compare.ts"
import { flatten } from "../src/testing/twin/Facts.ts"
import * as Noise from "../src/testing/twin/Noise.ts"
import * as Workspace from "../src/testing/twin/Workspace.ts"
import { allow, counter, desk, type Program, type Through } from "./sdk-fixture.ts"

const uuid = (digit: number) => `${digit}0000000-0000-4000-8000-000000000000` as const

const steps = (cwd: string): Record<string, (program: Program) => Effect.Effect<unknown>> => ({
  "a message": (_) => _.say("hello"),
  "the program's own MCP server": (_) => _.say("mcp: own count"),
  "the same server again": (_) => _.say("mcp: own count", { uuid: uuid(1) }),
  "a stdio server": (_) => _.say('mcp: quick echo {"text":"hi"}'),
  "a read": (_) => _.say(`tool: Read {"file_path":"${cwd}/notes.txt"}`),
  "an edit of what was read": (_) =>
    _.say(`tool: Edit {"file_path":"${cwd}/notes.txt","old_string":"first","new_string":"1st"}`, { uuid: uuid(2) }),
  "a rewind of files": (_) => _.call((query) => query.rewindFiles(uuid(2))),
  "another model": (_) => _.call((query) => query.setModel("opus")),
  "another effort": (_) => _.call((query) => query.applyFlagSettings({ effortLevel: "low" })),
  "an approval": (_) => _.say("run: touch approved"),
  "plan mode": (_) => _.call((query) => query.setPermissionMode("plan")),
  "an interrupt of nothing": (_) => _.call((query) => query.interrupt()),
  "a plan": (_) => _.say("think: a plan"),
  "a slash command": (_) => _.say("/compact"),
  "the memory of it all": (_) => _.say("recall"),
  "a new conversation": (_) => _.say("/clear"),
  "its first message": (_) => _.say("recall"),
})

/** What differs between any two runs: times, a pid, and an estimate of tokens that counts such things. */
const isNoise = (key: string) => /(_ms|Ms|_at|At|timestamp)$|^(pid|messaging_socket_path|post_tokens)$/.test(key)

/** A compaction names the transcript's last rows, and a wake adds one that no message shows. */
const namesRows = (key: string) => key === "all_uuids" || key === "logical_parent_uuid"

const play = Effect.fnUntraced(function* (through: Through) {
  const { open, model, sandbox, cwd, thread } = yield* desk(through, {
    furnish: ["quick", "hooks", "repository", "rules"],
  })
  const log = (line: string) => appendFileSync(join(cwd, "callbacks.log"), `${line}\n`)
  const program = yield* open({
    systemPrompt: { type: "preset", preset: "claude_code", append: "Mind the gap." },
    agents: { helper: { description: "Helps.", prompt: "Help." } },
    mcpServers: { own: counter() },
    hooks: { PreToolUse: [{ hooks: [async (input: any) => (log(`hook ${input.tool_name}`), {})] }] },
    canUseTool: (tool, ...rest) => (log(`asked ${tool}`), allow(tool, ...rest)),
    // Torpor always waits for the MCP servers. On a slow machine, plain Claude Code would begin without them.
    env: { MCP_CONNECTION_NONBLOCKING: "0" },
    enableFileCheckpointing: true,
    includePartialMessages: true,
    extraArgs: { "replay-user-messages": null },
  })
  yield* program.call((query) => query.initializationResult())

  const withoutNoise = Noise.filter(sandbox, model.url)
  const clean = (where: string, value: unknown) =>
    flatten(where, value).map((fact) => ({ ...fact, text: withoutNoise(fact.text) }))
  const outcomes = new Map<
    string,
    { answer: unknown; requests: Array<ReturnType<typeof clean>>; files: ReturnType<typeof clean> }
  >()
  for (const [name, step] of Object.entries(steps(cwd))) {
    yield* program.rest
    const earlier = (yield* model.requests).length
    const answer = withoutNoise(JSON.stringify((yield* step(program)) ?? null))
    const requests = (yield* model.requests).slice(earlier).filter(({ side }) => !side)
    const files = Workspace.files(sandbox).map((fact) => ({ ...fact, text: withoutNoise(fact.text) }))
    outcomes.set(name, { answer, requests: requests.map(({ body }) => clean("request", JSON.parse(body))), files })
  }
  yield* program.rest
  const generations = through === "plain" ? 1 : (yield* thread).generation
  const exit = yield* program.quit
  const withoutIds = Noise.filter(sandbox, model.url)
  const seen = JSON.stringify(program.messages, (key, value) => (isNoise(key) || namesRows(key) ? undefined : value))
  return { outcomes, generations, end: { exit, stderr: program.stderr() }, messages: JSON.parse(withoutIds(seen)) }
}, Effect.scoped)

it.live(
  "the program and the model see the same on plain Claude Code, loaded, and woken at every step",
  () =>
    Effect.gen(function* () {
      const [plain, loaded, woken] = yield* Effect.all([play("plain"), play("patient"), play("eager")], {
        concurrency: 3,
      })
      // The first start, and a wake for each step but the interrupt.
      expect([loaded.generations, woken.generations]).toEqual([1, plain.outcomes.size])
      expect(plain.outcomes.get("the same server again")!.answer).toContain("call 2")

      for (const [name, expected] of plain.outcomes) {
        expect(loaded.outcomes.get(name), name).toEqual(expected)
        const { answer, requests, files } = woken.outcomes.get(name)!
        expect([answer, requests.length], name).toEqual([expected.answer, expected.requests.length])
        expect([
          ...Compare.facts(`the files after ${name}`, [expected.files, files]),
          ...requests.flatMap((request, at) => Compare.facts(`a request of ${name}`, [expected.requests[at], request])),
        ]).toEqual([])
      }
      for (const { messages, end } of [loaded, woken]) {
        expect(messages).toEqual(plain.messages)
        expect(end).toEqual(plain.end)
      }
    }),
  300_000,
)
