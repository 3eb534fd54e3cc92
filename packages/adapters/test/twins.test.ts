import { readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Twins from "../src/testing/twin/Twins.ts"
import { subjects } from "./subjects.ts"

describe("the twin test", () => {
  it("excuses exactly what the guarantees list", () => {
    const page = readFileSync(new URL("../../../docs/guarantees.md", import.meta.url), "utf8")
    const section = page.split(/^## /m).find((text) => text.startsWith("What no resume brings back\n"))
    const bullets = section?.match(/^- .*(\n {2}.*)*/gm)?.map((bullet) => bullet.replace(/\s+/g, " "))
    expect(bullets).toEqual(Twins.losses.map(({ name, description }) => `- **${name}.** ${description}`))
  })

  const subject = subjects["claude-code"]
  const size = Twins.seedsInRound(subject)
  const round = (first: number) => Array.from({ length: size }, (_, index) => Twins.script(subject, first + index))
  const scenesOf = (first: number) => round(first).flatMap(({ scenes }) => scenes)

  it("gives the same script for the same seed", () => {
    expect(round(1)).toEqual(round(1))
  })

  it("plays each scene once in a round, and mixes them anew in the next", () => {
    expect(new Set(scenesOf(1)).size).toBe(scenesOf(1).length)
    expect(scenesOf(1 + size)).not.toEqual(scenesOf(1))
    expect(scenesOf(1 + size).sort()).toEqual(scenesOf(1).sort())
  })
})
