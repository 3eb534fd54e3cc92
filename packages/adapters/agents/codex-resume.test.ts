import { execFile, execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Rollout from "../src/agents/codex/Rollout.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import { bins } from "./support.ts"
import { codex, mode } from "./codex-fixture.ts"

describe("permissions", () => {
  const network = "sandbox_workspace_write.network_access = true"
  const profile = `permissions.mine.extends = ":workspace"`
  const granular = `approval_policy.granular = { sandbox_approval = true, rules = true, mcp_elicitations = false }`

  it.live.each([
    ["read-only", []],
    ["workspace-write+never", [`sandbox_mode = "workspace-write"`, `approval_policy = "never"`, network]],
    ["workspace-write", [`default_permissions = ":workspace"`]],
    ["mine", [`default_permissions = "mine"`, profile]],
    ["read-only+granular", [granular]],
  ] as const)("the config's own come back as they were: %s", ([permissionMode, lines]) =>
    Effect.gen(function* () {
      const { start, addConfig } = yield* codex()
      addConfig(...lines)
      const chat = yield* start()
      for (const message of ["first", "second"]) {
        yield* chat.ask(message)
        expect((yield* chat.view).accepted.permissionMode).toBe(permissionMode)
        yield* chat.unload
      }
    }),
  )

  it.live("a config that grows wider does not widen a thread", () =>
    Effect.gen(function* () {
      const { start, addConfig, inWorkspace } = yield* codex()
      const chat = yield* start()
      yield* chat.ask("hello")
      yield* chat.unload
      addConfig(`sandbox_mode = "danger-full-access"`, `approval_policy = "never"`)
      expect(yield* chat.ask("run: touch x")).toContain("Read-only file system")
      expect(existsSync(inWorkspace("x"))).toBe(false)
    }),
  )

  it.live("network access that appears in the config is refused until it is accepted", () =>
    Effect.gen(function* () {
      const { host, start, addConfig, model } = yield* codex()
      const chat = yield* start(mode("workspace-write"))
      yield* chat.ask("first")
      yield* chat.unload
      addConfig(network)
      expect((yield* Effect.flip(chat.ask("second"))).reason).toMatchObject({ _tag: "Refused", mismatch: "settings" })
      expect(yield* model.runs("second")).toBe(0)

      yield* host.recover({ thread: chat.thread, accept: true })
      yield* chat.ask("third")
      yield* chat.unload
      addConfig(`sandbox_workspace_write.writable_roots = ["/usr"]`)
      expect((yield* Effect.flip(chat.ask("fourth"))).reason).toMatchObject({ _tag: "Refused", mismatch: "settings" })
    }),
  )

  it.live("a goal does not go on under permissions that are about to be refused", () =>
    Effect.gen(function* () {
      const { host, start, addConfig, model, plainCodex, rolloutOf } = yield* codex({ mcp: true })
      const chat = yield* start(mode("workspace-write"))
      yield* chat.ask("first")
      yield* chat.unload
      const threadId = (yield* chat.view).nativeSessionId
      yield* plainCodex("thread/goal/set", { threadId, objective: "Tidy up", tokenBudget: 1 }, Schema.Unknown)
      addConfig(network)
      const rollout = yield* rolloutOf(chat)
      const before = readFileSync(rollout, "utf8")

      expect((yield* Effect.flip(chat.ask("second"))).reason).toMatchObject({ _tag: "Refused", mismatch: "settings" })
      expect(readFileSync(rollout, "utf8")).toBe(before)
      expect(yield* model.requests).toHaveLength(1)

      yield* host.recover({ thread: chat.thread, accept: true })
      yield* chat.ask("third")
      yield* chat.unload
      expect((yield* model.requests).at(-1)?.body).toContain("Tidy up")
    }),
  )

  it.live("a thread that may write does not make its project a trusted one", () =>
    Effect.gen(function* () {
      const { start, sandbox, home } = yield* codex()
      execFileSync("git", ["init", "-q"], sandbox)
      const chat = yield* start(mode("workspace-write"))
      yield* chat.ask("first")
      yield* chat.unload
      yield* chat.ask("second")
      expect(readFileSync(join(home, "config.toml"), "utf8")).not.toContain("trust")
    }),
  )

  it.live("a trusted project's own config applies, from the first turn on", () =>
    Effect.gen(function* () {
      const { start, sandbox, addConfig, inWorkspace } = yield* codex()
      addConfig(`projects."${sandbox.cwd}".trust_level = "trusted"`)
      mkdirSync(inWorkspace(".codex"))
      writeFileSync(inWorkspace(".codex/config.toml"), `model = "gpt-5.4"\nsandbox_mode = "read-only"`)
      const chat = yield* start()
      yield* chat.ask("hello")
      expect((yield* chat.view).accepted).toEqual({ model: "gpt-5.4", permissionMode: "read-only" })
    }),
  )

  it.live("each mode that is set on a loaded thread comes back after a wake", () =>
    Effect.gen(function* () {
      const { host, start, addConfig } = yield* codex()
      addConfig(
        network,
        `sandbox_workspace_write.writable_roots = ["/usr"]`,
        `default_permissions = ":read-only"`,
        profile,
      )
      const chat = yield* start()
      yield* chat.ask("hello")
      for (const permissionMode of [
        "read-only+on-request",
        "workspace-write",
        "mine",
        "danger-full-access",
        "read-only",
      ]) {
        yield* host.set({ thread: chat.thread, settings: { permissionMode } })
        yield* chat.unload
        yield* chat.ask("hello")
        expect((yield* chat.view).accepted.permissionMode).toBe(permissionMode)
      }
    }),
  )

  it.live("an unknown mode is an error that lists the modes", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* codex()).start(mode("acceptEdits"))
      const error = yield* Effect.flip(chat.ask("hello"))
      expect([error.reason._tag, error.message]).toEqual(["Invalid", expect.stringContaining("workspace-write")])
    }),
  )
})

