/** Every benchmark by name, under the section of docs/performance.md that shows it. */
import type { Benchmark } from "./Benchmark.ts"
import { budget } from "./budget.ts"
import * as Codex from "./Codex.ts"
import * as Commands from "./Commands.ts"
import * as Editors from "./Editors.ts"
import { pressure } from "./pressure-check.ts"
import * as Programs from "./Programs.ts"
import * as Scale from "./Scale.ts"
import * as Tabs from "./Tabs.ts"
import * as Wakes from "./Wakes.ts"
import * as Wide from "./Wide.ts"

export const sections: Record<string, Record<string, Benchmark>> = {
  peers: {
    "tab-memory": Tabs.memory,
    "tab-keys": Tabs.keys,
    "sdk-memory": Programs.memory,
    "editor-memory": Editors.memory,
    "codex-memory": Codex.memory,
    "cli-memory": Commands.memory,
    "cli-wake": Commands.wake,
    "cli-warm": Commands.warm,
    wake: Wakes.wake,
    "editor-wake": Editors.wake,
    proxy: Editors.streaming,
  },
  scale: { stored: Scale.stored, loaded: Scale.loaded, history: Scale.history },
  memory: { pressure, budget },
  wide: Wide.benchmarks,
}

export const benchmarks: ReadonlyMap<string, Benchmark> = new Map(Object.values(sections).flatMap(Object.entries))

export const namesIn = (section: string): ReadonlyArray<string> => Object.keys(sections[section] ?? {})
