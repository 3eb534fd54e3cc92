import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { ProcessTree } from "@torpor/core"
import * as Helpers from "../src/agents/codex/Helpers.ts"
import { FakeMachine } from "../src/testing/FakeMachine.ts"

it.effect("claims a late MCP server of Codex's, and not a hook that it sees in the midst of its exec", () =>
  Effect.gen(function* () {
    const machine = new FakeMachine()
    const tree = yield* ProcessTree.make(machine.table())
    const codex = machine.spawn({ name: "codex" })
    yield* Effect.all([tree.ownAgent(codex.pid), tree.beginWork])
    machine.spawn({ name: "server", parent: codex.pid })
    machine.spawn({ name: "hook", parent: codex.pid, isBare: true })

    yield* Helpers.claim(tree, () => false)

    expect(yield* tree.census).toMatchObject({ helpers: [{ name: "server" }], jobs: [{ name: "hook" }] })
  }),
)
