import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, it } from "@effect/vitest"
import * as Conformance from "../src/testing/Conformance.ts"

const folder = join(import.meta.dirname, "../../../agents/node_modules/.bin")
if (!existsSync(folder)) throw new Error("The real agents are not installed. Run `npm run test:agents`.")

/** Where the real agents are. */
export const bins: ReadonlyArray<string> = [folder]

/** Runs the conformance suite on one of them. */
export const conforms = (subject: Conformance.Subject & { readonly agent: string }): void => {
  describe(`${subject.agent} conforms`, () => {
    for (const { name, run } of Conformance.cases({ bins, ...subject })) it.live(name, () => run)
  })
}
