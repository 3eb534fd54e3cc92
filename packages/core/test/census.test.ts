import { expect, it } from "@effect/vitest"
import * as Census from "@torpor/core/process/Census"
import { makeSnapshot } from "@torpor/core/process/ProcessTable"

it("a wrapper's agent whose pid its dead host never stored is an agent, and not detached", () => {
  const marker = crypto.randomUUID()
  const nothingStored = { firstTurn: null, group: null, agents: [], helpers: [], others: [] }
  const lineage = { marker, wrapper: crypto.randomUUID(), bootId: "boot", since: 10, ...nothingStored }
  const orphan = { pid: 50, parent: 1, group: 40, start: 20, name: "claude", marker }

  expect(Census.take(lineage, makeSnapshot("boot", [orphan]))).toMatchObject({ agents: [orphan], detached: [] })
})
