/** One conversation, three times: with plain Codex, behind the drop-in, and behind the drop-in with an unload after each step. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Client, Frame } from "../../cli/test/codexClient.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import * as Compare from "../src/testing/twin/Compare.ts"
import { type Fact, flatten } from "../src/testing/twin/Facts.ts"
import * as Noise from "../src/testing/twin/Noise.ts"
import * as Workspace from "../src/testing/twin/Workspace.ts"
import { site } from "./codex-dropin-fixture.ts"
import { tool } from "./codex-fixture.ts"

const lookup = { type: "function", name: "lookup", description: "Looks it up.", inputSchema: { type: "object" } }

const opening = {
  sandbox: "danger-full-access",
  approvalPolicy: "untrusted",
  developerInstructions: "Sign every answer.",
  config: { "mcp_servers.stateful.enabled": false, "shell_environment_policy.set.TARGET": "staging" },
  dynamicTools: [lookup],
}

const services = {
  "item/commandExecution/requestApproval": () => ({ decision: "acceptForSession" }),
  "mcpServer/elicitation/request": () => ({ action: "accept", content: {} }),
  "item/tool/call": () => ({ success: true, contentItems: [{ type: "inputText", text: "found" }] }),
}

const steps: ReadonlyArray<(client: Client, threadId: string) => Effect.Effect<unknown>> = [
  (client, id) => client.ask(id, "hello"),
  (client, id) => client.ask(id, "run: echo $TARGET >> log.txt"),
  (client, id) => client.ask(id, "run: echo $TARGET >> log.txt", { effort: "low", summary: "concise" }),
  (client, id) => client.ask(id, tool("lookup", {})),
  (client, threadId) => client.call("turn/start", { threadId, input: "not a list" }),
  (client, id) => client.ask(id, "error: 400"),
  (client, id) => client.ask(id, 'mcp: quick echo {"text":"hi"}', { approvalPolicy: "never" }),
  (client, threadId) => client.call("thread/goal/get", { threadId }),
  (client, threadId) => client.call("no/such/method", { threadId }),
  (client) => client.call("thread/resume", { threadId: "00000000-0000-0000-0000-000000000000" }),
  (client, id) => client.ask(id, "recall"),
  (client, threadId) => client.call("thread/read", { threadId }),
]

/** What differs from run to run: times, file names and ids that count. */
const VOLATILE = /(At|Ms)$|^(jsonrpc|processId|path|revision|requestId|installationId|sha)$/
/** An account's flag that Codex shows for a loaded thread only, and an item's `source`, which depends on whether Codex asked. */
const LOST_AT_A_CLOSE = /^(answer.*\.daybreakProgramPropagationEnrolled|frame\.params\.item\.source)$/
/** The order of the other news is not fixed, and whether Codex notices its own skills being written is not either. */
const isConversation = ({ method }: Frame) => method === undefined || /^(item|turn)\//.test(method)

const play = Effect.fnUntraced(function* (how: "plain" | "loaded" | "unloaded") {
  // The model repeats the start of a result, which has Codex's measurements in it.
  const script: MockModel.Script = (_) =>
    MockModel.steered({ ..._, toolResult: _.toolResult && Noise.withoutMeasurements(_.toolResult) })
  const furnish = ["quick", "stateful", "hooks", "repository", "rules", "plugin"] as const
  const { plain, dropIn, unload, model, sandbox } = yield* site({ furnish, script })
  const client = yield* (how === "plain" ? plain : dropIn)(services)
  const id = yield* client.open(opening)
  yield* client.sees("mcpServer/startupStatus/updated", ({ status }) => status === "ready")
  for (const step of steps) {
    yield* step(client, id)
    if (how === "unloaded") yield* unload(id)
  }

  const facts = (all: ReadonlyArray<Fact>) => {
    const clean = Noise.filter(sandbox, model.url)
    return all.map(({ where, text }) => ({ where, text: clean(text) }))
  }
  const stable = (frame: Frame) =>
    JSON.parse(JSON.stringify(frame, (key, value) => (VOLATILE.test(key) ? undefined : value)))
  const said = client.frames.filter(isConversation).filter(({ method }) => !/outputDelta/.test(method))
  const requests = (yield* model.requests).filter(({ side }) => !side)
  return {
    answers: facts(flatten("answer", said.filter(({ method }) => !method).map(stable))),
    turns: facts(
      flatten(
        "frame",
        said.filter(({ method }) => method).map(({ method, params }) => stable({ method, params })),
      ),
    ),
    news: [
      ...new Set(
        client.frames.flatMap((frame) =>
          isConversation(frame) || frame.method === "skills/changed" ? [] : frame.method,
        ),
      ),
    ].toSorted((a, b) => a.localeCompare(b)),
    requests: facts(requests.flatMap(({ body }) => flatten("request", JSON.parse(body)))),
    files: Workspace.files(sandbox),
  }
}, Effect.scoped)

it.live(
  "a client and the model see the same with plain Codex, with a thread that stays loaded, and with its unloaded twin",
  () =>
    Effect.gen(function* () {
      const [plain, loaded, unloaded] = yield* Effect.all([play("plain"), play("loaded"), play("unloaded")], {
        concurrency: 3,
      })

      for (const [one, other] of [
        [plain, loaded],
        [loaded, unloaded],
      ] as const) {
        const counts = ({ where }: Fact) => other === loaded || !LOST_AT_A_CLOSE.test(where)
        const parts = ["answers", "turns", "requests", "files"] as const
        expect(
          parts.flatMap((part) => Compare.facts(part, [one[part].filter(counts), other[part].filter(counts)])),
        ).toEqual([])
        expect(other.news).toEqual(one.news)
      }
      expect(JSON.stringify(unloaded.files)).toContain("staging\\nstaging")
    }),
)
