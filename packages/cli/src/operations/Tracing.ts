import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"

/** The defaults of the OpenTelemetry specification, where Effect has none. */
const defaults = ConfigProvider.layerAdd(
  ConfigProvider.fromUnknown({ OTEL_TRACES_EXPORTER: "otlp", OTEL_SERVICE_NAME: "torpor" }),
)

const Protocol = Config.String("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").pipe(
  Config.orElse(() => Config.String("OTEL_EXPORTER_OTLP_PROTOCOL")),
)

/** Exports spans over HTTP, as the standard `OTEL_*` variables say. A bad one costs the spans, not the host. */
export const layer: Layer.Layer<never> = Layer.unwrap(
  Effect.gen(function* () {
    const protocol = yield* Effect.orElseSucceed(Protocol, () => "http/protobuf")
    if (!protocol.startsWith("http/"))
      yield* Effect.logWarning(`OTLP over ${protocol} is not supported: using http/protobuf`)
    const serialization = protocol === "http/json" ? OtlpSerialization.layerJson : OtlpSerialization.layerProtobuf
    return Layer.provide(OtlpTracer.layerFromConfig(), [serialization, FetchHttpClient.layer, defaults])
  }),
).pipe(
  Layer.catchCause(() =>
    Layer.effectDiscard(Effect.logWarning("No spans are exported: an OTEL_* variable is invalid")),
  ),
)
