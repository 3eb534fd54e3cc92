import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import * as MockModel from "../src/testing/MockModel.ts"

const post = (model: MockModel.MockModel, path: string, body: object | string) =>
  Effect.tryPromise(async (signal) => {
    const response = await fetch(model.url + path, {
      method: "POST",
      headers: { "x-api-key": "dummy" },
      body: typeof body === "string" ? body : JSON.stringify(body),
      signal,
    })
    return { status: response.status, body: await response.text() }
  })

const events = (body: string): Array<any> =>
  [...body.matchAll(/^data: (\{.*)$/gm)].map((match) => JSON.parse(match[1]!))

/** One conversation in each dialect: "first" with an image, "On it." with a tool call, its result "ok", then "second". */
const dialects = [
  {
    name: "anthropic",
    path: (_stream: boolean) => "/v1/messages?beta=true",
    body: (stream: boolean, tool: string) => ({
      model: "m",
      stream,
      thinking: { type: "adaptive" },
      output_config: { effort: "high" },
      tools: [{ name: tool }],
      messages: [
        { role: "user", content: [{ type: "image" }, { type: "text", text: "first" }] },
        { role: "assistant", content: [{ type: "text", text: "On it." }, { type: "tool_use" }] },
        {
          role: "user",
          content: [
            { type: "tool_result", content: "ok" },
            { type: "text", text: "second" },
          ],
        },
      ],
    }),
    shell: { name: "Bash", input: { command: "ls", run_in_background: true } },
    streamed: (all: Array<any>) => ({
      thinking: all.flatMap((event) => event.delta?.thinking ?? []),
      chunks: all.flatMap((event) => event.delta?.text ?? []),
      name: all.find((event) => event.content_block?.name).content_block.name,
      input: JSON.parse(all.map((event) => event.delta?.partial_json ?? "").join("")),
    }),
    whole: { content: [{ type: "text", text: "ab" }], stop_reason: "end_turn" },
  },
  {
    name: "responses",
    path: () => "/v1/responses",
    body: (stream: boolean, tool: string) => ({
      model: "m",
      stream,
      reasoning: { effort: "high" },
      tools: [{ type: "function", name: tool }],
      input: [
        { role: "developer", content: "Be brief." },
        { role: "user", content: [{ type: "input_image" }, { type: "input_text", text: "first" }] },
        { role: "assistant", content: [{ type: "output_text", text: "On it." }] },
        { type: "function_call" },
        { type: "function_call_output", output: "ok" },
        { role: "user", content: "second" },
      ],
    }),
    shell: { name: "exec_command", input: { cmd: "ls", yield_time_ms: 250 } },
    streamed: (all: Array<any>) => {
      const deltas = (kind: string) =>
        all.filter(({ type }) => type === `response.${kind}.delta`).map(({ delta }) => delta)
      const call = all.at(-1).response.output.at(-1)
      return {
        thinking: deltas("reasoning_summary_text"),
        chunks: deltas("output_text"),
        name: call.name,
        input: JSON.parse(call.arguments),
      }
    },
    whole: { status: "completed", output: [{ content: [{ text: "ab" }] }] },
  },
  {
    name: "chat",
    path: () => "/v1/chat/completions",
    body: (stream: boolean, tool: string) => ({
      model: "m",
      stream,
      reasoning_effort: "high",
      tools: [{ function: { name: tool } }],
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: [{ type: "image_url" }, { type: "text", text: "first" }] },
        { role: "assistant", content: "On it.", tool_calls: [{}] },
        { role: "tool", content: "ok" },
        { role: "user", content: "second" },
      ],
    }),
    shell: { name: "run_shell_command", input: { command: "ls", is_background: true } },
    streamed: (all: Array<any>) => {
      const field = (name: string) => all.flatMap((event) => event.choices[0].delta[name] ?? [])
      const call = field("tool_calls")[0].function
      return {
        thinking: field("reasoning_content"),
        chunks: field("content"),
        name: call.name,
        input: JSON.parse(call.arguments),
      }
    },
    whole: { choices: [{ message: { content: "ab" }, finish_reason: "stop" }] },
  },
  {
    name: "gemini",
    path: (stream: boolean) => `/v1beta/models/m:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
    body: (_stream: boolean, tool: string) => ({
      generationConfig: { thinkingConfig: { thinkingLevel: "HIGH" } },
      tools: [{ functionDeclarations: [{ name: tool }] }],
      contents: [
        { role: "user", parts: [{ inlineData: { mimeType: "image/png" } }, { text: "first" }] },
        { role: "model", parts: [{ text: "Hmm.", thought: true }, { text: "On it." }, { functionCall: {} }] },
        { role: "user", parts: [{ functionResponse: { response: { output: "ok" } } }, { text: "second" }] },
      ],
    }),
    shell: { name: "run_shell_command", input: { command: "ls", is_background: true } },
    streamed: (all: Array<any>) => {
      const parts = all.flatMap((event) => event.candidates[0].content.parts)
      const { name, args } = parts.at(-1).functionCall
      return {
        thinking: parts.filter((part) => part.thought).map((part) => part.text),
        chunks: parts.filter((part) => !part.thought).flatMap((part) => part.text ?? []),
        name,
        input: args,
      }
    },
    whole: { candidates: [{ content: { parts: [{ text: "a" }, { text: "b" }] }, finishReason: "STOP" }] },
  },
]

describe.each(dialects)("the $name dialect", ({ name, path, body, shell, streamed, whole }) => {
  it.effect("records the exact request and reads it in neutral terms", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      const sent = JSON.stringify({ ...body(true, shell.name), padding: "é".repeat(500_000) }, null, 1)
      yield* post(model, path(true), sent)
      expect(yield* model.requests).toMatchObject([
        {
          dialect: name,
          body: sent,
          headers: { "x-api-key": "dummy" },
          model: "m",
          userTexts: ["first", "second"],
          assistantTexts: ["On it."],
          toolResults: ["ok"],
          prompt: "second",
          tools: [shell.name],
          thinking: true,
          effort: "high",
          images: 1,
          side: false,
        },
      ])
    }),
  )

  it.effect("streams thinking, each chunk, and a call of the shell tool on offer", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make(() => ({
        thinking: "Hmm.",
        text: ["a\n\n", "b"],
        shell: "ls",
        background: true,
      }))
      const reply = yield* post(model, path(true), body(true, shell.name))
      expect(streamed(events(reply.body))).toEqual({ thinking: ["Hmm."], chunks: ["a\n\n", "b"], ...shell })
    }),
  )

  it.effect("answers in one document when the agent does not stream", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make(() => ({ text: ["a", "b"] }))
      const reply = yield* post(model, path(false), body(false, shell.name))
      expect(JSON.parse(reply.body)).toMatchObject(whole)
    }),
  )
})

const user = (content: unknown) => ({ role: "user", content })
const assistant = (content: unknown) => ({ role: "assistant", content })
const afterTool = (result: string) => [
  assistant([{ type: "tool_use" }]),
  user([{ type: "tool_result", content: result }]),
]

const ask = (model: MockModel.MockModel, messages: Array<object>, tools = ["Bash"]) =>
  post(model, "/v1/messages", { model: "m", messages, tools: tools.map((name) => ({ name })) }).pipe(
    Effect.map(({ status, body }) => ({ status, ...JSON.parse(body) })),
  )

describe("the default script", () => {
  it.effect.each([
    ["hello", [{ text: "You said: hello" }]],
    ["run: echo hi", [{ name: "Bash", input: { command: "echo hi", run_in_background: false } }]],
    ["background: sleep 9", [{ name: "Bash", input: { command: "sleep 9", run_in_background: true } }]],
    [`tool: Read {"path":"a"}`, [{ name: "Read", input: { path: "a" } }]],
    ["tool: CronList", [{ name: "CronList", input: {} }]],
    ["chunks: 3", [{ text: "0 1 2 " }]],
    ["think: why", [{ thinking: "why" }, { text: "Thought about it." }]],
  ] as const)("is steered by the message: %j", ([message, content]) =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      expect(yield* ask(model, [user(message)])).toMatchObject({ content })
    }),
  )

  it.effect("recalls earlier messages without what the agent injected", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      const reminder = "<system-reminder>\nBe brief.\n</system-reminder>"
      const reply = yield* ask(model, [user(`${reminder}\nmango`), assistant("Yes."), user("recall"), user(reminder)])
      expect(reply.content[0].text).toBe(`Earlier you said: ["mango"]`)
    }),
  )

  it.effect("ends the turn after a tool result, and does not repeat a command when the agent wakes itself", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      const turn = [user("background: true"), ...afterTool("started")]
      const woken = [...turn, assistant("Done."), user("<task-notification>ended</task-notification>")]
      expect((yield* ask(model, turn)).content).toEqual([{ type: "text", text: "Done: started" }])
      expect((yield* ask(model, woken)).content).toEqual([{ type: "text", text: "Noted." }])
    }),
  )

  it.effect("waits on the server's clock", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      const reply = yield* Effect.forkChild(ask(model, [user("wait: 3600000")]))
      yield* model.asked("wait: 3600000")
      yield* TestClock.adjust("1 hour")
      expect((yield* Fiber.join(reply)).content[0].text).toBe("Waited.")
    }),
  )

  it.effect.each([
    ["error: 529", 529, "told to fail with 529"],
    ["tool: Read {oops", 400, "not a JSON object"],
    ["background: true", 400, "no background shell tool"],
  ] as const)("fails with a cause: %j", ([message, status, cause]) =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      expect(yield* ask(model, [user(message)], ["bash"])).toMatchObject({
        status,
        error: { message: expect.stringContaining(cause) },
      })
    }),
  )
})

describe("the server", () => {
  it.effect("counts a message's runs, not its follow-ups, later turns or side requests", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make()
      const message = user("run: ls")
      yield* ask(model, [message])
      yield* ask(model, [message, ...afterTool("a.txt")])
      yield* ask(model, [message, assistant("Done."), user("next")])
      yield* ask(model, [message], [])
      yield* post(model, "/v1/messages/count_tokens", { model: "m", messages: [message], tools: [{ name: "Bash" }] })
      expect(yield* model.runs("run: ls")).toBe(1)

      yield* ask(model, [message])
      expect(yield* model.runs("run: ls")).toBe(2)
    }),
  )

  it.effect("gives titles and memory extraction to the side script", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make(
        () => ({ text: "turn" }),
        () => ({ text: "side" }),
      )
      const title = yield* ask(model, [user("hello")], [])
      const memory = yield* ask(model, [user("hello"), assistant("Hi."), user("Managed memory has TWO directories.")])
      expect([title.content[0].text, memory.content[0].text]).toEqual(["side", "side"])
    }),
  )

  it.effect("calls a tool in a namespace by its dotted name", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make(({ tools }) => ({ tool: tools[0]!, input: {} }))
      const tools = [{ type: "namespace", name: "agents", tools: [{ type: "function", name: "spawn" }] }]
      const reply = yield* post(model, "/v1/responses", { model: "m", input: [user("go")], tools })
      expect(JSON.parse(reply.body).output).toMatchObject([{ namespace: "agents", name: "spawn" }])
    }),
  )

  it.effect("holds a reply back until the script lets it go", () =>
    Effect.gen(function* () {
      const held = yield* Deferred.make<MockModel.Reply>()
      const model = yield* MockModel.make(() => Deferred.await(held))
      const reply = yield* Effect.forkChild(ask(model, [user("hello")]))
      expect((yield* model.asked("hello")).prompt).toBe("hello")
      yield* Deferred.succeed(held, { text: "At last." })
      expect((yield* Fiber.join(reply)).content[0].text).toBe("At last.")
    }),
  )

  it.effect("interrupts the script when the agent hangs up", () =>
    Effect.gen(function* () {
      const interrupted = yield* Deferred.make<boolean>()
      const model = yield* MockModel.make(() =>
        Effect.onInterrupt(Effect.never, () => Deferred.succeed(interrupted, true)),
      )
      const reply = yield* Effect.forkChild(ask(model, [user("hello")]))
      yield* model.asked("hello")
      yield* Fiber.interrupt(reply)
      expect(yield* Deferred.await(interrupted)).toBe(true)
    }),
  )

  it.effect("closes with a reply still held back", () =>
    Effect.gen(function* () {
      const reply = yield* Effect.scoped(
        Effect.gen(function* () {
          const model = yield* MockModel.make(() => Effect.never)
          const reply = yield* Effect.forkChild(post(model, "/v1/messages", dialects[0]!.body(true, "Bash")))
          yield* model.asked("second")
          return reply
        }),
      )
      // The agent sees either a dropped connection or a 503, whichever comes first.
      const outcome = yield* Effect.match(Fiber.join(reply), {
        onFailure: () => "dropped",
        onSuccess: ({ status }) => status,
      })
      expect(["dropped", 503]).toContain(outcome)
    }),
  )

  it.effect("names the cause of a bad request, an unknown path and a script that throws", () =>
    Effect.gen(function* () {
      const model = yield* MockModel.make(() => {
        throw new Error("boom")
      })
      expect(yield* post(model, "/v1/messages", { model: "m" })).toEqual({
        status: 400,
        body: expect.stringContaining("messages"),
      })
      expect(yield* post(model, "/v1/other", {})).toEqual({ status: 404, body: expect.stringContaining("/v1/other") })
      expect((yield* ask(model, [user("hello")])).error.message).toContain("boom")
    }),
  )
})
