/** One script goes to the plain agent, and through the proxy with unloads between its steps. */
import { readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import schema from "@agentclientprotocol/sdk/schema/v1/schema.unstable.json" with { type: "json" }
import { describe, expect, it } from "@effect/vitest"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Effect from "effect/Effect"
import { type Frame, prompt, type Serve } from "../../cli/test/proxyClient.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import { deskOf, type Name, names, wrapped } from "./proxy-agents.ts"

const files: Record<string, Serve> = {
  "craft/drainMidTurnQueue": () => ({ messages: [], hasQueuedPrompt: false }),
  "fs/read_text_file": () => ({ content: "" }),
  "fs/write_text_file": ({ params }) => (writeFileSync(params.path, params.content), {}),
}

interface Step {
  readonly method: string
  /** All that the client got, up to and with the response. */
  readonly frames: ReadonlyArray<Frame>
}

const play = Effect.fnUntraced(function* (agent: Name, through: "plain" | "proxy") {
  const { asking, choices, shownAs, write } = wrapped[agent]
  const desk = yield* deskOf(agent)
  const { cwd, model } = desk
  const editor = through === "plain" ? desk.plain(files) : desk.proxy(undefined, files)
  const steps: Array<Step> = []
  let sessionId: string | undefined

  const step = Effect.fnUntraced(function* (
    method: string,
    params: object,
    meanwhile: Effect.Effect<unknown> = Effect.void,
  ) {
    // Only the agent knows which options another model has, so the model is changed while it runs.
    const unloads = through === "proxy" && !("configId" in params && params.configId === "model")
    if (unloads && sessionId !== undefined) yield* Effect.andThen(desk.unload(sessionId), desk.noAgentRuns)
    const from = editor.frames.length
    const response = editor.begin(method, params)
    yield* meanwhile
    const answer = yield* response
    steps.push({ method, frames: editor.frames.slice(from, editor.frames.indexOf(answer) + 1) })
    return answer
  })

  const fs = { readTextFile: true, writeTextFile: true }
  yield* step("initialize", { protocolVersion: 1, clientCapabilities: { fs }, _meta: { editor: "test" } })
  const id: string = (yield* step("session/new", { cwd, mcpServers: [] })).result.sessionId
  yield* step("session/prompt", prompt(id, "hello"))
  sessionId = id
  yield* step("session/prompt", prompt(id, "think: hard"))
  yield* step("session/set_mode", { sessionId, modeId: asking })
  yield* step("session/prompt", prompt(id, "run: touch approved"))
  yield* step("session/prompt", prompt(id, write(join(cwd, "note.txt"))))
  for (const [configId, value] of Object.entries(choices)) {
    yield* step("session/set_config_option", { sessionId, configId, value })
  }
  yield* step("session/load", { sessionId, cwd, mcpServers: [] })
  yield* step("_unknown/method", { sessionId })
  yield* step("session/prompt", prompt(id, "recall"))
  const cancel = Effect.sync(() => editor.send({ method: "session/cancel", params: { sessionId } }))
  const isAsked = eventually(model.runs("wait: 600000"), (runs) => runs > 0)
  yield* step("session/prompt", prompt(id, "wait: 600000"), Effect.andThen(isAsked, cancel))
  yield* step("_unknown/method", {})

  expect(readFileSync(join(cwd, "note.txt"), "utf8")).toBe("note")
  expect(yield* model.asked("recall")).toMatchObject(shownAs)
  expect((yield* editor.quit).code).toBe(0)
  return { steps, root: dirname(cwd), all: editor.frames }
}, Effect.scoped)

/** What an agent announces at a time of its own choosing, and again whenever it starts. */
const isStatus = ({ id, method, params }: Frame) =>
  id === undefined &&
  (/status_update$|^qwen\/notify\/session\//.test(method) ||
    /^(available_commands|usage|session_info|config_option|current_mode)_update$/.test(params.update?.sessionUpdate))

/** Leaves out what differs between any two runs: ids, paths, ports, clocks, and figures that count since the agent's start. */
const steady = (value: unknown, root: string) =>
  JSON.parse(
    JSON.stringify(value, (key, value) =>
      /^(durationMs|executionDurationMs|baseUrl|startedAt|endedAt|timestamp|pid|usage|quota)$/.test(key)
        ? undefined
        : value,
    )
      .replaceAll(root, "ROOT")
      .replace(/[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}/g, "ID")
      .replace(/(PGID:|Chunk ID:|Wall time:) [\w.]+/g, "$1"),
  )

/** A history as an editor draws it: each message whole, and each tool call as it ended. */
const drawn = (frames: ReadonlyArray<Frame>) => {
  const entries: Array<Frame> = []
  for (const update of frames.flatMap(({ params }) => params?.update ?? [])) {
    const { sessionUpdate: kind, toolCallId, content, status } = update
    const last = entries.at(-1)
    const call = entries.find((entry) => toolCallId !== undefined && entry.toolCallId === toolCallId)
    if (call !== undefined) call.status = status ?? call.status
    else if (toolCallId !== undefined) entries.push({ toolCallId, status })
    else if (last?.kind === kind) last!.text += content.text
    else if (content?.text) entries.push({ kind, text: content.text })
  }
  return entries
}

const seen = ({ steps, root }: Effect.Success<ReturnType<typeof play>>) =>
  steps.map(({ method, frames }) => {
    const news = frames.filter((frame) => !isStatus(frame)).map((frame): Frame => ({ ...frame, id: undefined }))
    if (method !== "session/load") return steady({ method, news }, root)
    const { configOptions, modes, models } = news.at(-1)!.result
    return steady({ method, history: drawn(news), configOptions, modes, models }, root)
  })

const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(schema, "acp")

/** The SDK's complaints about a body. It has none about a method that it does not know. */
const complaints = (method: string, isResponse: boolean, body: unknown) =>
  Object.entries<Frame>(schema.$defs)
    .filter(([name, definition]) => definition["x-method"] === method && name.endsWith("Response") === isResponse)
    .flatMap(([name]) => (ajv.validate(`acp#/$defs/${name}`, body) ? [] : [`${name}: ${ajv.errorsText()}`]))

describe.each(names)("%s", (agent) => {
  it.live("looks the same to a client through the proxy, with unloads in between", () =>
    Effect.gen(function* () {
      const plain = yield* play(agent, "plain")
      const proxied = yield* play(agent, "proxy")

      expect(seen(proxied)).toEqual(seen(plain))

      const methods = (frames: ReadonlyArray<Frame>) => new Set(frames.flatMap(({ method }) => method ?? []))
      // Qwen Code sends this hint, which has no content, whenever it has read a session from disk.
      expect([...methods(plain.all), "qwen/notify/session/goal-changed"]).toEqual(
        expect.arrayContaining([...methods(proxied.all)]),
      )
      expect(methods(proxied.all)).toContain("session/request_permission")
      if (agent === "qwen-code") expect(methods(proxied.all)).toContain("fs/write_text_file")

      const results = proxied.steps.map(({ method, frames }) => ({ method, result: frames.at(-1)?.result }))
      expect(results.flatMap(({ method, result }) => (result ? complaints(method, true, result) : []))).toEqual([])
      expect(proxied.all.flatMap(({ method, params }) => (method ? complaints(method, false, params) : []))).toEqual([])
    }),
  )
})
