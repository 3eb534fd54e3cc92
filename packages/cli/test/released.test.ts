/** A store that release 4080257 wrote, under today's code. `released/write.ts` says what is in it. */
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Struct from "effect/Struct"
import * as SqlStore from "@torpor/core/store/SqlStore"
import { Store } from "@torpor/core/store/Store"
import * as Site from "./released/Site.ts"
import { TORPOR } from "./Terminal.ts"
import { sql } from "./trouble.ts"

const restore = Site.restore(TORPOR, [resolve("node_modules/.bin")])
const file = join(Site.ROOT, Site.STORE)

describe.runIf(process.platform === "linux")("a store of format 1", () => {
  it.live("shows every thread, event and receipt as the release did", () =>
    Effect.gen(function* () {
      const { json, threads } = yield* restore
      const listed = yield* json("ps")

      expect(listed).toHaveLength(10)
      expect(listed).toMatchObject(
        Object.values(threads).map(({ view }) => Struct.omit(view, ["pids", "processes", "memoryBytes"])),
      )
      for (const [name, { events, receipts }] of Object.entries(threads)) {
        expect(yield* json("read", name)).toEqual(events)
        expect(yield* json("receipts", name)).toMatchObject(receipts)
      }
    }),
  )

  it.live("keeps each thread's checkpoint, identity and leftovers, and finds its rules", () =>
    Effect.gen(function* () {
      yield* restore
      const [rows = []]: Array<ReadonlyArray<any>> = yield* sql(file, "SELECT * FROM threads")
      const store = Context.get(yield* Layer.build(SqlStore.layer(file)), Store)
      const thread = (name: string) => Effect.map(store.find(name), ([found]) => found!)

      expect(rows).toHaveLength(10)
      for (const row of rows) {
        const [checkpoint, identity, leftovers] = [row.checkpoint, row.identity, row.leftovers].map((_) =>
          JSON.parse(_),
        )
        expect(yield* thread(row.name)).toMatchObject({ checkpoint, identity, leftovers })
      }
      expect((yield* thread("leftover")).leftovers).toHaveLength(1)
      expect((yield* thread("claude-code")).rules.map(({ label }) => label)).toEqual([
        "Bash(touch allowed *)",
        `the folder ${Site.ROOT}/work`,
      ])
      expect((yield* thread("codex")).rules).toHaveLength(1)
    }),
  )

  it.live("goes on with a thread of Claude Code, under the rule that was allowed", () =>
    Effect.gen(function* () {
      const { ok, model, cwd } = yield* restore
      yield* ok("send", "-t", "claude-code", "--approve", "none", "run: touch allowed again")

      expect((yield* model.asked("run: touch allowed again")).userTexts).toContain("first words to claude-code")
      expect(existsSync(join(cwd, "again"))).toBe(true)
    }),
  )

  it.live("sends the message that waited, once, and then the next", () =>
    Effect.gen(function* () {
      const { ok, model } = yield* restore
      yield* ok("send", "-t", "queued", "next")

      expect(yield* model.runs("a message that waited")).toBe(1)
      expect((yield* model.asked("next")).userTexts).toEqual(
        expect.arrayContaining(["first words before the queue", "a message that waited"]),
      )
    }),
  )

  it.live("goes on with a thread that had left a job running", () =>
    Effect.gen(function* () {
      const { ok } = yield* restore

      expect(yield* ok("send", "-t", "leftover", "recall")).toContain("setsid sleep 777")
    }),
  )
})
