import { defineConfig } from "vitest/config"
import projects from "./vitest.workspace.ts"

// Vitest's reporter calls this when a test fails, and Node 20 does not have it.
Map.groupBy ??= (items, keyOf) => {
  const groups = new Map()
  Array.from(items, (item, index) => [keyOf(item, index), item]).forEach(([key, item]) =>
    groups.set(key, [...(groups.get(key) ?? []), item]),
  )
  return groups
}

export default defineConfig({ test: { projects, maxWorkers: 3 } })
