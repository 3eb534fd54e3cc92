/** Tries the signals that a tab relies on, on the installed Claude Code. It runs in a home of its own, and asks no model. */
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import * as ProcessTree from "@torpor/core/process/ProcessTree"
import * as GracefulExit from "./GracefulExit.ts"
import * as Ui from "./Ui.ts"

const KEY = "dummy"
const STEP_MS = 15_000

/** The part of Claude Code's state with which it starts in that folder, on a dummy key, with no dialog. */
export const withoutDialogs = (cwd: string): object => ({
  hasCompletedOnboarding: true,
  hasSeenAutoDefaultNudge: true,
  customApiKeyResponses: { approved: [KEY] },
  projects: { [cwd]: { hasTrustDialogAccepted: true } },
})

const environment = (home: string, path: string) => ({
  PATH: path,
  HOME: home,
  TERM: "xterm-256color",
  ANTHROPIC_API_KEY: KEY,
  // Nothing is sent to it.
  ANTHROPIC_BASE_URL: "http://torpor.invalid",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  CLAUDE_CODE_TMPDIR: home,
  DISABLE_AUTOUPDATER: "1",
  DISABLE_TELEMETRY: "1",
})

export interface Options {
  readonly program: string
  readonly path: string
  /** A real path, in which it may make its home. */
  readonly scratch: string
}

/** Fails with the first signal that is missing. */
export const run: (options: Options) => Effect.Effect<void, { readonly message: string }, ProcessTable> =
  Effect.fnUntraced(function* ({ program, path, scratch }: Options) {
    const [home, cwd] = [join(scratch, "terminal"), join(scratch, "terminal/work")]
    mkdirSync(cwd, { recursive: true })
    writeFileSync(join(home, ".claude.json"), JSON.stringify(withoutDialogs(cwd)))
    const tree = yield* ProcessTree.make(yield* ProcessTable)
    yield* Effect.addFinalizer(() => Effect.ignore(tree.end("agents", "helpers", "jobs")))
    const ui: Ui.Ui = yield* Ui.start({
      command: [program, "--permission-mode=plan"],
      cwd,
      tree,
      env: environment(home, path),
      plugin: join(home, "plugin"),
      size: { columns: 100, rows: 30 },
      awaitedServers: [],
      onOutput: (bytes) => (bytes.includes(Ui.QUERY) ? ui.type("\x1b[?62c") : undefined),
    })

    const expect = (message: string, holds: () => unknown) =>
      Effect.repeat(Effect.map(ui.findAgent, holds), { until: Boolean, schedule: Schedule.spaced(50) }).pipe(
        Effect.timeoutOrElse({ duration: STEP_MS, orElse: () => Effect.fail({ message }) }),
      )
    yield* expect("its prompt is not recognised", () => ui.focus() === "prompt")
    yield* expect("it does not report its state to the terminal", () => ui.screen.state() === "idle")
    yield* expect("it does not list itself as idle", () => ui.status()?.status === "idle")
    yield* expect("its permission mode cannot be read", () => ui.prompt()?.permissionMode === "plan")
    yield* expect("it does not run Torpor's hooks", () => ui.events().length > 0)
    ui.type("x")
    yield* expect("a draft is not recognised", () => ui.prompt()?.hasDraft)
    ui.type("\x7f")
    yield* expect(
      "an empty prompt is not recognised",
      () => ui.prompt()?.hasDraft === false && ui.prompt()?.permissionMode,
    )
    const answer = yield* GracefulExit.ask(ui)
    yield* expect("it does not exit on Ctrl+D", () => answer === "exits" && ui.pty.hasExited())
  }, Effect.scoped)
