import { once } from "node:events"
import { createServer } from "node:http"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Metric from "effect/Metric"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import type * as Scope from "effect/Scope"
import * as Metrics from "@torpor/core/thread/Metrics"
import { Kind } from "@torpor/core/model/Blocker"
import type { Api } from "@torpor/core/protocol/Protocol"
import { State } from "@torpor/core/model/Thread"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"
import { firstPage } from "../FirstPage.ts"

/** Sets the gauges from a fresh look. Unloaded threads are counted, not listed, since there may be very many. */
const scrape = Effect.fnUntraced(function* (host: Api) {
  const { threads, totals } = yield* firstPage(host, 100)
  const blockers = threads.flatMap((thread) => thread.blockers)
  for (const state of State.literals) {
    const unlisted = state === "unloaded" ? totals.threads - threads.length : 0
    const count = threads.filter((thread) => thread.state === state).length + unlisted
    yield* Metric.update(Metric.withAttributes(Metrics.threads, { state }), count)
  }
  for (const kind of Kind.literals) {
    const count = blockers.filter((blocker) => blocker.kind === kind).length
    yield* Metric.update(Metric.withAttributes(Metrics.blockers, { kind }), count)
  }
  yield* Metric.update(Metrics.memory, totals.memoryBytes)
  yield* Metric.update(Metrics.staleCallbacks, 0)
  return yield* PrometheusMetrics.format()
})

/** Serves `/metrics` on loopback until the Scope closes, and returns its URL. Port 0 picks a free one. */
export const serve: (host: Api, port: number) => Effect.Effect<string, TorporError, Scope.Scope> = Effect.fnUntraced(
  function* (host, port) {
    const run = yield* FiberSet.makeRuntime()
    const server = createServer((request, response) => {
      const answer = (status: number, text: string) =>
        void response.writeHead(status, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }).end(text)
      if (request.url?.split("?")[0] !== "/metrics") return answer(404, "The metrics are at /metrics.\n")
      run(Effect.match(scrape(host), { onSuccess: (text) => answer(200, text), onFailure: () => answer(500, "") }))
    })
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
    yield* Effect.tryPromise({
      try: () => once(server.listen(port, "127.0.0.1"), "listening"),
      catch: (error) =>
        invalid(`Cannot serve metrics on port ${port}: ${error instanceof Error ? error.message : ""}.`),
    })
    const address = server.address()
    return `http://127.0.0.1:${typeof address === "object" ? address?.port : port}/metrics`
  },
)
