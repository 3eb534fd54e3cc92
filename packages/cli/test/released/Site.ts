/**
 * The one place where the released store was written, and where it is used again. A thread's folder, home and model
 * address are part of its record, so they are the same every time, and the store needs no editing.
 */
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { connect, createServer } from "node:net"
import { delimiter, dirname, join } from "node:path"
import { pipeline } from "node:stream"
import { text } from "node:stream/consumers"
import { brotliDecompressSync } from "node:zlib"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import * as Witness from "@torpor/adapters/testing/Witness"
import type { ThreadView } from "@torpor/core/model/View"
import type { Event } from "@torpor/core/model/Event"
import * as Editor from "../proxyClient.ts"

export const ARCHIVE = join(import.meta.dirname, "format-1.tar.br")
export const ROOT = "/tmp/torpor-released"
export const STORE = "home/torpor/state/torpor.db"
const PORT = 24080

/** Passes the fixed port on to the mock model. Only one process can listen on it, so it is also the lock on `ROOT`. */
const forward = (model: MockModel.MockModel) => {
  const listen = async () => {
    const server = createServer((client) => {
      pipeline(client, connect(Number(new URL(model.url).port), "127.0.0.1"), client, () => {})
    })
    await once(server.listen(PORT, "127.0.0.1"), "listening")
    return server
  }
  return Effect.acquireRelease(
    Effect.retry(Effect.tryPromise(listen), Schedule.upTo(Schedule.spaced(100), { duration: 50_000 })),
    (server) => Effect.sync(() => server.close()),
  )
}

/** A home that is set up for every agent, and a shell in it. `torpor` is the path of a built `torpor.js`. */
export const make = Effect.fnUntraced(function* (torpor: string, bins: ReadonlyArray<string>) {
  const model = yield* MockModel.make()
  yield* forward(model)
  const [home, cwd, tmp] = [join(ROOT, "home"), join(ROOT, "work"), join(ROOT, "tmp")]
  const PATH = [...bins, dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter)
  const env = { PATH, HOME: home, TMPDIR: tmp, SHELL: "/bin/bash", NO_BROWSER: "1", TORPOR_HOME: join(home, "torpor") }
  const clear = Effect.map(Witness.clear({ home, cwd, env, mcpServer: "" }), () =>
    rmSync(ROOT, { recursive: true, force: true }),
  )
  yield* Effect.acquireRelease(clear, () => clear)

  for (const folder of [ROOT, home, cwd, tmp]) mkdirSync(folder, { mode: 0o700 })
  for (const recipe of Object.values(Sandbox.recipes)) {
    const setup = recipe({ url: `http://127.0.0.1:${PORT}`, cwd, tmp, mcpServers: {} })
    Object.assign(env, setup.env)
    for (const [name, content] of Object.entries(setup.files)) {
      mkdirSync(dirname(join(home, name)), { recursive: true })
      writeFileSync(join(home, name), typeof content === "string" ? content : JSON.stringify(content))
    }
  }

  const start = (...args: ReadonlyArray<string>) => spawn(process.execPath, [torpor, ...args], { cwd, env })
  /** Runs a command that must succeed, and returns its stdout. */
  const ok = (...args: ReadonlyArray<string>) =>
    Effect.promise(async () => {
      const child = start(...args)
      const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")])
      if (code !== 0) throw new Error(`torpor ${args.join(" ")} ended with ${code}: ${stderr}`)
      return stdout
    })
  const json = (...args: ReadonlyArray<string>) => Effect.map(ok(...args, "--json"), (out) => JSON.parse(out))
  const editor = (agent: string) => {
    const child = start("acp", "--mode", "enforce", "--agent", agent)
    return { ...Editor.connect(child), quit: Effect.promise(() => (child.stdin.end(), once(child, "close"))) }
  }
  return { model, cwd, ok, json, editor }
}, Effect.orDie)

/** Puts the archive's files into a folder. They get today's date, since Claude Code deletes transcripts after 30 days. */
export const unpack = (folder: string) =>
  void execFileSync("tar", ["-xmf", "-", "-C", folder], { input: brotliDecompressSync(readFileSync(ARCHIVE)) })

/** What the release printed of each thread, by its name, and the session id that the editor was given. */
export const printed = (folder: string): { editorId: string; threads: Record<string, Printed> } =>
  JSON.parse(readFileSync(join(folder, "printed.json"), "utf8"))

interface Printed {
  readonly view: ThreadView
  readonly events: ReadonlyArray<Event>
  readonly receipts: ReadonlyArray<object>
}

/** The site as the release left it. */
export const restore = (torpor: string, bins: ReadonlyArray<string>) =>
  Effect.map(make(torpor, bins), (site) => {
    unpack(ROOT)
    return { ...site, ...printed(ROOT) }
  })
