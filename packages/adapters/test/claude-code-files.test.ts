import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { identify, settingsFiles } from "../src/agents/claude/Identity.ts"
import { durableTimers } from "../src/agents/claude/Work.ts"
import * as Transcript from "../src/agents/claude/Transcript.ts"

/** A throwaway folder with these files. An object is written as JSON. */
const folderWith = Effect.fnUntraced(function* (files: Record<string, string | object>) {
  const root = mkdtempSync(join(tmpdir(), "torpor-"))
  yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(root, { recursive: true })))
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true })
    writeFileSync(join(root, name), typeof content === "string" ? content : JSON.stringify(content))
  }
  return root
})

describe("Claude Code's identity", () => {
  it.effect("holds no credential, query or key", () =>
    Effect.gen(function* () {
      const HOME = yield* folderWith({})
      const ANTHROPIC_BASE_URL = "https://me:secret@proxy.example/claude/?token=secret"

      expect(yield* identify({ HOME, ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY: "secret" }, HOME)).toEqual({
        provider: "anthropic",
        endpoint: "https://proxy.example/claude",
        configFolder: join(HOME, ".claude"),
        account: "an API key",
      })
      expect((yield* identify({ HOME, ANTHROPIC_BASE_URL: "me:secret@proxy" }, HOME)).endpoint).toBe("not a URL")
    }),
  )

  it.effect("names the login of the config folder in use", () =>
    Effect.gen(function* () {
      const login = (accountUuid: string) => ({
        projects: { history: '"oauthAccount": { "accountUuid": "quoted" }' },
        oauthAccount: { accountUuid, emailAddress: "me@example.com", organizationUuid: "org" },
      })
      const HOME = yield* folderWith({ ".claude.json": login("home"), "work/.claude.json": login("work") })

      expect((yield* identify({ HOME }, HOME)).account).toBe("home in org")
      expect((yield* identify({ HOME, CLAUDE_CONFIG_DIR: "work" }, HOME)).account).toBe("work in org")

      writeFileSync(join(HOME, ".claude.json"), JSON.stringify(login("another")))
      expect((yield* identify({ HOME }, HOME)).account).toBe("another in org")
    }),
  )

  it.effect("lets managed settings win, in the order of their names", () =>
    Effect.gen(function* () {
      const dropIns = Object.fromEntries(
        ["b.json", "a.json", "a.bak"].map((name) => [`managed-settings.d/${name}`, {}]),
      )
      const HOME = yield* folderWith({
        ...dropIns,
        ".claude/settings.json": { env: { ANTHROPIC_BASE_URL: "https://mine.example" } },
        ".claude/remote-settings.json": { env: { ANTHROPIC_BASE_URL: "https://company.example" } },
      })

      expect((yield* identify({ HOME }, "/")).endpoint).toContain("company.example")
      expect(settingsFiles({ HOME }, "/", HOME).slice(3, -1)).toEqual(
        ["managed-settings.json", "managed-settings.d/a.json", "managed-settings.d/b.json"].map((_) => join(HOME, _)),
      )
    }),
  )

  it.effect("sees a provider that a settings file selects", () =>
    Effect.gen(function* () {
      const HOME = yield* folderWith({ ".claude/settings.json": { env: { CLAUDE_CODE_USE_BEDROCK: 1 } } })

      expect(yield* identify({ HOME, AWS_PROFILE: "team" }, "/")).toMatchObject({
        provider: "bedrock",
        account: "team",
      })
    }),
  )
})

describe("a transcript", () => {
  const row = (uuid: string, content: unknown) => `${JSON.stringify({ type: "user", uuid, message: { content } })}\n`

  it.effect("finds its mark wherever a read happens to begin", () =>
    Effect.gen(function* () {
      const first = row("first", "é".repeat(100_000))
      const folder = yield* folderWith({ "projects/elsewhere/id.jsonl": "" })
      const file = join(folder, "projects/elsewhere/id.jsonl")
      const place = { folder, cwd: "/work", sessionId: "id" }
      const rest = (row("marked", "") + row("later", "") + row("result", [{ type: "tool_result" }])).length

      for (const shift of [-2, -1, 0, 1, 2, 100_000]) {
        writeFileSync(file, first + row("marked", ""))
        const mark = (yield* Transcript.lastMessage(place))!
        appendFileSync(
          file,
          row("later", "x".repeat(2 ** 16 - rest + shift)) + row("result", [{ type: "tool_result" }]),
        )

        expect(mark).toEqual({ uuid: "marked", offset: Buffer.byteLength(first) })
        expect(yield* Transcript.verify(place, mark)).toBe(file)
        expect(yield* Transcript.promptsAfter(place, mark)).toEqual(["later"])
      }
    }),
  )

  it.effect.runIf(process.platform === "linux")(
    "on Linux, is not held by a process that merely has a dead holder's pid",
    () =>
      Effect.gen(function* () {
        const folder = yield* folderWith({
          [`sessions/${process.pid}.json`]: { pid: process.pid, sessionId: "id", procStart: "1" },
        })

        expect(Transcript.holders(folder)).toEqual([])
      }),
  )
})

describe("the project's durable cron jobs", () => {
  it.effect("hold the session that made them and the process that runs them, and no other", () =>
    Effect.gen(function* () {
      const cwd = yield* folderWith({
        ".claude/scheduled_tasks.json": { tasks: [{ id: "a", cron: "* * * * *", createdBySessionId: "maker" }] },
        ".claude/scheduled_tasks.lock": { pid: 2 },
      })

      expect(durableTimers(cwd, "maker", 1)).toMatchObject([{ kind: "timer" }])
      expect(durableTimers(cwd, "runner", 2)).toMatchObject([{ kind: "timer" }])
      expect(durableTimers(cwd, "bystander", 3)).toEqual([])
    }),
  )

  it.effect("are unknown if their file cannot be read", () =>
    Effect.gen(function* () {
      const cwd = yield* folderWith({ ".claude/scheduled_tasks.json": "{" })

      expect(durableTimers(cwd, "id", 1)).toMatchObject([{ kind: "unknown" }])
    }),
  )
})
