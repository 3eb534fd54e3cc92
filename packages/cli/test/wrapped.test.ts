/** Editors run the command that they were given for more than ACP, as for a login. It is then simply the agent. */
import { resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import { desk } from "./proxyDesk.ts"
import * as Terminal from "./Terminal.ts"

/** It tells what it was given, and answers one line. */
const script = `echo "args: $*"; [ -t 0 ] && echo "on a terminal"; [ "$1" = --version ] && exit; read line; echo "read: $line"; exit 7`
const command = ["sh", "-c", script, "agent"] as const

const shell = Terminal.make({ config: { agents: { mine: { command } } } })
const ACP = ["acp", "--mode", "enforce"]

describe("a use of the wrapped command that is not ACP", () => {
  it.live.each(
    !Terminal.hasPty
      ? []
      : [
          { by: "a command", agent: ["--", ...command] },
          { by: "a name", agent: ["--agent", "mine"] },
        ],
  )("has the terminal for a login, with $by and the method's arguments", ({ agent }) =>
    Effect.gen(function* () {
      const { onPty, json } = yield* shell
      const login = onPty([...ACP, ...agent, "--cli", "auth", "two words", "", "--mode", "x", "--", "--help"])
      yield* login.sees("on a terminal")

      login.child.stdin.write("a code\n")

      const { code, stdout } = yield* login.ended
      expect(stdout).toBe(
        "args: --cli auth two words  --mode x -- --help\r\non a terminal\r\na code\r\nread: a code\r\n",
      )
      expect([code, yield* json("ps")]).toEqual([7, []])
    }),
  )

  it.live("prints the agent's version on pipes, whether stdin is closed or stays open", () =>
    Effect.gen(function* () {
      const { run } = yield* shell
      const version = { code: 0, stdout: "args: --version\n", stderr: "" }

      expect(yield* run([...ACP, "--", ...command, "--version"])).toEqual(version)
      expect(yield* run(["acp", "--agent=mine", "--mode", "enforce", "--version"], { input: "" })).toEqual(version)
    }),
  )

  it.live("gets its input whole, and its exit code is Torpor's", () =>
    Effect.gen(function* () {
      const { run } = yield* shell
      const input = `{"type":"user"}\n${"é".repeat(200_000)}`

      expect(yield* run([...ACP, "--", "sh", "-c", "cat; exit 7"], { input })).toEqual({
        code: 7,
        stdout: input,
        stderr: "",
      })
    }),
  )

  it.live("gets a signal, and decides what follows", () =>
    Effect.gen(function* () {
      const { start } = yield* shell
      const use = start([
        ...ACP,
        "--",
        "sh",
        "-c",
        "trap 'echo bye; exit 9' TERM; echo up; while :; do sleep 0.1; done",
      ])
      yield* use.sees("up")

      use.child.kill("SIGTERM")

      expect(yield* use.ended).toMatchObject({ code: 9, stdout: "up\nbye\n" })
    }),
  )

  it.live("is not mistaken for an editor that is slow to speak", () =>
    Effect.gen(function* () {
      const command = [process.execPath, resolve("packages/adapters/test/acpAgent.mjs")] as const
      const config = { agents: { small: { command, idleEvidence: "processes" } } } as const
      const { proxy, agentPids, cwd, unload, noAgentRuns } = yield* desk(command, { config })
      const editor = proxy()
      yield* eventually(agentPids, ({ length }) => length > 0)

      yield* editor.initialize()
      const id = yield* editor.open(cwd)

      expect(yield* editor.ask(id, "hello")).toBe("Heard hello")
      yield* Effect.andThen(unload(id), noAgentRuns)
    }),
  )
})
