/** `torpor codex`: finds or starts the server that the user's tabs share, and then becomes Codex's own UI, attached to it. */
import { spawn } from "node:child_process"
import { hash } from "node:crypto"
import { statSync } from "node:fs"
import { createConnection } from "node:net"
import { resolve } from "node:path"
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Arguments from "@torpor/adapters/agents/codex/Arguments"
import * as Identity from "@torpor/adapters/agents/codex/Identity"
import * as Startup from "@torpor/adapters/agents/codex/Startup"
import * as Stamp from "@torpor/adapters/files/Stamp"
import * as Home from "@torpor/core/config/Home"
import * as Exec from "@torpor/core/process/Exec"
import * as PassThrough from "@torpor/core/process/PassThrough"
import * as Environment from "@torpor/core/thread/Environment"
import * as Output from "../terminal/Output.ts"
import { type DropIn, SERVE_TABS_AT } from "./Entry.ts"

const UNTIL_LISTENING = Schedule.spaced(20).pipe(Schedule.upTo({ duration: 30_000 }))

export const isListening = (path: string): Effect.Effect<boolean> =>
  Effect.callback((resume) => {
    const socket = createConnection(path, () => socket.end(() => resume(Effect.succeed(true))))
    socket.on("error", () => resume(Effect.succeed(false)))
  })

/** Gives whether a server listens there by now. If two tabs each start one, the second exits. */
const ensureServer = Effect.fnUntraced(function* (socket: string) {
  if (yield* isListening(socket)) return true
  const env = { ...process.env, [SERVE_TABS_AT]: socket }
  const server = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    env,
    detached: true,
    stdio: "ignore",
  })
  let hasEnded = false
  server.on("error", () => (hasEnded = true)).on("exit", () => (hasEnded = true))
  yield* Effect.repeat(isListening(socket), { until: (isUp) => isUp || hasEnded, schedule: UNTIL_LISTENING })
  return yield* isListening(socket)
})

export const run: DropIn = Effect.fnUntraced(function* (invocation) {
  const { program, home } = invocation
  const serveAt = process.env[SERVE_TABS_AT]
  if (serveAt !== undefined) {
    delete process.env[SERVE_TABS_AT]
    const { serve } = yield* Effect.promise(() => import("./CodexTabs.ts"))
    return yield* serve(program, serveAt)
  }

  const env = Environment.ofProcess()
  const exec = Exec.find()
  const become = (args: ReadonlyArray<string>) =>
    exec ? Effect.sync(() => exec(program, [program, ...args], env)) : PassThrough.run([program, ...args])
  const plainly = (why: string) =>
    Effect.andThen(Output.remark(`Codex runs as it is, and nothing is unloaded: ${why}.`), become(invocation.args))

  const use = Arguments.useOf(invocation.args)
  if (use?._tag === "Detached") return yield* plainly(`it cannot pass ${use.option} on to a shared server`)
  if (use?._tag !== "Terminal" || !isatty(0)) return yield* become(invocation.args)
  if (process.platform === "win32") return yield* plainly("Torpor cannot attach its UI to a shared server on Windows")
  const cwd = resolve(use.folder ?? ".")
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) return yield* become(invocation.args)
  // Attached, the UI asks for the nearest built-in sandbox in place of a profile, which would drop the profile's denials.
  if (Startup.configures({ env, cwd }, /^[^#\n]*\bdefault_permissions\b/m)) {
    return yield* plainly("its UI cannot pass default_permissions on to a shared server")
  }

  // As in plain Codex, the tabs of one Codex home share a server. An upgraded Codex gets a new one.
  const key = `${Identity.home(env, process.cwd())}\n${Stamp.of(program)}`
  const socket = Home.socket(home, `codex-${hash("sha256", key).slice(0, 12)}`)
  yield* Home.checkSocketFolder(home)
  if (!(yield* ensureServer(socket)))
    return yield* plainly("Torpor's server did not start, and `torpor doctor` may say why")
  // Without a folder, the UI would work in the server's.
  return yield* become(["--remote", `unix://${socket}`, "--cd", cwd, ...use.args])
})
