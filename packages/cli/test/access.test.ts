/** What Torpor keeps is its owner's alone, and holds no secret. */
import { spawnSync } from "node:child_process"
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import { steered } from "@torpor/adapters/testing/MockModel"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Home from "@torpor/core/config/Home"
import * as Terminal from "./Terminal.ts"
import { isRoot, SMALL_AGENT, withAgent } from "./trouble.ts"

const below = (folder: string) => readdirSync(folder, { recursive: true, encoding: "utf8" }).map((_) => join(folder, _))

it.live("a second user can open neither state, log nor socket, under any umask and in open folders", () =>
  Effect.gen(function* () {
    const { launch, ok, home, sandbox } = yield* withAgent(SMALL_AGENT)
    const state = dirname(home.storeFile)
    mkdirSync(home.socketFolder, { recursive: true })
    for (const folder of [dirname(sandbox.home), sandbox.home, dirname(state), state, home.socketFolder]) {
      chmodSync(folder, 0o755)
    }
    yield* launch(["sh", "-c", `umask 0; exec "$@" serve`, "-", process.execPath, Terminal.TORPOR]).sees("Listening")
    yield* ok("send", "--agent", "small", "hello")

    const kept = below(state)
    expect(kept).toEqual(expect.arrayContaining([home.storeFile, home.logFile, Home.daemonSocket(home)]))
    for (const path of kept) expect(statSync(path).mode & 0o077, path).toBe(0)
    if (!isRoot) return

    // The program becomes the other user once it runs, since Node itself may be installed in a private folder.
    const tryAll = `
      process.setgroups([]), process.setgid(65534), process.setuid(65534)
      const [socket, ...files] = process.argv.slice(1)
      for (const file of files) try { fs.openSync(file); console.log("open") } catch ({ code }) { console.log(code) }
      net.connect(socket, () => process.exit()).on("error", ({ code }) => console.log(code))`
    const args = ["-e", tryAll, Home.daemonSocket(home), home.configFile, ...kept]
    const { stdout } = spawnSync(process.execPath, args, { cwd: "/", env: {}, encoding: "utf8" })
    // The test wrote the config file for all to read, which shows that the folders let this user in.
    expect(stdout.trim().split("\n")).toEqual(["open", ...kept.map(() => "EACCES"), "EACCES"])
  }),
)

it.live("a secret in the environment or in MCP settings is in no file of Torpor's, also after failures", () =>
  Effect.gen(function* () {
    const { run, view, until, sandbox, home, model, writeConfig } = yield* Terminal.make({
      mcp: true,
      script: (request) =>
        request.prompt === "fail"
          ? { status: 402, error: `Bad key ${request.headers["x-api-key"]} ${request.headers["x-gateway"]}` }
          : steered(request),
    })
    const env = {
      ANTHROPIC_API_KEY: "sk-CANARY-key\r",
      ANTHROPIC_BASE_URL: `${model.url.replace("//", "//me:CANARY-password@")}`,
      ANTHROPIC_CUSTOM_HEADERS: "x-gateway: CANARY-header-1",
      PREFIX: "sk-short",
      LONGER: "sk-short-CANARY",
      AWS_SECRET_ACCESS_KEY: "/CANARY+base64/may/begin/so",
    }
    const server = (...args: ReadonlyArray<string>) => ({ command: process.execPath, args, env: { KEY: "CANARY-mcp" } })
    const mcpServers = {
      tiny: server(sandbox.mcpServer, "--token=CANARY-argument"),
      broken: server("-e", "throw process.env.KEY"),
    }
    writeFileSync(join(sandbox.home, ".claude.json"), JSON.stringify({ mcpServers }))
    const tells = `echo $LONGER $AWS_SECRET_ACCESS_KEY $ANTHROPIC_API_KEY $0 >&2; exit 1`
    writeConfig({ agents: { telltale: { command: ["sh", "-c", tells, "--key=CANARY-own-argument"] } } })
    const torpor = (...args: ReadonlyArray<string>) => Effect.map(run(args, { env }), ({ code }) => code)

    expect(yield* torpor("send", "--approve", "all", `run: nohup sh -c 'sleep 600' $LONGER >/dev/null 2>&1 &`)).toBe(0)
    expect(yield* torpor("send", "fail")).toBe(1)
    expect(yield* torpor("send", "-t", "telltale", "--agent", "telltale", "hi")).toBe(4)
    const settings = { env: { ANTHROPIC_API_KEY: "sk-CANARY-settings" } }
    writeFileSync(join(sandbox.home, ".claude/settings.json"), JSON.stringify(settings))
    expect(yield* torpor("send", "-t", "settings", "fail")).toBe(1)
    const { processes, hostPid } = yield* view("work")
    yield* Witness.kill(processes.find(({ role }) => role === "agent")!.pid)
    yield* until("work", ({ state }) => state === "unloaded")
    expect(yield* torpor("send", "again")).toBe(0)
    yield* Witness.kill(hostPid!)
    yield* eventually(torpor("recover", "work", "--force"), (code) => code === 0)

    const files = below(dirname(home.storeFile)).filter((path) => statSync(path).isFile())
    expect(files).toContain(`${home.storeFile}-wal`)
    const leaks = files.flatMap((file) => readFileSync(file, "latin1").match(/.{0,120}CANARY.{0,20}/g) ?? [])
    expect([...new Set(leaks)]).toEqual([])
  }),
)
