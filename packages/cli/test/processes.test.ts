/** What an unload does to the processes around a real agent, from the user's shell. */
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { getPriority } from "node:os"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Witness from "@torpor/adapters/testing/Witness"
import type { ThreadView } from "@torpor/core/model/View"
import * as Terminal from "./Terminal.ts"
import { appears, hasty } from "./trouble.ts"

const has = (program: string) => spawnSync("sh", ["-c", `command -v ${program}`]).status === 0

const isUnloaded = ({ state }: ThreadView) => state === "unloaded"
const named = (role: string, { processes }: ThreadView) =>
  processes.flatMap((process) => (process.role === role ? [process.name] : [])).toSorted()

/** Daemons may hide their environment from the sandbox's own clean-up. */
const aShell = Effect.fnUntraced(function* (options?: Terminal.Options) {
  const shell = yield* Terminal.make({ config: hasty, ...options })
  yield* Effect.addFinalizer(() => shell.run(["unload", "work", "--force", "--kill-jobs"]))
  const atSessionStart = (command: string) => {
    const file = join(shell.sandbox.home, ".claude/settings.json")
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command }] }] }
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), hooks }))
  }
  return { ...shell, atSessionStart, send: (text: string) => shell.ok("send", "--approve", "all", text) }
})

describe.runIf(process.platform === "linux").concurrent("on Linux, an idle thread", () => {
  it.live.skipIf(!has("ssh-agent"))(
    "waits for an MCP tool's build, leaves a hook's service and an ssh-agent running, and resumes",
    () =>
      Effect.gen(function* () {
        const { send, until, json, ok, atSessionStart, sandbox } = yield* aShell({ furnish: ["parent"] })
        atSessionStart("[ -e started ] || { touch started; setsid nohup tail -f /dev/null > /dev/null 2>&1 & }")
        const built = join(sandbox.cwd, "built")
        yield* send(`mcp: parent start ${JSON.stringify({ until: built })}`)
        yield* send("run: ssh-agent -s")

        const waiting = yield* until("work", (view) => named("detached", view).join() === "ssh-agent,tail")
        expect(waiting.blockers).toContainEqual(expect.objectContaining({ kind: "job" }))
        expect(named("helper", waiting)).toContain("cat")
        expect(yield* ok("why", "work")).toMatch(/^job +\d+ +sh /m)

        writeFileSync(built, "")
        const unloaded = yield* until("work", isUnloaded)
        expect(existsSync(`${built}.done`)).toBe(true)
        expect(unloaded.processes.map(({ name }) => name).toSorted()).toEqual(["ssh-agent", "tail"])
        const [receipt] = yield* json("receipts", "work")
        expect(receipt).toMatchObject({ reason: "timeout", complete: true, ended: [] })
        expect(new Set(receipt.jobsLeft.map(({ pid }: any) => pid))).toEqual(new Set(unloaded.pids))

        expect(yield* send("recall")).toContain("run: ssh-agent -s")
        yield* until("work", isUnloaded)
        expect(yield* Effect.filter(unloaded.pids, Witness.isAlive)).toEqual(unloaded.pids)
      }),
  )

  it.live("leaves what a hook started with nohup, and a daemon that overwrote its environment, until --kill-jobs", () =>
    Effect.gen(function* () {
      const { send, until, run, atSessionStart } = yield* aShell()
      atSessionStart("nohup tail -f /dev/null > /dev/null 2>&1 &")
      // As nginx does, Perl writes its new title over its environment.
      yield* send(`run: perl -MPOSIX -e 'exit if fork; setsid; $0 = "server"; sleep 60' > /dev/null 2>&1`)

      const unloaded = yield* until("work", isUnloaded)
      expect(named("detached", unloaded)).toEqual(["server", "tail"])

      const { stderr } = yield* run(["unload", "work", "--kill-jobs"])
      for (const { name, pid } of unloaded.processes) expect(stderr).toContain(`${name} (pid ${pid})`)
      expect(yield* Effect.filter(unloaded.pids, Witness.isAlive)).toEqual([])
    }),
  )

  it.live.skipIf(!has("tmux"))(
    "leaves a tmux server to which the user has added work, and git's credential cache",
    () =>
      Effect.gen(function* () {
        const { send, until, ok, run, sandbox } = yield* aShell()
        const socket = join(sandbox.home, "tmux.sock")
        const tmux = (...args: Array<string>) =>
          spawnSync("tmux", ["-S", socket, ...args], { env: { PATH: "/usr/bin:/bin" }, encoding: "utf8" }).stdout
        const cache = `printf 'protocol=https\\nhost=example.com\\nusername=a\\npassword=b\\n' | git credential-cache store`
        yield* send(`run: tmux -S ${socket} new-session -d -s agent 'sleep 120'; ${cache}`)
        tmux("new-session", "-d", "-s", "user", "tail -f /dev/null")

        const unloaded = yield* until("work", isUnloaded)
        expect(named("detached", unloaded)).toEqual(expect.arrayContaining(["git", "sleep", "tmux: server"]))
        expect(tmux("list-sessions", "-F", "#S")).toBe("agent\nuser\n")
        expect(yield* ok("why", "work")).not.toContain("--kill-jobs")

        const { processes } = yield* until("work", (view) => named("detached", view).includes("tail"))
        const { stderr } = yield* run(["unload", "work", "--kill-jobs"])
        for (const { name, pid } of processes) expect(stderr).toContain(`${name} (pid ${pid})`)
      }),
  )

  it.live.skipIf(!has("ssh-agent"))("stays loaded once its shell profile has started more ssh-agents at a wake", () =>
    Effect.gen(function* () {
      const { send, until, ok, sandbox } = yield* aShell()
      writeFileSync(join(sandbox.home, ".bashrc"), 'eval "$(ssh-agent -s)" > /dev/null\n')
      yield* send("run: true")
      expect(named("detached", yield* until("work", isUnloaded))).toContain("ssh-agent")

      yield* send("run: true")
      yield* until("work", ({ blockers }) => blockers.some(({ kind }) => kind === "pile-up"))
      expect(yield* ok("why", "work")).toMatch(/each wake starts ssh-agent \(pid \d+\).*\n.*shell profile or hook/)
    }),
  )
})

