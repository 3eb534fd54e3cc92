/** `torpor codex`: Codex's own UI, in tmux. */
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { TORPOR } from "../../cli/test/Terminal.ts"
import * as Arguments from "../src/agents/codex/Arguments.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import * as Proc from "../src/testing/witness/Linux.ts"
import { isBlockedBy, site, TORPOR_CODEX } from "./codex-dropin-fixture.ts"

const desk = Effect.fnUntraced(function* (options?: Parameters<typeof site>[0]) {
  const place = yield* site(options)
  const { sandbox, env, torpor } = place
  const folders = ["one", "two"].map(place.inWorkspace)
  for (const folder of folders) mkdirSync(folder)
  place.addConfig(
    ...folders.map((folder) => `projects."${folder}".trust_level = "trusted"`),
    `notice.model_migrations."gpt-5.5" = "gpt-6-sol"`,
  )
  const tmux = (...args: Array<string>) =>
    execFileSync("tmux", ["-u", "-S", join(sandbox.home, "tmux"), "-f", "/dev/null", ...args], {
      env,
      encoding: "utf8",
    })
  tmux("new-session", "-d", "-s", "first", "cat")
  let count = 0

  const start = Effect.fnUntraced(function* (folder: string, program: string, args: Array<string>) {
    const name = `tab${++count}`
    const command = ["sh", "-c", '"$@"; echo "exit $?"; cat', "sh", process.execPath, program, ...args]
    tmux("new-session", "-d", "-s", name, "-x", "160", "-y", "40", "-c", place.inWorkspace(folder), ...command)
    const screen = Effect.sync(() => tmux("capture-pane", "-p", "-J", "-t", name))
    const sees = (text: string) => eventually(screen, (shown) => shown.includes(text))
    const type = (text: string) =>
      Effect.andThen(
        Effect.sync(() => tmux("send-keys", "-t", name, "-l", text)),
        sees(text),
      )
    // The UI takes an Enter right after other keys for a part of a paste. The End key tells it that the paste is over.
    const enter = Effect.sync(() => tmux("send-keys", "-t", name, "End", "Enter"))
    yield* sees("? for shortcuts")
    yield* sees(`/${folder}`)
    return {
      screen,
      sees,
      type,
      enter,
      say: (text: string) => Effect.andThen(type(text), enter),
      close: () => tmux("kill-session", "-t", name),
    }
  })

  const threadIn = (folder: string) => {
    const find = Effect.map(torpor.list({}), ({ threads }) =>
      threads.find(({ cwd }) => cwd === place.inWorkspace(folder)),
    )
    return Effect.map(
      eventually(find, (thread) => Boolean(thread?.nativeSessionId)),
      (thread) => thread!.nativeSessionId!,
    )
  }
  const appServers = Effect.map(Witness.pids(sandbox), (pids) =>
    pids.filter((pid) => Proc.read(pid, "cmdline").endsWith("\0app-server\0")),
  )
  const tab = (folder: string, ...args: Array<string>) => start(folder, TORPOR_CODEX, args)
  return { ...place, start, tab, threadIn, appServers }
})

it.live("tabs share one server, each with its own folder and options, and notice no unload", () =>
  Effect.gen(function* () {
    const { tab, threadIn, appServers, unload, servers, model, home, until, inWorkspace } = yield* desk({
      furnish: ["quick"],
    })
    const [one, two] = yield* Effect.all([tab("one", "--yolo"), tab("two", "-m", "gpt-5.4", "-s", "read-only")], {
      concurrency: 2,
    })
    yield* one.say("run: pwd")
    yield* two.say("from the second")
    yield* Effect.all([one.sees("Done: "), two.sees("You said: from the second")])
    const ids = yield* Effect.all([threadIn("one"), threadIn("two")])

    const views = yield* Effect.forEach(ids, (id) => until(id, ({ blockers }) => blockers.length === 0))
    expect(views).toMatchObject([
      { accepted: { model: "gpt-5.5", permissionMode: "danger-full-access" } },
      { accepted: { model: "gpt-5.4", permissionMode: "read-only" } },
    ])
    expect((yield* model.requests).flatMap(({ toolResults }) => toolResults).join()).toContain(inWorkspace("one"))
    expect(yield* one.screen).not.toContain("from the second")
    expect(new Set(views.map(({ hostPid }) => hostPid)).size).toBe(1)
    yield* eventually(appServers, ({ length }) => length === 1)
    const socket = readdirSync(home.socketFolder).find((name) => name.startsWith("codex-"))!
    expect([home.socketFolder, join(home.socketFolder, socket)].map((path) => statSync(path).mode & 0o777)).toEqual([
      0o700, 0o600,
    ])

    yield* two.type("a draft")
    yield* Effect.forEach(ids, unload, { concurrency: 2 })
    expect(yield* servers).toEqual([])

    yield* two.enter
    yield* two.sees("You said: a draft")
    expect(yield* model.asked("a draft")).toMatchObject({ model: "gpt-5.4", userTexts: ["from the second", "a draft"] })

    // A second tab on the same thread follows it, also after the first has gone.
    const again = yield* tab("one", "resume", "--last")
    yield* again.sees("run: pwd")
    yield* one.say("to both")
    yield* again.sees("You said: to both")
    one.close()
    yield* again.say("to the last")
    yield* again.sees("You said: to the last")
    expect(yield* threadIn("one")).toBe(ids[0])
  }),
)

