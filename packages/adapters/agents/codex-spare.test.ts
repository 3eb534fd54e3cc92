import { copyFileSync, existsSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Linux from "@torpor/core/process/Linux"
import * as ProcessTree from "@torpor/core/process/ProcessTree"
import { ThreadId } from "@torpor/core/model/Thread"
import * as Codex from "../src/dialects/app-server/Codex.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { codex } from "./codex-fixture.ts"
import * as Proc from "../src/testing/witness/Linux.ts"
import { bins } from "./support.ts"

type Codex = Effect.Success<ReturnType<typeof codex>>

const settings = { model: "gpt-5.4", thinking: "low", permissionMode: "workspace-write" }
const spares = (count: number) => ({ executionConnections: { spares: count } })

const agentOf = (chat: LiveHost.LiveThread) =>
  Effect.map(chat.view, ({ processes }) => processes.find(({ role }) => role === "agent")!.pid)

const parked = ({ host }: Codex) =>
  LiveHost.eventually(
    Effect.map(host.list({}), ({ hosts }) => hosts[0]?.spares[0]?.pids[0]),
    Boolean,
  ).pipe(Effect.map((pid) => pid!))

/** Codex opens its databases after it has read its config. */
const hasStarted = (pid: number) =>
  Effect.try(() => Proc.descriptors(pid).some((fd) => Proc.link(pid, `fd/${fd}`)?.includes("queue"))).pipe(
    Effect.orElseSucceed(() => false),
  )

/** The same conversation, with instructions and a skill that appear while the thread is unloaded. */
const secondRequest = Effect.fnUntraced(function* (count: number) {
  const live = yield* codex({ config: spares(count), mcp: true })
  live.editConfig((text) => text.replace("tiny = {", "tiny = { required = true,"))
  const chat = yield* live.start({ settings })
  yield* chat.ask("first")
  yield* chat.unload
  const spare = count > 0 ? yield* parked(live) : undefined
  if (spare !== undefined) yield* LiveHost.eventually(hasStarted(spare), Boolean)

  writeFileSync(join(live.home, "AGENTS.md"), "Be brief.")
  writeFileSync(live.inWorkspace("AGENTS.md"), "Be kind.")
  mkdirSync(join(live.home, "skills", "knit"))
  writeFileSync(
    join(live.home, "skills", "knit", "SKILL.md"),
    "---\nname: knit\ndescription: Knits.\n---\nKnits socks.",
  )
  yield* chat.ask("Use $knit")
  if (spare !== undefined) expect(yield* agentOf(chat)).toBe(spare)
  yield* chat.unload

  const { body } = (yield* live.model.requests).at(-1)!
  return body
    .replaceAll(join(live.sandbox.home, ".."), "ROOT")
    .replace(/[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}/g, "ID")
    .replace(/\b1\d{9}(\d{3}|\.\d+)?\b/g, "TIME")
})

it.live("a wake into a spare asks the model what a cold wake asks", () =>
  Effect.gen(function* () {
    const cold = yield* secondRequest(0)
    for (const words of ["Be brief.", "Be kind.", "Knits socks."]) expect(cold).toContain(words)
    expect(JSON.parse(yield* secondRequest(1))).toEqual(JSON.parse(cold))
  }),
)

it.live("a spare serves another thread of the folder, with that thread's history and settings", () =>
  Effect.gen(function* () {
    const live = yield* codex()
    const [one, other] = [yield* live.start({ settings }), yield* live.start()]
    yield* one.ask("one")
    yield* one.unload
    yield* other.ask("other")
    yield* live.configure(spares(1))
    yield* other.unload
    const spare = yield* parked(live)

    expect(yield* one.ask("recall")).toBe(`Earlier you said: ["one"]`)
    expect(yield* agentOf(one)).toBe(spare)
    expect((yield* one.view).accepted).toEqual(settings)
  }),
)

const changes: Record<string, (live: Codex, spare: number) => Effect.Effect<unknown>> = {
  "the config changed": (live) => Effect.sync(() => live.addConfig("hide_agent_reasoning = true")),
  "the login changed": ({ home }) =>
    Effect.sync(() => writeFileSync(join(home, "auth.json"), `{"OPENAI_API_KEY":"x"}`)),
  "another binary was installed": ({ sandbox }, spare) =>
    Effect.sync(() => {
      const binary = join(sandbox.home, "codex")
      copyFileSync(Proc.link(spare, "exe")!, `${binary}-new`)
      renameSync(`${binary}-new`, binary)
    }),
  "the spare died": ({ pids }, spare) =>
    Effect.andThen(
      Witness.kill(spare),
      LiveHost.eventually(pids, () => !Proc.pids().includes(spare)),
    ),
}

it.live.each(Object.keys(changes))("the wake is cold when %s", (change) =>
  Effect.gen(function* () {
    const live = yield* codex()
    const binary = join(live.sandbox.home, "codex")
    symlinkSync(
      join(
        bins.find((folder) => existsSync(join(folder, "codex")))!,
        "codex",
      ),
      binary,
    )
    yield* live.configure({ ...spares(1), agents: { codex: { command: [binary] } } })
    const chat = yield* live.start()
    yield* chat.ask("first")
    yield* chat.unload
    const spare = yield* parked(live)

    yield* changes[change]!(live, spare)
    expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
    expect(yield* agentOf(chat)).not.toBe(spare)
  }),
)

it.live("there is no spare behind a wrapper, with the user's arguments, or with a login in the keyring", () =>
  Effect.gen(function* () {
    const { sandbox, addConfig } = yield* codex()
    const session = { threadId: ThreadId.make("t"), cwd: sandbox.cwd, resume: null, settings: {}, checkpoint: null }
    const like = { session, env: sandbox.env, tree: yield* ProcessTree.make(Linux.make()) }
    const wrapper = join(sandbox.home, "codex")
    writeFileSync(wrapper, `#!/bin/sh\nexec codex "$@"\n`, { mode: 0o755 })

    expect(yield* Codex.spare([wrapper], like)).toBeUndefined()
    expect(yield* Codex.spare(["codex", "--profile", "mine"], like)).toBeUndefined()
    addConfig(`cli_auth_credentials_store = "keyring"`)
    expect(yield* Codex.spare(["codex"], like)).toBeUndefined()
  }),
)
