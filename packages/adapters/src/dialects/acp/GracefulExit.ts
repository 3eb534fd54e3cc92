/** How an ACP agent is asked to exit. */
import * as Effect from "effect/Effect"
import { AdapterError, type Evidence } from "@torpor/core/adapter/Adapter"
import type { AgentProcess } from "@torpor/core/process/AgentProcess"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import type { Profile } from "./Profile.ts"

export interface GracefulExit {
  /** Closes its stdin. */
  readonly ask: Evidence
  /** Waits for its exit. An agent that fails on its way out may not have saved everything. */
  readonly wasClean: Effect.Effect<void, AdapterError>
}

const LOOK_MS = 50
const LINGER_MS = 7000

/** How a process reports that it left at SIGTERM. */
const TERMINATED: ReadonlyArray<number | string> = ["SIGTERM", 143]

export const make = (profile: () => Profile, agent: AgentProcess, tree: ProcessTree): GracefulExit => {
  let signalled = false

  const prompt = Effect.gen(function* () {
    const { onlyLingers } = profile()
    for (let waited = 0; onlyLingers !== undefined && waited < LINGER_MS; waited += LOOK_MS) {
      yield* Effect.sleep(LOOK_MS)
      const census = yield* tree.census
      if (!onlyLingers(census, waited) || !census.agents.some(({ pid }) => pid === agent.pid)) continue
      signalled = agent.terminate()
      return
    }
  })

  return {
    ask: agent.close.transport.pipe(
      Effect.tap(Effect.raceFirst(agent.exit, Effect.ignore(prompt, { log: "Debug" }))),
      Effect.map((closed) => (signalled ? `${closed}, and the agent was sent SIGTERM as it lingered` : closed)),
    ),
    wasClean: Effect.flatMap(agent.exit, (status) =>
      status === 0 || (signalled && TERMINATED.includes(status))
        ? Effect.void
        : new AdapterError({ kind: "agent", message: `the agent exited with ${status}` }),
    ),
  }
}
