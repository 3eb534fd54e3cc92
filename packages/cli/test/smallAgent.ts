import { readdirSync, readFileSync, statSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { desk } from "./proxyDesk.ts"

const AGENT = [process.execPath, resolve("packages/adapters/test/acpAgent.mjs")] as const

/** A small agent whose sessions share its one process. */
export const small = Effect.fnUntraced(function* (
  flags: Array<string> = [],
  idleEvidence: "agent" | "processes" = "processes",
  env: Record<string, string> = {},
) {
  const command = [...AGENT, ...flags] as const
  const made = yield* desk(command, { env, config: { agents: { small: { command, idleEvidence } } } })
  const inHome = (name: string) => join(made.sandbox.home, name)
  const heard = () => readFileSync(inHome("heard"), "utf8").trim().split("\n")
  /** All that Torpor has on disk. */
  const storedText = () => {
    const folder = join(made.home.storeFile, "..")
    const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name))
    return files
      .filter((file) => statSync(file).isFile())
      .map((file) => readFileSync(file, "latin1"))
      .join()
  }
  const opened = Effect.fnUntraced(function* (...args: Parameters<typeof made.proxy>) {
    const editor = made.proxy(...args)
    yield* editor.initialize()
    const id = yield* editor.open(made.cwd)
    yield* editor.ask(id, "first")
    return { editor, id }
  })
  return {
    ...made,
    command,
    storedText,
    inHome,
    heard,
    opened,
    methods: () => heard().map((line) => JSON.parse(line).method),
  }
})
