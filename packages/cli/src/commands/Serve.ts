import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Torpor from "@torpor/adapters/Torpor"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import { Host } from "@torpor/core/host/Host"
import { invalid } from "@torpor/core/model/TorporError"
import { type Handler, OFF_NOTICE } from "../Connect.ts"
import * as Operations from "../operations/Operations.ts"
import * as Output from "../terminal/Output.ts"

const VACANT_MS = 10 * 60_000

/** Stops the host once it has held nothing for ten minutes. A client that comes just too late starts another. */
export const leaveWhenVacant: (host: Host["Service"]) => Effect.Effect<void> = Effect.fnUntraced(function* (host) {
  while (true) {
    const left = VACANT_MS - (yield* host.vacantFor)
    if (left <= 0 && (yield* Effect.isSuccess(host.stop({})))) return
    yield* Effect.sleep(Math.max(left, 1000))
  }
})

const portFromEnv = Config.Port("TORPOR_METRICS_PORT").pipe(
  Config.withDefault(undefined),
  Effect.mapError(() => invalid("TORPOR_METRICS_PORT must be a port, from 1 to 65535.")),
)

export const serve: Handler<{ metricsPort: number | undefined; onDemand: boolean }> = Effect.fnUntraced(function* ({
  metricsPort,
  onDemand,
}) {
  const home = Home.fromEnv()
  const port = metricsPort ?? (yield* portFromEnv)

  const run = Effect.gen(function* () {
    const host = yield* Host
    if (port !== undefined) {
      const Prometheus = yield* Effect.promise(() => import("../operations/Prometheus.ts"))
      const url = yield* Prometheus.serve(host, port)
      yield* Effect.annotateLogs(Effect.logInfo("serving metrics"), { url })
    }
    yield* Effect.logInfo("started")
    yield* Effect.addFinalizer(() => Effect.logInfo("stopping"))
    // A client that started this daemon waits for this line.
    yield* Effect.ignore(Output.print(`Listening on ${Home.daemonSocket(home)}, with pid ${process.pid}.`))
    const { mode } = (yield* ConfigFile.read(home.configFile)).values.executionConnections.idleUnload
    if (mode === "off") yield* Output.remark(OFF_NOTICE)
    if (onDemand) yield* Effect.forkScoped(leaveWhenVacant(host))
    yield* host.stopped
  })

  const operations = Operations.layer({ home, kind: "daemon", echo: !onDemand })
  yield* Effect.scoped(run).pipe(
    Effect.provide(Layer.provideMerge(Torpor.layer({ home, kind: "daemon" }), operations)),
    // Of two daemons that clients start at once, the second has nothing to do and nothing to say.
    Effect.catchIf(
      ({ reason }) => onDemand && reason._tag === "Unavailable" && reason.taken === true,
      () => Effect.void,
    ),
  )
})
