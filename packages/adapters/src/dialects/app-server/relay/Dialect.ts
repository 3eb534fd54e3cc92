/**
 * Codex's app-server as a dialect of the relay. One server stays for as long as the client does, and each idle thread is closed
 * in it, which ends that thread's MCP servers.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import * as SubscriptionRef from "effect/SubscriptionRef"
import type { Launch } from "@torpor/core/adapter/Adapter"
import { Config } from "@torpor/core/config/Config"
import { Host } from "@torpor/core/host/Host"
import type { Kind } from "@torpor/core/model/Blocker"
import { type Attempt, invalid } from "@torpor/core/model/TorporError"
import * as AgentProcess from "@torpor/core/process/AgentProcess"
import * as Downstream from "@torpor/core/relay/Downstream"
import type { Client } from "@torpor/core/relay/DropIn"
import * as Relay from "@torpor/core/relay/Relay"
import { Store } from "@torpor/core/store/Store"
import type { Start } from "../../../agents/DirectLaunch.ts"
import * as RpcAgent from "../../../wire/RpcAgent.ts"
import * as Codex from "../Codex.ts"
import * as Asks from "./Asks.ts"
import * as Connection from "./Connection.ts"
import type { Context } from "./Context.ts"
import * as Families from "./Families.ts"
import * as FromClient from "./FromClient.ts"
import * as FromServer from "./FromServer.ts"
import * as McpServers from "./McpServers.ts"
import { AGENT } from "./Threads.ts"

export interface Serving {
  /** Completes when the client has no more to say. */
  readonly clientLeft: Effect.Effect<void>
  /** Completes when Codex has exited, with its exit code or the name of the signal. */
  readonly exit: Effect.Effect<number | string>
  /** Whether ending the server now might cut something short. */
  readonly isNeeded: Effect.Effect<boolean>
}

/** How long Codex is given to answer what a client asked just before it left. */
const LAST_ANSWERS_MS = 3000

/** The blockers that are no reason to keep the server. */
const HARMLESS: ReadonlyArray<Kind> = ["not-allowlisted", "pile-up", "quarantine"]

/** Starts Codex, and serves the client until the Scope closes. Codex is then asked to exit, as its client would ask. */
export const serve: (
  client: Pick<Client<never>, "input" | "output" | "install">,
  start: Start,
) => Attempt<Serving, Host | Store | Config | Scope.Scope> = Effect.fnUntraced(function* (
  { input, output, install },
  start,
) {
  const host = yield* Host
  const config = yield* Config
  const client = Downstream.make(output, [])
  const clientLeft = Deferred.makeUnsafe<void>()
  // Codex says nothing before it is greeted, and the client is not read until this is set.
  let context: Context

  const relay = yield* Relay.make({
    owner: host.owner,
    client,
    settings: () => SubscriptionRef.getUnsafe(config).executionConnections.idleUnload,
    dialect: {
      sessionParam: "threadId",
      spawn: (handlers) => AgentProcess.spawn({ ...start, ...handlers }),
      adopt: ({ agent }) =>
        Effect.succeed({
          fits: () => Effect.succeed(true),
          dismiss: agent.close.transport,
          bind: (launch: Launch) => Connection.make(context, launch),
        }),
      // No second server is started, so there is nobody to repeat the handshake to.
      repeat: () => Effect.void,
      onMessage: (_, message) => FromServer.handle(context, message),
      onEnd: (_, detail) => context?.threads.forEach(({ loaded }) => loaded?.emit({ _tag: "Exited", detail })),
    },
  })
  const run = yield* Effect.mapError(relay.use, ({ message }) => invalid(`Codex cannot start: ${message}.`))
  const { tree } = run.process
  // Whatever Codex starts is some thread's, or a job. None of it is the server's own helper.
  yield* tree.beginWork

  const fork = yield* FiberSet.makeRuntime()
  const server = RpcAgent.client(run.peer, start.env)
  const families = Families.make(server)
  const threads: Context["threads"] = new Map()
  const onBatch = () => threads.forEach(({ loaded }) => loaded?.claimServers())
  context = {
    host,
    store: yield* Store,
    client,
    run,
    server,
    threads,
    families,
    mcpServers: McpServers.make({ server, tree, families, fork, onBatch }),
    asks: Asks.make(),
    optedOut: new Set(),
    fork,
    isEnding: false,
  }
  // A loaded thread's close ends Codex, once the host has noted that this is no crash.
  yield* Effect.addFinalizer(() => {
    context.isEnding = true
    if ([...threads.values()].some(({ loaded }) => loaded)) return Effect.void
    return Effect.exit(Effect.timeout(Effect.andThen(run.process.dismiss, run.agent.exit), LAST_ANSWERS_MS))
  })

  const shared = { program: relay.program, isGroup: false, mayBeSpare: Effect.succeed(false) }
  install({ ...Codex.make({ name: AGENT, command: start.command, proven: true }), shared })

  relay.listen(input, {
    onMessage: (message) => {
      if (FromClient.passAtOnce(context, message)) return
      // New threads have no id yet, and do not wait for one another.
      relay.enqueue(message.sessionId ?? message, message, (letNextBegin) =>
        FromClient.handle(context, message, letNextBegin),
      )
    },
    onResponse: (frame, line) => {
      context.asks.onAnswer(frame)
      run.agent.writeLine(line)
    },
    onLeave: () => Deferred.doneUnsafe(clientLeft, Effect.void),
  })

  const isNeeded = Effect.gen(function* () {
    const { threads: found } = yield* host.inspect({ threads: [...threads.keys()] })
    const blockers = Object.values(found).flatMap(({ blockers }) => blockers)
    const hooks = yield* Connection.hooksOf(context)
    return !relay.queue.isEmpty() || hooks.length > 0 || blockers.some(({ kind }) => !HARMLESS.includes(kind))
  })
  return {
    clientLeft: Deferred.await(clientLeft),
    exit: run.agent.exit,
    isNeeded: Effect.orElseSucceed(isNeeded, () => true),
  }
})
