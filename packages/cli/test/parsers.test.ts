/** Seeded properties of the parsers and filters that stand between Torpor and other people's text. */
import { spawnSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { endpointOf } from "@torpor/adapters/wire/Endpoint"
import { redact } from "@torpor/core/adapter/AgentProcess"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Keys from "@torpor/core/config/Keys"
import { command } from "@torpor/core/idle/Blocker"
import * as Budget from "@torpor/core/idle/Budget"
import * as Format from "../src/terminal/Format.ts"
import * as Text from "../src/terminal/Text.ts"

const seeded = (runs = 200) => ({ arbitrary: { seed: 1, runs } })
const between = (minimum: number, maximum: number) => Schema.Int.check(Schema.isBetween({ minimum, maximum }))

/** Random text, with the characters that cause trouble mixed in. */
const Pieces = Schema.Array(
  Schema.Union([
    Schema.String,
    Schema.Literals(["\x1b[2J", "\x9b", "\r", "\n", "\u202e", "'", '"', "$&", "$(", "`", "\\", "漢"]),
  ]),
)

it.prop(
  "text for a terminal has no control character, and JSON keeps the exact text",
  [Pieces],
  ([pieces]) => {
    const text = pieces.join("")
    expect(Text.line(text)).not.toMatch(/[\p{Cc}\u202e]/u)
    expect(Text.block(text) + Text.json(text)).not.toMatch(/[^\P{Cc}\n\t]|\u202e/u)
    expect(JSON.parse(Text.json(text))).toBe(text)
  },
  seeded(),
)

it("a line with a million spaces is one line still", () => {
  expect(Text.line(`a${" ".repeat(1e6)}b \n c`)).toHaveLength(1e6 + 4)
})

it.prop(
  "a suggested command gives a shell the thread's very name",
  [Pieces],
  ([pieces]) => {
    const name = `x${pieces.join("")}`.replace(/[\0\p{Cs}]/gu, "")
    const script = `torpor() { printf %s "$2"; }; ${command("why", name).slice(1, -1)}`
    expect(spawnSync("/bin/sh", ["-c", script], { encoding: "utf8", env: {} }).stdout).toBe(name)
  },
  seeded(40),
)

it.prop(
  "no secret outlives redaction, though it holds another or begins like a path",
  [Pieces, Schema.Literals(["", "/"])],
  ([pieces, start]) => {
    const inner = `inner-key${pieces.join("")}`
    const secret = `${start}CANARY${inner}CANARY`
    expect(redact(`${secret} in /tmp/some/folder`, { A: inner, B: secret, C: "/tmp/some/folder" })).toBe(
      "$B in /tmp/some/folder",
    )
  },
  seeded(),
)

it.prop(
  "an endpoint keeps no user, password, query or fragment",
  [Pieces],
  ([pieces]) => {
    const key = `CANARY${encodeURIComponent(pieces.join("").replace(/\p{Cs}/gu, ""))}`
    expect(endpointOf(`https://${key}:${key}@example.test/v1/?${key}#${key}`)).toBe("https://example.test/v1")
  },
  seeded(),
)

it.prop(
  "a duration that is shown reads back as no more, and over two thirds",
  [between(100, 2 ** 31 - 1)],
  ([millis]) => {
    const read = Option.getOrThrow(Format.parseDuration(Format.duration(millis)))
    expect(read).toBeLessThanOrEqual(millis)
    expect(read).toBeGreaterThan((millis * 2) / 3)
  },
  seeded(),
)

it.prop(
  "every budget that the config takes is a positive number of bytes",
  [
    between(0, 2000),
    Schema.Literals(["", ".5", ".0"]),
    Schema.Literals(["", " "]),
    Schema.Literals(["B", "kB", "KB", "kiB", "KiB", "MB", "GiB", "TB", "%", "b", ""]),
  ],
  ([whole, fraction, space, unit]) => {
    const budget = `${whole}${fraction}${space}${unit}`
    if (Keys.decode({ memory: { budget } })._tag === "Success")
      expect(Budget.toBytes(budget, 2 ** 30), budget).toBeGreaterThan(0)
  },
  seeded(500),
)

it.live.prop(
  "a config file with anything spliced in is read, and any problem turns unloading off",
  [
    between(0, 90),
    between(0, 9),
    Schema.Literals(["", "null", "-1", "{", "[]", '"', "/*", '"__proto__":{},', "\0", "1e999"]),
  ],
  ([at, cut, junk]) =>
    Effect.gen(function* () {
      const good = `{"executionConnections":{"idleUnload":{"mode":"enforce","idleTimeoutMs":500}},"agents":{}}`
      const file = join(yield* FileSystem.use((fs) => fs.makeTempDirectoryScoped()), "config.json")
      writeFileSync(file, good.slice(0, at) + junk + good.slice(at + cut))

      const { problem, values } = yield* ConfigFile.read(file)
      const { mode, idleTimeoutMs } = values.executionConnections.idleUnload
      expect(idleTimeoutMs).toBeGreaterThanOrEqual(100)
      if (problem !== undefined) expect([mode, problem.message.includes(file)]).toEqual(["off", true])
    }).pipe(Effect.scoped, Effect.provide(NodeFileSystem.layer)),
  seeded(),
)