it.live("a turn that plain Codex added is remembered, and noted once", () =>
  Effect.gen(function* () {
    const { start, sandbox } = yield* codex()
    const chat = yield* start()
    yield* chat.ask("first")
    yield* chat.unload
    const args = ["exec", "--skip-git-repo-check", "resume", (yield* chat.view).nativeSessionId!, "outside"]
    yield* Effect.callback<void>((done) => void execFile("codex", args, sandbox, () => done(Effect.void)).stdin?.end())

    expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first","outside"]`)
    yield* chat.unload
    yield* chat.ask("again")
    const notes = (yield* chat.events).flatMap((event) => (event.type === "note" ? [event.text] : []))
    expect(notes).toEqual([expect.stringMatching(/^1 turn.* outside Torpor/)])
  }),
)

it.live("an error quotes no key from the config", () =>
  Effect.gen(function* () {
    const { start, editConfig, addConfig } = yield* codex()
    editConfig((text) =>
      text.replace(
        "wire_api",
        `query_params.key = "SECRET", request_max_retries = 0, stream_max_retries = 0, wire_api`,
      ),
    )
    const failed = yield* Effect.flip((yield* start()).ask("error: 402"))
    addConfig(`mcp_servers.mine.env = "SECRET"`)
    const refused = yield* Effect.flip((yield* start()).ask("hello"))

    expect(failed.message).toContain("/v1/responses")
    expect(refused.message).toContain("config.toml")
    expect(failed.message + refused.message).not.toContain("SECRET")
  }),
)

describe("a resume is refused", () => {
  it.live.each(["deleted", "shortened"])("when the rollout was %s, and works once that is put back", (damage) =>
    Effect.gen(function* () {
      const { start, rolloutOf, pids } = yield* codex()
      const chat = yield* start()
      yield* chat.ask("first")
      yield* chat.ask("second")
      yield* chat.unload
      const path = yield* rolloutOf(chat)
      const whole = readFileSync(path, "utf8")
      expect((yield* Rollout.mark(path)).turn).not.toBeNull()
      if (damage === "deleted") rmSync(path)
      else writeFileSync(path, whole.slice(0, whole.indexOf("You said: second")))

      expect((yield* Effect.flip(chat.ask("third"))).reason).toMatchObject({ _tag: "Refused", mismatch: "history" })
      expect(yield* pids).toEqual([])
      writeFileSync(path, whole)
      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first","second"]`)
    }),
  )

  it.live("while another Codex holds the session", () =>
    Effect.gen(function* () {
      const { start, sandbox } = yield* codex()
      const holder = yield* start()
      yield* holder.ask("hello")
      const other = yield* LiveHost.make({ agent: "codex", bins, env: { CODEX_HOME: join(sandbox.home, ".codex") } })
      const chat = yield* other.start({ nativeSessionId: (yield* holder.view).nativeSessionId! })
      expect((yield* Effect.flip(chat.ask("mine"))).reason).toMatchObject({ _tag: "Refused", mismatch: "held" })
    }),
  )

  it.live("when the endpoint or the account changes, and not when a key does; no secret is stored", () =>
    Effect.gen(function* () {
      const { start, sandbox, home, editConfig } = yield* codex()
      writeFileSync(join(home, "auth.json"), JSON.stringify({ OPENAI_API_KEY: "SECRET-saved" }))
      const chat = yield* start()
      yield* chat.ask("first")
      yield* chat.unload
      yield* chat.ask("second", { env: { ...sandbox.env, OPENAI_API_KEY: "SECRET-rotated" } })

      editConfig((text) => text.replace("http://", "http://user:SECRET@").replace("/v1", "/v2?key=SECRET"))
      writeFileSync(join(home, "auth.json"), JSON.stringify({ tokens: { account_id: "acme", access_token: "SECRET" } }))
      const { message } = yield* Effect.flip(chat.ask("third"))
      expect(message).toMatch(/endpoint was .*\/v1" and is now .*\/v2", and account was "an API key" and is now "acme"/)

      const root = join(sandbox.home, "..")
      const stored = readdirSync(root).filter((name) => name.startsWith("torpor.db"))
      expect(stored.map((name) => readFileSync(join(root, name), "latin1")).join(message)).not.toContain("SECRET")
    }),
  )
})
