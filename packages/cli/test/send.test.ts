import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as Terminal from "./Terminal.ts"
import { hasty } from "./trouble.ts"

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

const options = ["Redis", "Postgres"].map((label) => ({ label, description: label }))
const questions = [{ question: "Which one?", header: "Store", multiSelect: false, options }]
const WHICH_STORE = `tool: AskUserQuestion ${JSON.stringify({ questions })}`

it.live("takes its message from words, stdin, a file and attachments, in the folder's thread", () =>
  Effect.gen(function* () {
    const { run, ok, json, sandbox, model } = yield* Terminal.make()
    writeFileSync(join(sandbox.cwd, "note.txt"), "from a file")
    writeFileSync(join(sandbox.cwd, "dot.png"), Buffer.from(PIXEL, "base64"))

    expect(yield* run(["send", "two", "words"])).toEqual({
      code: 0,
      stdout: "You said: two words\n",
      stderr: "Unloading is off. `torpor config set mode enforce` turns it on.\n",
    })
    expect(yield* run(["send"], { input: "piped\n" })).toEqual({ code: 0, stdout: "You said: piped\n", stderr: "" })
    expect((yield* run(["send", "Review:", "-"], { input: "a diff" })).stdout).toBe("You said: Review:\n\na diff\n")
    expect(yield* ok("send", "--file", "note.txt")).toBe("You said: from a file\n")
    yield* ok("send", "--attach", "dot.png", "--attach", "note.txt", "look")

    const { body } = (yield* model.requests).findLast(({ side }) => !side)!
    expect(body).toContain("image/png")
    expect(body).toContain(join(sandbox.cwd, "note.txt"))
    expect(yield* json("ps")).toMatchObject([{ name: "work", cwd: sandbox.cwd, generation: 1 }])
  }),
)

it.live("runs a message once, however often its id is sent", () =>
  Effect.gen(function* () {
    const { ok, fails, model } = yield* Terminal.make()

    expect(yield* ok("send", "--no-wait", "--message-id", "m1", "hello")).toBe("m1\n")
    expect(yield* ok("send", "--message-id", "m1", "hello")).toBe("You said: hello\n")
    const events = (yield* ok("send", "--json", "--message-id", "m1", "hello")).trim().split("\n")

    expect(JSON.parse(events.at(-1)!)).toMatchObject({ type: "turn", turn: "m1", state: "completed" })
    expect(yield* fails(2, ["send", "--message-id", "m1", "other"])).toContain("another message")
    expect(yield* model.runs("hello")).toBe(1)
  }),
)

it.live("says in one line what is wrong", () =>
  Effect.gen(function* () {
    const { fails, sandbox } = yield* Terminal.make({ config: { agents: { codex: { command: ["no-such-codex"] } } } })
    mkdirSync(join(sandbox.cwd, "other"))

    expect(yield* fails(2, ["send"], { input: " \n" })).toContain("empty")
    expect(yield* fails(2, ["send", "--file", "nothing.txt"])).toContain("nothing.txt")
    expect(yield* fails(2, ["send", "--aprove", "all", "hi"])).toContain("--approve")
    expect(yield* fails(2, ["send", "--cwd", "nowhere", "hi"])).toContain("nowhere does not exist")
    expect(yield* fails(2, ["send", "--agent", "clod", "hi"])).toContain("claude-code")
    expect(yield* fails(2, ["send", "--agent", "codex", "--cwd", "other", "hi"])).toContain("no-such-codex")
    expect(yield* fails(1, ["send", "error: 402"])).toContain("failed")
  }),
)

it.live("keeps no thread whose agent could not start, so the next try may name another", () =>
  Effect.gen(function* () {
    const { ok, fails, json } = yield* Terminal.make({ config: { agents: { codex: { command: ["no-such-codex"] } } } })

    yield* fails(2, ["send", "--agent", "codex", "hi"])

    expect(yield* json("ps")).toEqual([])
    expect(yield* ok("send", "hi")).toBe("You said: hi\n")
  }),
)

it.live("takes an option's number from a second client as that option", () =>
  Effect.gen(function* () {
    const { start, ok } = yield* Terminal.make()

    const asked = start(["send", WHICH_STORE])
    yield* asked.sees("--answer")
    yield* ok("approve", "work", "--answer", "2")

    expect((yield* asked.ended).stdout).toMatch(/Done: .*Postgres/)
  }),
)

it.live.skipIf(!Terminal.hasPty)("approves nothing by what was typed before the request was shown", () =>
  Effect.gen(function* () {
    const { onPty } = yield* Terminal.make()

    const approval = onPty(["send", "run: touch made"])
    approval.child.stdin.write("y\nalways\n")
    yield* approval.sees("Allow?")
    approval.child.stdin.write("n\n")

    expect((yield* approval.ended).stdout).toContain("· denied")
  }),
)

