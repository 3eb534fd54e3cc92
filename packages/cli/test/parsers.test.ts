/** Seeded properties of the parsers and filters that stand between Torpor and other people's text. */
import { spawnSync } from "node:child_process"
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Transcript from "@torpor/adapters/agents/claude/Transcript"
import * as Rollout from "@torpor/adapters/agents/codex/Rollout"
import { endpointOf } from "@torpor/adapters/agents/Endpoint"
import { redact } from "@torpor/core/process/AgentProcess"
import * as ConfigEdit from "@torpor/core/config/ConfigEdit"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Keys from "@torpor/core/config/Keys"
import { command } from "@torpor/core/model/Blocker"
import * as Budget from "@torpor/core/idle/Budget"
import { parseRows } from "@torpor/core/process/DarwinOutput"
import * as MemoryLimit from "@torpor/memory/MemoryLimit"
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

const scratch = (name: string) =>
  Effect.map(
    FileSystem.use((fs) => fs.makeTempDirectoryScoped()),
    (folder) => ({ folder, file: join(folder, name) }),
  )
const onDisk = <A, E>(effect: Effect.Effect<A, E, FileSystem | Scope.Scope>) =>
  Effect.provide(Effect.scoped(effect), NodeFileSystem.layer)
const oneLine = (pieces: ReadonlyArray<string>) => pieces.join("").replace(/[\p{Cc}\p{Cs}\u2028\u2029]/gu, "")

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
  "an endpoint keeps no user, password, query, fragment or key in its path",
  [Pieces],
  ([pieces]) => {
    const key = `CANARY${encodeURIComponent(pieces.join("").replace(/\p{Cs}/gu, ""))}`
    expect(endpointOf(`https://${key}:${key}@example.test/v1/?${key}#${key}`)).toBe("https://example.test/v1")
    expect(endpointOf(`https://example.test/sk-gateway-${key}/v1`)).toMatch(/^https:..example.test.~\w{8}.v1$/)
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
      const { file } = yield* scratch("config.json")
      writeFileSync(file, good.slice(0, at) + junk + good.slice(at + cut))

      const { problem, values } = yield* ConfigFile.read(file)
      const { mode, idleTimeoutMs } = values.executionConnections.idleUnload
      expect(idleTimeoutMs).toBeGreaterThanOrEqual(100)
      if (problem !== undefined) expect([mode, problem.message.includes(file)]).toEqual(["off", true])
    }).pipe(onDisk),
  seeded(),
)

it.live.prop(
  "a value that is set in a config file reads back, and the comments stay",
  [Pieces, Pieces],
  ([comment, argument]) =>
    Effect.gen(function* () {
      const { file } = yield* scratch("config.json")
      const command = [argument.join("")]
      writeFileSync(file, `// ${oneLine(comment)}\n{ "agents": {}, }`)

      yield* ConfigEdit.set(file, ["agents", "mine", "command"], command)

      expect((yield* ConfigFile.read(file)).values.agents).toEqual({ mine: { command } })
      expect(readFileSync(file, "utf8")).toContain(`// ${oneLine(comment)}`)
    }).pipe(onDisk),
  seeded(50),
)

it.live.prop(
  "no name of a process changes its ids on macOS",
  [Pieces, between(1, 99_999)],
  ([pieces, pid]) =>
    Effect.sync(() => {
      const name = `${pieces.join("").slice(0, 6)}\n1 1 1 0 Z.`.slice(-15).trim()
      const row = `${pid} 1 7 501 Ss   ${name.padEnd(16)} Sat Jan  2 03:04:05 2027     a 1 2 Sat Jan  2 03:04:06 2027\n`
      const expected = { pid, parent: 1, name, start: Date.UTC(2027, 0, 2, 3, 4, 5) }

      expect(parseRows(row + row)).toMatchObject([expected, expected])
    }),
  seeded(50),
)

it.live.prop(
  "a history that is cut anywhere in its last turn fails its check, whatever was said in it",
  [Pieces, between(0, 70_000), between(2, 40)],
  ([pieces, padding, cut]) =>
    Effect.gen(function* () {
      const { folder, file } = yield* scratch("projects/-work/id.jsonl")
      const content = `${pieces.join("")} {"type":"task_complete","turn_id":"last"} "uuid":"last"${" ".repeat(padding)}`
      const row = (uuid: string) => ({
        type: "user",
        uuid,
        message: { content },
        payload: { type: "task_complete", turn_id: uuid },
      })
      const whole = Buffer.from(["first", "last"].map((id) => `${JSON.stringify(row(id))}\n`).join(""))
      const place = { folder, cwd: "/work", sessionId: "id" }
      mkdirSync(dirname(file), { recursive: true })
      writeFileSync(file, whole)
      const checks = [
        Transcript.check(place, yield* Transcript.lastMessage(place)),
        Rollout.check(yield* Rollout.mark(file)),
      ]
      const passed = Effect.forEach(checks, (check) => Effect.isSuccess(check))

      expect(yield* passed).toEqual([true, true])
      writeFileSync(file, whole.subarray(0, -cut))
      expect(yield* passed).toEqual([false, false])
    }).pipe(onDisk),
  seeded(50),
)

it.live.prop(
  "a cgroup's limit is found under any name, wherever the hierarchy is mounted",
  [Pieces, Schema.Literals(["cgroup", "c group", "c\\group"])],
  ([pieces, mount]) =>
    Effect.gen(function* () {
      const { folder: root } = yield* scratch("")
      const name = `x${oneLine(pieces)
        .replaceAll("/", "")
        .slice(0, 40)
        .replace(/\p{Cs}/gu, "")}`
      const escaped = mount.replace(
        /[ \\]/g,
        (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
      )
      for (const folder of ["proc/self", join(mount, name)]) mkdirSync(join(root, folder), { recursive: true })
      writeFileSync(join(root, "proc/self/cgroup"), `0::/${name}\n`)
      writeFileSync(join(root, "proc/self/mountinfo"), `35 24 0:30 / /${escaped} rw - cgroup2 cgroup2 rw\n`)
      writeFileSync(join(root, mount, name, "memory.max"), "123456789\n")

      expect(yield* MemoryLimit.effective({ root })).toBe(123_456_789)
    }).pipe(onDisk),
  seeded(50),
)
