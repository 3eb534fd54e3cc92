import { setFlagsFromString } from "node:v8"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Log from "./Log.ts"

/** A host allocates little that lasts. Left alone, V8 grows its heap in a burst of output, and keeps it. */
const keepHeapSmall = Effect.sync(() => setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1"))

const tracing = Layer.unwrap(
  Effect.suspend(() =>
    process.env.OTEL_EXPORTER_OTLP_ENDPOINT || process.env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT
      ? Effect.promise(async () => (await import("./Tracing.ts")).layer)
      : Effect.succeed(Layer.succeed(References.TracerEnabled, false)),
  ),
)

/** What a host that runs for days needs around it: a log, a small heap, and spans if they are asked for. */
export const layer = (options: Log.Options): Layer.Layer<never> =>
  Layer.provideMerge(tracing, [Log.layer(options), Layer.effectDiscard(keepHeapSmall)])
