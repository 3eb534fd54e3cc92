/** Starts and greets an app-server process, for one session. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { AdapterError, Connection, Launch } from "@torpor/core/adapter/Adapter"
import { argumentsOf } from "@torpor/core/process/AgentProcess"
import * as CommandLine from "../../agents/codex/Launch.ts"
import * as Secrets from "../../agents/Secrets.ts"
import * as RpcAgent from "../../wire/RpcAgent.ts"
import * as Session from "./Session.ts"

const hello = { clientInfo: { name: "torpor", version: "1" }, capabilities: { experimentalApi: true } }

export const make: (
  command: ReadonlyArray<string>,
  launch: Launch,
) => Effect.Effect<Connection, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (command, launch) {
  const { env, tree, emit } = launch
  // Codex says nothing of a thread before it is greeted.
  let receive: Session.Session["receive"] | undefined
  const agent = yield* RpcAgent.spawn({
    command: CommandLine.command(command, launch),
    cwd: launch.session.cwd,
    env,
    tree,
    secrets: () => argumentsOf(command),
    onBadLine: (problem) =>
      emit({ _tag: "Note", text: Secrets.without(`Some of Codex's output was skipped: ${problem}.`, env) }),
    onEnd: (detail) => emit({ _tag: "Exited", detail: Secrets.without(detail, env) }),
    onIncoming: (incoming) => receive?.(incoming),
  })
  const session = yield* Session.make(launch, agent)
  receive = session.receive
  const greeting = yield* Effect.forkScoped(agent.request("initialize", hello, Schema.Unknown))
  const greeted = Effect.mapBoth(Fiber.join(greeting), {
    onSuccess: () => agent.peer.notify("initialized"),
    onFailure: (error) => Secrets.errorWithout(error, env),
  })

  return {
    ...session,
    open: (recorded) => Effect.andThen(greeted, session.open(recorded)),
    close: { ...agent.process.close, persistence: Effect.flatMap(agent.process.exit, session.confirm) },
  } satisfies Connection
})
