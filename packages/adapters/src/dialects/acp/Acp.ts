/** Any agent that speaks the Agent Client Protocol, with one process for each thread and Torpor as its client. */
import type { InitializeRequest } from "@agentclientprotocol/sdk"
import type { InitializeRequest as InitializeRequestV2 } from "@agentclientprotocol/sdk/experimental/v2"
import * as Effect from "effect/Effect"
import type { Adapter, Connection, Launch } from "@torpor/core/adapter/Adapter"
import type { Incoming } from "@torpor/core/wire/JsonRpc"
import type { Options } from "../../agents/Builtins.ts"
import * as Startup from "../../agents/Startup.ts"
import * as RpcAgent from "../../wire/RpcAgent.ts"
import * as Approvals from "./Approvals.ts"
import * as GracefulExit from "./GracefulExit.ts"
import type { Profile, Start } from "./Profile.ts"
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
  _meta: Profiles.extraCapabilities,
})

/** Starts the agent's process. It belongs to no session until it is bound. */
const spawn = Effect.fnUntraced(function* (
  profile: Profile,
  start: Start,
  tree: Launch["tree"],
  idleEvidence: Options["idleEvidence"],
) {
  let onIncoming: (incoming: Incoming) => void = () => {}
  let onEnd: (detail: string) => void = () => {}
  let hasEnded = false
  const agent = yield* RpcAgent.spawn({
    ...(profile.directLaunch?.(start) ?? start),
    tree,
    onIncoming: (incoming) => onIncoming(incoming),
    // Some agents log to stdout.
    onBadLine: () => {},
    onEnd: (detail) => {
      hasEnded = true
      onEnd(detail)
    },
  })
  const { peer } = agent
  const said = hello(profile.version ?? 2)
  const initialize = agent.request("initialize", said, Wire.Fields)
  const greeting = yield* Effect.cached(Effect.map(initialize, (answer) => Wire.greeting(answer, said)))
  const gracefulExit = GracefulExit.make(() => profile, agent.process, tree)

  const bind: Adapter["launch"] = Effect.fnUntraced(function* (launch) {
    const { emit } = launch
    onEnd = (detail) => emit({ _tag: "Exited", detail })
    const setup = () => ({ cwd: start.cwd, mcpServers: [] })
    const session = yield* Session.make({ profile, launch, peer, greeting, setup, idleEvidence })
    const approvals = Approvals.make(peer, emit, session.always)

    onIncoming = (incoming) => {
      // A subagent has a session id of its own. Its approvals are the thread's, and its output is not.
      const { sessionId = session.id() } = Wire.fields(incoming.params)
      if (session.hasId(sessionId)) session.receive(incoming)
      approvals.receive(incoming)
    }

    return {
      ...session,
      processes: profile.processes,
      cancel: Effect.andThen(session.cancel, Effect.sync(approvals.cancel)),
      answer: approvals.answer,
      close: {
        transport: gracefulExit.ask,
        output: agent.process.close.output,
        persistence: Effect.andThen(gracefulExit.wasClean, session.persistence),
      },
    } satisfies Connection
  })
  return { bind, greeting, hasEnded: () => hasEnded, dismiss: Effect.ignore(gracefulExit.ask, { log: "Debug" }) }
})

export const make = ({ name, command, proven, idleEvidence }: Options): Adapter => {
  const profile = Profiles.named(name)
  const startOf = ({ env, session: { cwd } }: Omit<Launch, "emit">): Start => ({ command, env, cwd })
  return {
    name,
    proven,
    ...Profiles.checks(profile),
    launch: (launch) =>
      Effect.flatMap(spawn(profile, startOf(launch), launch.tree, idleEvidence), ({ bind }) => bind(launch)),
    spare: Effect.fnUntraced(function* (like) {
      const isCurrent = yield* Startup.watch(profile, startOf(like))
      if (isCurrent === undefined) return undefined
      const { bind, greeting, hasEnded, dismiss } = yield* spawn(profile, startOf(like), like.tree, idleEvidence)
      yield* Effect.forkScoped(Effect.ignore(greeting, { log: "Debug" }))
      return { bind, dismiss, fits: () => Effect.map(isCurrent, (current) => current && !hasEnded()) }
    }),
  }
}
