/** Any agent that speaks the Agent Client Protocol, with one process for each thread and Torpor as its client. */
import type { InitializeRequest } from "@agentclientprotocol/sdk"
import type { InitializeRequest as InitializeRequestV2 } from "@agentclientprotocol/sdk/experimental/v2"
import * as Effect from "effect/Effect"
import type { Adapter, Connection } from "@torpor/core/adapter/Adapter"
import type { Incoming } from "@torpor/core/wire/JsonRpc"
import type { Options } from "../Agents.ts"
import * as RpcAgent from "../wire/RpcAgent.ts"
import * as Approvals from "./Approvals.ts"
import * as Departure from "./Departure.ts"
import * as Profiles from "./Profiles.ts"
import * as Session from "./Session.ts"
import * as Wire from "./Wire.ts"

const info = { name: "torpor", version: "1" }

/** The two versions name their fields differently, and an agent reads those of the version that it answers with. */
const hello = (protocolVersion: number): InitializeRequest & InitializeRequestV2 => ({
  protocolVersion,
  clientInfo: info,
  clientCapabilities: {},
  info,
  capabilities: {},
  _meta: Profiles.wishes,
})

export const make = ({ name, command, proven, idleEvidence }: Options): Adapter => {
  const profile = Profiles.named(name)
  return {
    name,
    proven,
    ...Profiles.checks(profile),
    launch: Effect.fnUntraced(function* (launch) {
      const { tree, emit, env } = launch
      const start = { command, env, cwd: launch.session.cwd }
      let onIncoming: (incoming: Incoming) => void = () => {}
      const agent = yield* RpcAgent.spawn({
        ...(yield* profile.lean?.(start) ?? Effect.succeed(start)),
        tree,
        onIncoming: (incoming) => onIncoming(incoming),
        // Some agents log to stdout.
        onBadLine: () => {},
        onEnd: (detail) => emit({ _tag: "Exited", detail }),
      })
      const { peer } = agent
      const initialize = agent.request("initialize", hello(profile.version ?? 2), Wire.Fields)
      const greeting = yield* Effect.cached(Effect.map(initialize, Wire.greeting))
      const setup = () => ({ cwd: start.cwd, mcpServers: [] })
      const session = yield* Session.make({ profile, launch, peer, greeting, setup, idleEvidence })
      const departure = Departure.make(() => profile, agent.process, tree)
      const approvals = Approvals.make(peer, emit, session.call)

      onIncoming = (incoming) => {
        // A subagent has a session id of its own. Its approvals are the thread's, and its output is not.
        const { sessionId = session.id() } = Wire.fields(incoming.params)
        if (sessionId === session.id()) session.receive(incoming)
        approvals.receive(incoming)
      }

      return {
        open: (recorded) => session.open(recorded),
        submit: (message) => session.submit(message),
        cancel: Effect.andThen(session.cancel, Effect.sync(approvals.cancel)),
        answer: (requestId, answer) => Effect.sync(() => approvals.answer(requestId, answer)),
        configure: session.configure,
        probe: session.probe,
        release: session.release,
        close: {
          transport: departure.ask,
          output: agent.process.close.output,
          persistence: Effect.andThen(departure.wasClean, session.persistence),
        },
      } satisfies Connection
    }),
  }
}
