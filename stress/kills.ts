import { spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { parseArgs } from "node:util"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { build } from "rolldown"
import { cli } from "../rolldown.config.ts"
import * as Round from "./Round.ts"
import * as TabRound from "./TabRound.ts"

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    node: { type: "string", default: dirname(process.execPath) },
    lanes: { type: "string", default: "2" },
    only: { type: "string" },
  },
})
const [rounds = 300, seed = 1] = positionals.map(Number)

const bins = [resolve("agents/node_modules/.bin"), values.node]
const wrapperNode = spawnSync(join(values.node, "node"), ["-p", "process.versions.node"], { encoding: "utf8", env: {} })
const hasWrapper = existsSync("agents/node_modules/.bin/claude-agent-acp") && parseInt(wrapperNode.stdout) >= 22

const targets: ReadonlyArray<Pick<Round.Plan, "via" | "victim"> | Pick<TabRound.Plan, "via" | "victim">> = [
  { via: "daemon", victim: "daemon" },
  { via: "daemon", victim: "agent" },
  { via: "editor", victim: "proxy" },
  { via: "daemon", victim: "daemon" },
  { via: "editor", victim: "wrapper" },
  { via: "editor", victim: "agent" },
  { via: "editor", victim: "sleeping proxy" },
  { via: "two windows", victim: "proxy" },
  { via: "two windows", victim: "agent" },
  { via: "program", victim: "proxy" },
  { via: "program", victim: "agent" },
  { via: "program", victim: "sleeping proxy" },
  { via: "terminal", victim: "tab" },
  { via: "terminal", victim: "agent" },
  { via: "terminal", victim: "sleeping tab" },
  { via: "codex client", victim: "codex proxy" },
  { via: "codex client", victim: "app-server" },
]

const main = Effect.gen(function* () {
  if (!hasWrapper) console.log("No editor rounds: they need `npm ci` in agents/, and Node 22 or later (--node FOLDER).")
  const dir = join(import.meta.dirname, "cli")
  yield* Effect.promise(() => build({ ...cli, output: { ...cli.output, dir } }))
  const torpor = [process.execPath, join(dir, "torpor.js")] as const
  const possible = targets.filter(({ via }) => hasWrapper || ["daemon", "program", "terminal"].includes(via))

  const tally = new Map<string, number>()
  const count = (what: string) => tally.set(what, (tally.get(what) ?? 0) + 1)
  const play = Effect.fnUntraced(function* (round: number) {
    const target = yield* Effect.fromNullishOr(possible[round % possible.length])
    const what = `${target.victim} (via ${target.via})`
    const played: Effect.Effect<{ during: string; recovered: boolean; turns: ReadonlyArray<string> }, unknown> =
      target.via === "terminal" ? TabRound.play({ ...target, torpor }) : Round.play({ ...target, torpor, bins })
    const exit = yield* Effect.exit(Random.withSeed(played, `${seed}/${round}`))
    if (exit._tag === "Failure") {
      count("FAILED")
      return console.log(`round ${round} of seed ${seed} FAILED, killing the ${what}\n${Cause.pretty(exit.cause)}`)
    }
    const { during, recovered, turns } = exit.value
    if (recovered) count("needed `recover`, since a close was cut short")
    console.log(`round ${round}: killed the ${what} while ${during}; turns: ${turns.join(", ")}`)
    for (const key of [`killed the ${what}`, `thread was ${during}`, ...turns.map((_) => `turn ${_}`)]) count(key)
  })

  const chosen = values.only?.split(",").map(Number) ?? Arr.range(1, rounds)
  yield* Effect.forEach(chosen, play, { concurrency: Number(values.lanes) })
  console.log(
    `\n${chosen.length} rounds, seed ${seed}, Node ${process.versions.node}, ${Math.round(process.uptime())} s`,
  )
  for (const key of [...tally.keys()].toSorted()) console.log(`${String(tally.get(key)).padStart(6)}  ${key}`)
  if (tally.has("FAILED")) process.exit(1)
})

NodeRuntime.runMain(main)