describe.concurrent("a message runs with what its own sender has", () => {
  it.live("variables, and the API key, whether or not the thread was loaded", () =>
    Effect.gen(function* () {
      const { run, ok, model } = yield* Terminal.make()
      const target = (TARGET: string) =>
        run(["send", "--approve", "all", "run: echo $TARGET"], { env: { TARGET, ANTHROPIC_API_KEY: `key-${TARGET}` } })

      expect((yield* target("staging")).stdout).toBe("Done: staging\n")
      expect((yield* target("production")).stdout).toBe("Done: production\n")
      expect((yield* model.asked("run: echo $TARGET")).headers["x-api-key"]).toBe("key-production")
      yield* ok("unload", "work")
      expect((yield* target("staging")).stdout).toBe("Done: staging\n")
    }),
  )

  it.live.runIf(process.platform === "linux")(
    "its umask, and on Linux a priority or a limit that the daemon cannot shed is named",
    () =>
      Effect.gen(function* () {
        const { launch, sandbox } = yield* Terminal.make()
        const from = (shell: string, ...args: ReadonlyArray<string>) =>
          Effect.suspend(
            () => launch(["sh", "-c", `${shell} "$@"`, "sh", process.execPath, Terminal.TORPOR, ...args]).ended,
          )
        // In a user namespace of its own, not even root may raise its priority again.
        const confined = spawnSync("unshare", ["-r", "true"]).status === 0 ? "unshare -r" : ""
        yield* from(`umask 000; ulimit -t 5000; exec nice -n 5 ${confined}`, "send", "-t", "first", "hello")

        const { stderr } = yield* from("umask 077; exec", "send", "--approve", "all", "run: touch made")
        yield* appears(join(sandbox.cwd, "made"))
        expect(statSync(join(sandbox.cwd, "made")).mode & 0o777).toBe(0o600)
        expect(stderr).toContain(`nice ${getPriority() + 5} in place of ${getPriority()}`)
        expect(stderr).toContain("the limit cpu at 5000 in place of unlimited")
      }),
  )
})
