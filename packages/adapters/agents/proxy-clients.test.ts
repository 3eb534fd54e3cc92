/** The proxy under two real clients. */
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Readable, Writable } from "node:stream"
import * as acp from "@agentclientprotocol/sdk"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { asleep, EAGER } from "../../cli/test/proxyDesk.ts"
import { TORPOR } from "../../cli/test/Terminal.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { deskOf, names, wrapped } from "./proxy-agents.ts"

describe.each(names)("%s behind the proxy", (agent) => {
  const argv = [process.execPath, TORPOR, "acp", ...EAGER, "--", ...wrapped[agent].command]

  it.live("serves the SDK's client across unloads", () =>
    Effect.gen(function* () {
      const { launch, cwd, until, noAgentRuns } = yield* deskOf(agent)
      const { child } = launch(argv)
      const encoded = Readable.toWeb(child.stdout).pipeThrough(new TextEncoderStream())
      const unloaded = (id: string) =>
        until(id, ({ state }) => state === "unloaded").pipe(
          Effect.andThen(asleep({ child })),
          Effect.andThen(noAgentRuns),
          Effect.runPromise,
        )
      const seen = { text: "", approvals: 0 }
      const { session } = acp.methods.agent

      const client = acp
        .client({ name: "test" })
        .onRequest(acp.methods.client.session.requestPermission, ({ params }) => {
          seen.approvals++
          const { optionId } = params.options.find(({ kind }) => kind === "allow_once")!
          return { outcome: { outcome: "selected", optionId } }
        })
        .onNotification(acp.methods.client.session.update, ({ params: { update } }) => {
          if (update.sessionUpdate === "agent_message_chunk" && update.content.type === "text")
            seen.text += update.content.text
        })
      yield* Effect.promise(() =>
        client.connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), encoded), async (editor) => {
          await editor.request(acp.methods.agent.initialize, { protocolVersion: 1, clientCapabilities: {} })
          const { sessionId } = await editor.request(session.new, { cwd, mcpServers: [] })
          await editor.request(session.setMode, { sessionId, modeId: wrapped[agent].asking })
          for (const text of ["hello", "run: touch made", "recall"]) {
            await editor.request(session.prompt, { sessionId, prompt: [{ type: "text", text }] })
            await unloaded(sessionId)
          }
        }),
      )

      expect(seen).toEqual({ approvals: 1, text: expect.stringContaining(`["hello","run: touch made"]`) })
      expect(existsSync(join(cwd, "made"))).toBe(true)
    }),
  )

  it.live("serves acpx across unloads, and across its own restarts", () =>
    Effect.gen(function* () {
      const { launch, cwd, json, sandbox, noAgentRuns } = yield* deskOf(agent)
      mkdirSync(join(sandbox.home, ".acpx"))
      writeFileSync(join(sandbox.home, ".acpx/config.json"), JSON.stringify({ agents: { torpor: { argv } } }))
      const acpx = (ttl: string, ...args: Array<string>) =>
        Effect.map(
          launch(["acpx", "--approve-all", "--format", "quiet", "--ttl", ttl, "torpor", ...args], { input: "" }).ended,
          (ended) => {
            expect(ended.code, ended.stderr).toBe(0)
            return ended.stdout
          },
        )
      const threads = (test: (thread: any) => boolean) =>
        eventually(json("ps"), (all) => all.length > 0 && all.every(test))

      yield* acpx("1", "sessions", "new")
      expect(yield* acpx("1", "hello")).toContain("You said: hello")
      yield* noAgentRuns

      yield* acpx("0", "run: touch made")
      yield* threads(({ state }) => state === "unloaded")
      yield* eventually(Witness.sleepers(sandbox), ({ length }) => length > 0)

      expect(yield* acpx("0", "recall")).toContain(`["hello","run: touch made"]`)
      expect(existsSync(join(cwd, "made"))).toBe(true)
    }),
  )
})
