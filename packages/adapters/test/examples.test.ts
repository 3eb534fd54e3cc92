import { execFile } from "node:child_process"
import { symlinkSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { build } from "rolldown"
import { MockModel, Sandbox } from "../src/testing/index.ts"

const root = join(import.meta.dirname, "../../..")

const run = Effect.fnUntraced(function* (example: string) {
  const model = yield* MockModel.make()
  const { home, cwd, env } = yield* Sandbox.make({
    agent: "claude-code",
    modelUrl: model.url,
    bins: [join(root, "node_modules/.bin")],
  })
  const file = join(home, "example.mjs")
  symlinkSync(join(root, "node_modules"), join(home, "node_modules"))
  const input = join(root, "examples", example)
  yield* Effect.promise(() =>
    build({ input, platform: "node", tsconfig: join(root, "tsconfig.json"), output: { file, codeSplitting: false } }),
  )
  return (yield* Effect.promise(() => promisify(execFile)(process.execPath, [file], { cwd, env }))).stdout
}, Effect.provide(NodeFileSystem.layer))

it.live.each(["embed-layers.ts", "embed-promises.ts"])(
  "%s unloads and resumes real Claude Code, and exits",
  (example) =>
    Effect.gen(function* () {
      const output = yield* run(example)
      expect(output).toContain("unloaded, receipt complete: true")
      expect(output).toContain('Earlier you said: ["Remember the word heron."]')
    }),
)

it.live("the custom adapter passes its spec", () =>
  Effect.gen(function* () {
    expect(yield* run("custom-adapter.spec.ts")).toMatch(/pass 1\n.*fail 0/)
  }),
)
