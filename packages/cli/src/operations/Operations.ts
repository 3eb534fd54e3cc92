import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Log from "./Log.ts"

const tracing = Layer.unwrap(
  Effect.suspend(() =>
    process.env.OTEL_EXPORTER_OTLP_ENDPOINT || process.env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT
      ? Effect.promise(async () => (await import("./Tracing.ts")).layer)
      : Effect.succeed(Layer.succeed(References.TracerEnabled, false)),
  ),
)

/** What a host that runs for days needs around it: a log, and spans if they are asked for. */
export const layer = (options: Log.Options): Layer.Layer<never> => Layer.provideMerge(tracing, Log.layer(options))