it.live("the server outlives the last tab for as long as work goes on, and no longer", () =>
  Effect.gen(function* () {
    const { tab, threadIn, appServers, until, inWorkspace, home, torpor } = yield* desk()
    const go = inWorkspace("go")
    const only = yield* tab("one", "--yolo")
    yield* only.say(`background: until [ -e ${go} ]; do sleep 0.2; done; touch ../done`)
    yield* only.sees("Done: ")
    const id = yield* threadIn("one")
    const { hostPid } = yield* until(id, isBlockedBy("background-task"))

    only.close()
    // That nothing happens can only be seen by waiting for longer than the server lingers.
    yield* Effect.sleep(13_000)
    writeFileSync(go, "")

    yield* eventually(Witness.isAlive(hostPid!), (isAlive) => !isAlive)
    expect([existsSync(inWorkspace("done")), yield* appServers, readdirSync(home.socketFolder)]).toEqual([true, [], []])
    expect(yield* torpor.receipts({ thread: id })).toMatchObject([{ complete: true }])
  }),
)

it.live(
  "`torpor open` goes on with a thread of `send` in its mode and model, also with unloading off, and `send` after it",
  () =>
    Effect.gen(function* () {
      const { start, ok, view, model, inWorkspace } = yield* desk({ config: {} })
      const settings = ["--model", "gpt-5.4", "--thinking", "low", "--permission-mode", "read-only"]
      yield* ok("send", "-t", "work", "--agent", "codex", "--cwd", inWorkspace("one"), ...settings, "from send")

      const tab = yield* start("one", TORPOR, ["open", "work"])
      yield* tab.sees("You said: from send")
      yield* tab.say("from the tab")
      yield* tab.sees("You said: from the tab")

      const accepted = { model: "gpt-5.4", thinking: "low", permissionMode: "read-only" }
      expect(yield* model.asked("from the tab")).toMatchObject({ model: "gpt-5.4", effort: "low" })
      expect(yield* eventually(view("work"), ({ state }) => state === "idle")).toMatchObject({ accepted })
      expect(yield* ok("send", "-t", "work", "recall")).toContain('["from send","from the tab"]')
    }),
)

it.live("with a permission profile, which an attached UI would drop, Codex runs as it is and Torpor says why", () =>
  Effect.gen(function* () {
    const { addConfig, onPty, torpor } = yield* site()
    addConfig(`default_permissions = "mine"`, `permissions.mine = { extends = ":workspace" }`)

    yield* onPty(["codex"]).sees("nothing is unloaded: its UI cannot pass default_permissions on")

    expect((yield* torpor.list({})).hosts).toEqual([])
  }),
)

it.each<[string, Arguments.Use | undefined]>([
  ["-c a=b app-server --analytics-default-enabled", { _tag: "AppServer" }],
  ["app-server --listen=stdio://", { _tag: "AppServer" }],
  ["app-server --listen unix://", undefined],
  ["app-server generate-ts --out here", undefined],
  ["-m app-server exec hello", undefined],
  ["--version", undefined],
  ["--remote ws://localhost:1", undefined],
  ["-m exec -Cthere hello", { _tag: "Terminal", args: ["-m", "exec", "hello"], folder: "there" }],
  [
    "--remote unix:///run/codex-0123456789ab.sock resume ID",
    { _tag: "Terminal", args: ["resume", "ID"], folder: undefined },
  ],
  ["-c mcp_servers.big.enabled=false", { _tag: "Detached", option: "-c" }],
  ["--profile mine", { _tag: "Detached", option: "--profile" }],
  ["--add-dir there", { _tag: "Detached", option: "--add-dir" }],
  ["resume --last -s read-only", { _tag: "Detached", option: "-s" }],
])("tells what `codex %s` is", (line, use) => expect(Arguments.useOf(line.split(" "))).toEqual(use))
