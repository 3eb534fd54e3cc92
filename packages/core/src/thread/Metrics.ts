import * as Metric from "effect/Metric"

export const threads: Metric.Gauge<number> = Metric.gauge("torpor_threads", { description: "Threads, by state." })

export const blockers: Metric.Gauge<number> = Metric.gauge("torpor_blockers", { description: "Blockers, by kind." })

export const memory: Metric.Gauge<number> = Metric.gauge("torpor_memory_bytes", {
  description: "Proportional memory of all agents' process trees.",
})

export const closes: Metric.Counter<number> = Metric.counter("torpor_unloads_total", {
  description: "Receipts written, by reason and by whether they were complete.",
  incremental: true,
})

export const staleCallbacks: Metric.Counter<number> = Metric.counter("torpor_stale_callbacks_total", {
  description: "Callbacks of an old generation that were dropped.",
  incremental: true,
})

export const wakeSeconds: Metric.Histogram<number> = Metric.histogram("torpor_wake_seconds", {
  description: "From the start of a load until the resume is verified.",
  boundaries: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
})
