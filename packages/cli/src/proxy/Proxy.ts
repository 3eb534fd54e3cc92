/** `torpor acp`: a host that an editor starts in place of its agent. */
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Start } from "@torpor/adapters/dialects/acp/Profile"
import * as Agents from "@torpor/adapters/Agents"
import * as Torpor from "@torpor/adapters/Torpor"
import { type Adapter, Adapters } from "@torpor/core/adapter/Adapter"
import type { Input, Mode } from "@torpor/core/config/Config"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import * as Environment from "@torpor/core/thread/Environment"
import type { Api } from "@torpor/core/protocol/Protocol"
import { Store } from "@torpor/core/store/Store"
import * as TorporError from "@torpor/core/model/TorporError"
import * as PassThrough from "@torpor/core/process/PassThrough"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"
import * as Recognition from "@torpor/adapters/dialects/acp/relay/Recognition"
import * as Dialect from "@torpor/adapters/dialects/acp/relay/Dialect"
import type { EditorSessions } from "@torpor/adapters/dialects/acp/relay/EditorSession"
import * as Threads from "@torpor/adapters/dialects/acp/relay/Threads"

export interface Options extends Recognition.Choice {
  /** Added to the command of a named agent. */
  readonly agentArgs: ReadonlyArray<string>
  readonly mode?: Mode | undefined
  readonly idleTimeoutMs?: number | undefined
}

/** An attached editor owns its threads. From a terminal they can be looked at, pinned, unloaded and recovered. */
const guarded = (host: Api, editorSessions: EditorSessions): Api => {
  const refuse = ({ thread }: { readonly thread: string }) =>
    Effect.flatMap(host.get({ thread }), ({ id, name }) =>
      editorSessions.has(id)
        ? TorporError.invalid(
            `Thread "${name}" is open in an editor (pid ${process.pid}). Use it there, or close it first.`,
          )
        : TorporError.gone(`Thread "${name}" is being let go by an editor.`),
    )
  const stop = () => TorporError.invalid("An editor's host stops when the editor closes it.")
  return { ...host, send: refuse, set: refuse, answer: refuse, remove: refuse, stop }
}

interface Setup {
  readonly choice: Recognition.Choice
  readonly start: Start
  readonly home: Home.Home
  readonly config: Input
}

/** Starts the host, and gives the effect that serves the editor. The Scope closes every thread, and kills nothing. */
const make: (
  setup: Setup,
) => Effect.Effect<Effect.Effect<void, TorporError.TorporError>, TorporError.TorporError, Scope.Scope> =
  Effect.fnUntraced(function* ({ choice, start, home, config }: Setup) {
    const editorSessions: EditorSessions = new Map()
    let own: Adapter | undefined

    const adapters = Layer.effect(
      Adapters,
      Effect.gen(function* () {
        // This layer lies between the store and the host, so it closes when the host has, and the store has not.
        const store = yield* Store
        const sweep = Threads.sweep(store, editorSessions)
        yield* Effect.acquireRelease(sweep, () => sweep)
        // Other agents are needed only to check what a dead host has left.
        const others = yield* Effect.provide(Effect.service(Adapters), Agents.layer())
        return { get: (name: string) => (name === own?.name ? Effect.succeed(own) : others.get(name)) }
      }),
    )
    const expose = (host: Api) => guarded(host, editorSessions)
    const services = yield* Layer.build(
      Torpor.layer({ kind: "editor", home, config, env: start.env, adapters, expose }),
    )
    const install = (adapter: Adapter) => (own = adapter)
    return Dialect.run({ choice, start, input: process.stdin, output: process.stdout, editorSessions, install }).pipe(
      Effect.scoped,
      Effect.provideContext(services),
    )
  })

export const run: (options: Options) => Effect.Effect<void, TorporError.TorporError> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { mode, idleTimeoutMs } = options
  const home = Home.fromEnv()
  const config = {
    executionConnections: { idleUnload: { ...(mode && { mode }), ...(idleTimeoutMs && { idleTimeoutMs }) } },
  }
  const { values, problem } = yield* ConfigFile.read(home.configFile, config)
  const command = [...(yield* Recognition.commandOf(options, values.agents)), ...options.agentArgs]
  const plainly = (why: string) => Effect.andThen(Effect.logWarning(why), PassThrough.run(command))

  if (values.executionConnections.idleUnload.mode === "off" && !isatty(0)) {
    return yield* plainly(
      problem?.message ?? "Unloading is off, so the agent runs as it is. Add `--mode enforce` to turn it on.",
    )
  }
  // An editor also runs this command for a login in a terminal.
  yield* PassThrough.runUnless(command, JsonRpc.isLine)
  const start = { command, env: Environment.ofProcess(), cwd: process.cwd() }
  const setup = { choice: options, start, home, config }
  // A store that cannot be opened must not cost the editor its agent.
  yield* Effect.matchEffect(make(setup), {
    onSuccess: (serve) => serve,
    onFailure: ({ message }) => plainly(`${message} The agent runs as it is, and nothing is unloaded.`),
  })
}, Effect.scoped)