it.live("leaves an approval waiting, for a second client to answer", () =>
  Effect.gen(function* () {
    const { start, run, ok, fails } = yield* Terminal.make()

    const first = start(["send", "-t", "my api", "run: touch made && echo yes"])
    expect(yield* first.sees("`torpor approve 'my api'`")).toContain("touch made && echo yes")
    expect(yield* ok("ps")).toMatch(/my api .* busy .* approval/)
    expect(yield* ok("why", "my api")).toContain("command: touch made && echo yes")
    expect(yield* fails(6, ["unload", "my api"])).toContain("approval")
    const behind = start(["send", "-t", "my api", "next"])
    yield* behind.sees("The message is queued")
    yield* ok("approve", "my api")
    expect((yield* behind.ended).stdout).toBe("You said: next\n")
    expect(yield* first.ended).toMatchObject({ code: 0, stdout: "Done: yes\n" })
    expect(yield* fails(2, ["approve", "my api"])).toContain("No approval")

    const second = start(["send", "-t", "my api", "run: touch denied"])
    yield* second.sees("torpor approve")
    yield* ok("approve", "my api", "--deny")
    yield* second.ended
    const third = yield* run(["send", "-t", "my api", "--approve", "all", "run: touch too && ls"])
    expect(third.stdout).toBe("Done: made\ntoo\n")
    expect(third.stderr).toMatch(/^• .*touch too/)
  }),
)

it.live.skipIf(!Terminal.hasPty)("asks approvals and questions inline on a terminal", () =>
  Effect.gen(function* () {
    const { onPty } = yield* Terminal.make()

    const approval = onPty(["send", "run: touch made && echo yes"], { NO_COLOR: "1" })
    yield* approval.sees("Allow?")
    approval.child.stdin.write("y\n")
    const { code, stdout } = yield* approval.ended
    expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining("Done: yes") })
    expect(stdout).not.toMatch(/\[\d+m/)

    const question = onPty(["send", WHICH_STORE])
    yield* question.sees("a number")
    question.child.stdin.write("2\n")
    expect((yield* question.ended).stdout).toMatch(/Done: .*Postgres/)
  }),
)

it.live("cancels the turn on Ctrl-C, and ends with 130 when another client does", () =>
  Effect.gen(function* () {
    const { start, ok, model, until } = yield* Terminal.make()

    const interrupted = start(["send", "wait: 50000"])
    yield* model.asked("wait: 50000")
    interrupted.child.kill("SIGINT")
    expect((yield* interrupted.ended).code).toBe(130)
    yield* until("work", ({ state }) => state === "idle")

    const cancelled = start(["send", "wait: 50001"])
    yield* model.asked("wait: 50001")
    expect(yield* ok("cancel", "work")).toBe("Cancelled 1 turn.\n")
    expect((yield* cancelled.ended).code).toBe(130)
    expect((yield* ok("read", "work")).match(/was cancelled/g)).toHaveLength(2)
  }),
)

it.live("lets no control character from an agent through, and ends quietly on a closed pipe", () =>
  Effect.gen(function* () {
    const evil = "a\x1b]0;title\x07b\x9b2Jc\rd\u202ee"
    const script: MockModel.Script = (request) =>
      request.prompt === "evil" ? { text: evil } : MockModel.steered(request)
    const { start, ok, json, until } = yield* Terminal.make({ script })

    const printed = [yield* ok("send", "evil"), yield* ok("read", "work"), yield* ok("read", "work", "--json")]
    for (const text of printed) expect(text).not.toMatch(/[^\P{Cc}\n]|\u202e/u)
    expect(printed[0]).toBe("a\\u001b]0;title\\u0007b\\u009b2Jcd\\u202ee\n")
    expect(JSON.stringify(yield* json("read", "work"))).toContain(JSON.stringify(evil))

    for (const args of [["send", "chunks: 50"], ["read", "work", "--follow"], ["ps"]]) {
      const { child, ended } = start(args)
      child.stdout.destroy()
      expect(yield* ended).toMatchObject({ code: 0, stderr: "" })
    }
    yield* until("work", ({ state }) => state === "idle")
    expect(yield* ok("read", "work", "-n", "1")).toContain("48 49")
  }),
)

it.live("an approval outlives its sender, and keeps the thread loaded until another client answers", () =>
  Effect.gen(function* () {
    const { start, ok, until } = yield* Terminal.make({ config: hasty })
    const sending = start(["send", "run: touch made && echo yes"])
    yield* sending.sees("torpor approve")
    sending.child.kill("SIGKILL")
    yield* ok("send", "-t", "other", "hello")
    yield* until("other", ({ state }) => state === "unloaded")

    yield* ok("approve", "work")

    expect((yield* until("work", ({ state }) => state === "unloaded")).generation).toBe(1)
    expect(yield* ok("read", "work")).toContain("Done: yes")
  }),
)
