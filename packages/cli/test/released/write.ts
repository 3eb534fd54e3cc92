/**
 * How `format-1.tar.br` was made, with a build of release 4080257 and the agents that it pinned. On Node 24:
 *
 *     node packages/cli/test/released/write.ts RELEASE/dist/cli/torpor.js RELEASE/{,agents/}node_modules/.bin
 *
 * The archive holds the store, the agents' own files of its sessions, and `printed.json`: what that release printed of
 * each thread. It stands for the stores that users have, so it is never made again. A new format gets an archive too.
 */
import { execFileSync } from "node:child_process"
import { globSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { brotliCompressSync } from "node:zlib"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Site from "./Site.ts"

const [torpor = "", ...bins] = process.argv.slice(2)

const AGENTS = ["claude-code", "codex", "qwen-code", "claude-acp", "codex-acp", "gemini", "opencode"]
const SESSION_FILES = [
  "home/.claude/projects/*/*.jsonl",
  "home/.codex/sessions/**/*.jsonl",
  "home/.qwen/projects/*/chats/*.jsonl",
  "home/.gemini/{projects.json,tmp/*/.project_root,tmp/*/chats/*}",
  "home/.local/share/opencode/opencode*.db{,-wal}",
]

const write = Effect.gen(function* () {
  const { ok, json, editor, cwd, model } = yield* Site.make(torpor, bins)
  const unload = (thread: string) =>
    eventually(json("why", thread), ({ blockers }) =>
      blockers.every(({ kind }: { kind: string }) => ["not-allowlisted", "unknown"].includes(kind)),
    ).pipe(Effect.andThen(ok("unload", thread, ...(["gemini", "opencode"].includes(thread) ? ["--force"] : []))))
  const allowAlways = Effect.fnUntraced(function* (thread: string, ...flags: Array<string>) {
    yield* ok("send", "-t", thread, "--no-wait", ...flags, "run: touch allowed")
    yield* eventually(json("why", thread), ({ requests }) => requests.length > 0)
    yield* ok("approve", thread, "--always")
  })
  yield* ok("config", "set", "mode", "enforce")
  yield* ok("config", "set", "jobs", "leave")

  for (const agent of AGENTS) {
    yield* ok("send", "-t", agent, "--agent", agent, `first words to ${agent}`)
    yield* ok("send", "-t", agent, "chunks: 20")
    if (agent === "claude-code") yield* allowAlways(agent)
    if (agent === "codex") yield* allowAlways(agent, "--permission-mode", "workspace-write+untrusted")
    yield* unload(agent)
  }

  const window = editor("claude-acp")
  yield* window.initialize()
  const editorId = yield* window.open(cwd)
  yield* window.ask(editorId, "first words from the editor")
  yield* unload(editorId)
  yield* window.quit

  yield* ok("send", "-t", "leftover", "--approve", "all", "run: setsid sleep 777 >/dev/null 2>&1 </dev/null &")
  yield* unload("leftover")
  yield* ok("pin", "leftover")

  yield* ok("send", "-t", "queued", "first words before the queue")
  yield* ok("send", "-t", "queued", "--no-wait", "wait: 600000")
  yield* model.asked("wait: 600000")
  yield* ok("send", "-t", "queued", "--no-wait", "a message that waited")

  // The release leaves the text of a removed thread in the store's free pages.
  yield* ok("send", "-t", "removed", "words of a removed thread ".repeat(1000))
  const { nativeSessionId: removed } = yield* json("why", "removed")
  yield* unload("removed")
  yield* ok("rm", "removed")
  yield* ok("stop", "--force")

  const printed: Record<string, object> = {}
  for (const view of yield* json("ps")) {
    const [events, receipts] = [yield* json("read", view.id), yield* json("receipts", view.id)]
    printed[view.name] = { view, events, receipts }
  }
  writeFileSync(join(Site.ROOT, "printed.json"), JSON.stringify({ editorId, threads: printed }))
  const sessions = globSync(SESSION_FILES, { cwd: Site.ROOT }).filter((file) => !file.includes(removed))
  const anonymous = ["--owner=0", "--group=0", "--numeric-owner"]
  const files = [Site.STORE, "printed.json", ...sessions]
  const tar = execFileSync("tar", ["-c", ...anonymous, "-C", Site.ROOT, ...files], { maxBuffer: Infinity })
  writeFileSync(Site.ARCHIVE, brotliCompressSync(tar))
})

await Effect.runPromise(Effect.scoped(write))
