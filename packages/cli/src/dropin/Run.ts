/** Runs a drop-in on this process's stdio: it starts the host, serves the client, and sleeps while nothing is loaded. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as SubscriptionRef from "effect/SubscriptionRef"
import * as Agents from "@torpor/adapters/Agents"
import * as Torpor from "@torpor/adapters/Torpor"
import { type Adapter, Adapters } from "@torpor/core/adapter/Adapter"
import { Config, type Input } from "@torpor/core/config/Config"
import * as Home from "@torpor/core/config/Home"
import { Host } from "@torpor/core/host/Host"
import { type Attempt, gone, invalid } from "@torpor/core/model/TorporError"
import type { Api } from "@torpor/core/protocol/Protocol"
import type { Client, DropIn } from "@torpor/core/relay/DropIn"
import * as Sleep from "@torpor/core/relay/Sleep"
import * as Unused from "@torpor/core/relay/Unused"
import { Store } from "@torpor/core/store/Store"
import * as Environment from "@torpor/core/thread/Environment"

export interface Options<M> {
  readonly dropIn: DropIn<M>
  /** Settings that win over those of the config file. */
  readonly config?: Input
  /** Runs the agent as it is, if the host cannot start. A store that cannot be opened must not cost the client its agent. */
  readonly plainly: (why: string) => Attempt<void>
}

/**
 * A drop-in's agent serves its own client only. So for a command from a terminal that changes the conversation, the thread is
 * unloaded, and the terminal is told to try again: it then finds the thread free.
 */
const forOthers = (host: Api): Api => {
  const handOver = ({ thread }: { readonly thread: string }) =>
    Effect.andThen(host.unload({ thread }), gone("The thread is being handed over."))
  return {
    ...host,
    send: handOver,
    set: handOver,
    answer: () => invalid(`Answer it where the thread is open (pid ${process.pid}).`),
    stop: () => invalid("This host stops when its client closes it."),
  }
}

const hostLayer = (config: Input | undefined, installed: () => Adapter | undefined) => {
  // This layer lies between the store and the host, so it closes when the host has, and the store has not.
  const adapters = Effect.gen(function* () {
    const sweep = Unused.sweep(yield* Store)
    yield* Effect.acquireRelease(sweep, () => sweep)
    // Other agents are needed only to check what a dead host has left.
    const others = yield* Effect.provide(Effect.service(Adapters), Agents.layer())
    const get = (name: string) => {
      const adapter = installed()
      return adapter?.name === name ? Effect.succeed(adapter) : others.get(name)
    }
    return { ...others, get }
  })
  return Torpor.layer({
    kind: "editor",
    home: Home.fromEnv(),
    config,
    env: Environment.ofProcess(),
    adapters: Layer.effect(Adapters, adapters),
    expose: forOthers,
  })
}

/** Gives what is left to do once the host has closed: to fall asleep, or nothing. */
const serve = Effect.fnUntraced(function* <M>({ dropIn, config, plainly }: Options<M>, memory: M | undefined) {
  let installed: Adapter | undefined
  const started = yield* Effect.result(Layer.build(hostLayer(config, () => installed)))
  if (started._tag === "Failure") {
    // After a sleep it is too late: the agent would not know what the client has said before.
    if (memory !== undefined) return yield* started.failure
    return plainly(`${started.failure.message} The agent runs as it is, and nothing is unloaded.`)
  }
  const services = started.success
  const host = Context.get(services, Host)
  const idleTimeoutMs = () =>
    SubscriptionRef.getUnsafe(Context.get(services, Config)).executionConnections.idleUnload.idleTimeoutMs
  const sleep = Deferred.makeUnsafe<Effect.Effect<never>>()
  const client: Client<M> = {
    input: process.stdin,
    output: process.stdout,
    install: (adapter) => (installed = adapter),
    memory,
    allowSleep: (remember) =>
      Sleep.whenDue({ host, idleTimeoutMs, ...dropIn, remember }).pipe(
        Deferred.into(sleep),
        Effect.forkScoped,
        Effect.asVoid,
      ),
  }
  const untilClientLeaves = Effect.raceFirst(Effect.as(dropIn.serve(client), Effect.void), Deferred.await(sleep))
  return yield* Effect.provideContext(Effect.scoped(untilClientLeaves), services)
}, Effect.scoped)

export const run = <M>(options: Options<M>): Attempt<void> =>
  Sleep.wake(options.dropIn.Memory).pipe(
    Effect.flatMap((memory) => serve(options, memory)),
    Effect.flatten,
  )
