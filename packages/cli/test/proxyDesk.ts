/** An editor and a terminal in one sandbox. */
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import { allowOnce, connect, type Serve } from "./proxyClient.ts"
import * as Terminal from "./Terminal.ts"

export const desk = Effect.fnUntraced(function* (command: ReadonlyArray<string>, options: Terminal.Options = {}) {
  const terminal = yield* Terminal.make(options)
  const hosts: Array<number | undefined> = []

  const window = (argv: ReadonlyArray<string>, services: Record<string, Serve> = {}) => {
    // As Zed starts it, so that a test can signal its whole group.
    const { child, ended } = terminal.launch(argv, { detached: true })
    const client = connect(child, { "session/request_permission": allowOnce, ...services })
    return { ...client, child, ended, quit: Effect.suspend(() => (child.stdin.end(), ended)) }
  }
  const agentPids = Effect.map(
    Effect.forEach([Witness.pids, Witness.sleepers, Witness.daemons], (look) => look(terminal.sandbox)),
    ([pids = [], ...ours]) => pids.filter((pid) => ![...hosts, ...ours.flat()].includes(pid)),
  )

  return {
    ...terminal,
    cwd: terminal.sandbox.cwd,
    plain: (services?: Record<string, Serve>) => window(command, services),
    /** Starts the proxy. By default, nothing is unloaded until the test says so. */
    proxy: (flags: ReadonlyArray<string> = ["--mode", "enforce"], services?: Record<string, Serve>) => {
      const editor = window([process.execPath, Terminal.TORPOR, "acp", ...flags, "--", ...command], services)
      hosts.push(editor.child.pid)
      return editor
    },
    /** The sandbox's processes, without Torpor's own. */
    agentPids,
    noAgentRuns: eventually(agentPids, ({ length }) => length === 0),
    /** Unloads from the terminal, as soon as nothing blocks it. */
    unload: (sessionId: string) =>
      Effect.asVoid(eventually(terminal.run(["unload", sessionId]), ({ code }) => code === 0)),
  }
})

export const EAGER = ["--mode", "enforce", "--idle-timeout", "100ms"]

type Window = { readonly child: { readonly pid?: number } }

export const isAsleep = ({ child }: Window) =>
  Effect.runSync(Witness.observe(child.pid!))?.args.includes("torpor-asleep") ?? false

export const asleep = (window: Window) =>
  eventually(
    Effect.sync(() => isAsleep(window)),
    Boolean,
  )
