/** Real Zed on a virtual screen, driven by keyboard. What it says to its agents, and they to it, is read from its log. */
import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import type { Frame } from "../../cli/test/proxyClient.ts"
import * as Terminal from "../../cli/test/Terminal.ts"
import { bins } from "../agents/support.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"

const prefix = process.env.TORPOR_TEST_ZED
if (prefix === undefined) throw new Error("Zed is not installed. Run `npm run test:editors`.")

/** The settings that the manual tells a user to paste. */
const documented = JSON.parse(/### Zed\n.*?```json\n(.*?)```/s.exec(readFileSync("docs/editors.md", "utf8"))![1]!)

const settings = {
  agent_servers: { ...documented.agent_servers, Plain: { type: "custom", command: "claude-agent-acp" } },
  telemetry: { diagnostics: false, metrics: false },
  auto_update: false,
  auto_install_extensions: { html: false },
  session: { trust_all_worktrees: true },
  // Each blink is a frame that the CPU must draw.
  cursor_blink: false,
}

const DRAWING_MS = 1000

const newThread = (name: string) => ["agent::NewExternalAgentThread", { agent: { custom: { name } } }]

const actions = {
  newThread: newThread(Object.keys(documented.agent_servers)[0]!),
  newPlainThread: newThread("Plain"),
  openHistory: "agent::OpenHistory",
  allow: "agent::AllowOnce",
  quit: "zed::Quit",
}

type Action = keyof typeof actions

const keyOf = (action: string) => ["ctrl", "shift", `F${Object.keys(actions).indexOf(action) + 1}`]

const keymap = [
  {
    bindings: Object.fromEntries(
      Object.entries(actions).map(([name, action]) => [keyOf(name).join("-").toLowerCase(), action]),
    ),
  },
]

/** A home with Zed's settings and `torpor` on its PATH, and a screen. */
export const desk = Effect.fnUntraced(function* (options: Terminal.Options = {}) {
  const terminal = yield* Terminal.make({ agent: "claude-acp", bins, ...options })
  const { home, cwd } = terminal.sandbox
  const write = (name: string, text: string) => {
    mkdirSync(dirname(join(home, name)), { recursive: true })
    writeFileSync(join(home, name), text)
  }
  write(".config/zed/settings.json", JSON.stringify(settings))
  write(".config/zed/keymap.json", JSON.stringify(keymap))
  write("bin/torpor", `#!/bin/sh\nexec "${process.execPath}" "${Terminal.TORPOR}" "$@"\n`)
  chmodSync(join(home, "bin/torpor"), 0o755)
  // Zed takes its PATH from a login shell.
  write(".profile", `export PATH="${home}/bin:${terminal.sandbox.env.PATH}"\n`)
  mkdirSync(join(home, "run"), { mode: 0o700 })

  const screen = terminal.launch(["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1000x700x24"])
  // Killed outright, it would leave its socket behind.
  yield* Effect.addFinalizer(() => Effect.suspend(() => (screen.child.kill(), screen.ended)))
  const drivers = join(prefix, "share/vulkan/icd.d")
  const env = {
    DISPLAY: `:${parseInt(yield* screen.sees("\n"))}`,
    XDG_RUNTIME_DIR: join(home, "run"),
    VK_ICD_FILENAMES: join(drivers, readdirSync(drivers)[0]!),
    ZED_ALLOW_ROOT: "true",
    ZED_ALLOW_EMULATED_GPU: "1",
    RUST_LOG: "info,agent_client_protocol=trace",
  }
  terminal.launch(["openbox"], { env })

  const xdotool = (...args: ReadonlyArray<string>) =>
    Effect.suspend(() => terminal.launch(["xdotool", ...args], { env }).ended)
  // Keys go nowhere until the window manager runs.
  yield* eventually(xdotool("get_num_desktops"), ({ code }) => code === 0)
  const focused = Effect.map(xdotool("getactivewindow"), ({ stdout }) => stdout.trim())

  const start = Effect.fnUntraced(function* () {
    const zed = terminal.launch([join(prefix, "lib/zed/zed-editor"), cwd], { env })
    const frames: Array<Frame> = []
    for (const input of [zed.child.stdout, zed.child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        const json = /agent_client_protocol.* (?:send|recv): (\{.*)/.exec(line)?.[1]
        if (json !== undefined) frames.push(JSON.parse(json))
      })
    }
    yield* zed.sees("Rendered first frame")
    yield* eventually(focused, Boolean)

    /** The first frame from that one on that passes the test. */
    const next = (from: number, test: (frame: Frame) => boolean) =>
      Effect.map(
        eventually(
          Effect.sync(() => frames.slice(from).filter(test)),
          ({ length }) => length > 0,
        ),
        ([frame]) => frame!,
      )

    /** Does something that has Zed send this request, and waits for the answer. */
    const causing = Effect.fnUntraced(function* (method: string, act: Effect.Effect<unknown>) {
      const from = frames.length
      yield* act
      const request = yield* next(from, (frame) => frame.method === method)
      const isAnswer = (frame: Frame) => frame.id === request.id && !frame.method && !frame.result?.outcome
      const answer = yield* next(frames.indexOf(request), isAnswer)
      if (answer.error) throw new Error(`${method}: ${JSON.stringify(answer.error)}`)
      return { from, params: request.params, result: answer.result }
    })

    /** Zed does not log what it has drawn, so each key waits for a moment. */
    const key = (name: string) => Effect.delay(xdotool("key", name), DRAWING_MS)
    const press = (action: Action) => key(keyOf(action).join("+"))
    const type = (text: string) => Effect.andThen(Effect.delay(xdotool("type", text), DRAWING_MS), key("Return"))

    /** Zed asks for the list of sessions once it shows a thread. */
    const showing = (act: Effect.Effect<unknown>) => causing("session/list", act)

    const said = (from: number) =>
      frames
        .slice(from)
        .filter(({ params }) => params?.update?.sessionUpdate === "agent_message_chunk")
        .map(({ params }) => params.update.content.text)
        .join("")

    const approve = Effect.fnUntraced(function* (text: string) {
      const from = frames.length
      yield* type(text)
      yield* next(from, ({ method }) => method === "session/request_permission")
      yield* press("allow")
    })

    return {
      /** Waits for the thread that Zed opens by itself when it starts a second time. */
      shown: next(0, ({ result }) => result?.sessions),
      /** Opens a thread, and gives its session's id. */
      begin: Effect.fnUntraced(function* (action: "newThread" | "newPlainThread") {
        const before = frames.length
        const started = Effect.timeout(
          next(before, ({ method }) => method === "initialize"),
          "10 seconds",
        )
        // The key does nothing until the agent panel has loaded, which Zed does not log.
        const { from } = yield* showing(Effect.retry(Effect.andThen(press(action), started), { times: 4 }))
        return (yield* next(from, ({ result }) => result?.sessionId)).result.sessionId as string
      }),
      /** Runs a turn, and gives the text of the reply. */
      ask: (text: string) => Effect.map(causing("session/prompt", type(text)), ({ from }) => said(from)),
      /** Sends a prompt, and allows the tool that it calls. */
      approve,
      askAndApprove: (text: string) => causing("session/prompt", approve(text)),
      /** Opens the latest thread of the history, and gives the replies that it shows. */
      reopen: Effect.gen(function* () {
        yield* showing(press("openHistory"))
        const { from } = yield* showing(key("Return"))
        return said(from)
      }),
      /** Opens the folder once more. That window begins with an empty thread of the last agent. */
      openWindow: Effect.gen(function* () {
        const before = yield* focused
        yield* showing(Effect.suspend(() => terminal.launch([join(prefix, "bin/zed"), "--new", cwd], { env }).ended))
        yield* eventually(focused, (now) => now !== before)
        return { goBack: xdotool("windowactivate", "--sync", before) }
      }),
      quit: Effect.andThen(
        press("quit"),
        eventually(Witness.isAlive(zed.child.pid!), (isAlive) => !isAlive),
      ),
    }
  })

  return { ...terminal, cwd, start }
})
