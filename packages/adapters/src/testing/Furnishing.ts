/** What people really have around an agent, in terms that fit any agent. A sandbox's recipe sets it up for its own. */
import { execFileSync } from "node:child_process"

const servers = ["quick", "slow", "stateful", "parent"] as const

/**
 * | Piece                                 | What it adds                                                               |
 * | ------------------------------------- | -------------------------------------------------------------------------- |
 * | `quick`, `slow`, `stateful`, `parent` | The stdio MCP server of that name and kind. `parent` is behind a launcher. |
 * | `hooks`                               | Hooks that add `session` and `tool` as lines of `~/hooks.log`.             |
 * | `repository`                          | A git repository, with `notes.txt` and the instruction files on `main`.    |
 * | `rules`                               | Permission rules that allow `mkdir` and forbid `rmdir`.                    |
 * | `plugin`                              | A plugin, or the nearest thing, with the skill or command `greet`.         |
 */
export const pieces: readonly [...typeof servers, "hooks", "repository", "rules", "plugin"] = [
  ...servers,
  "hooks",
  "repository",
  "rules",
  "plugin",
]

export type Piece = (typeof pieces)[number]

export interface McpCommand {
  readonly command: string
  readonly args: ReadonlyArray<string>
}

/** What a recipe is asked to set up besides MCP servers. It may leave out what its agent does not have. */
export interface Extras {
  /** Shell commands to run when a session starts, and before each tool call. */
  readonly hooks?: { readonly sessionStart: string; readonly beforeTool: string } | undefined
  /** A program that the agent may run without asking, and one that it must never run. */
  readonly rules?: { readonly allow: string; readonly deny: string } | undefined
  /** A plugin with one skill or command of the same name. `skill` is Markdown with front matter. */
  readonly plugin?: { readonly name: string; readonly skill: string } | undefined
}

/** The `exit` keeps the shell from replacing itself with the server, so it stays in between as `npx` does. */
const behindLauncher = (args: ReadonlyArray<string>): McpCommand =>
  process.platform === "win32"
    ? { command: "cmd", args: ["/c", "node", ...args] }
    : { command: "/bin/sh", args: ["-c", '"$@"; exit', "launcher", process.execPath, ...args] }

export const mcpServers = (wanted: ReadonlyArray<Piece>, program: string): Record<string, McpCommand> =>
  Object.fromEntries(
    servers
      .filter((kind) => wanted.includes(kind))
      .map((kind) => [
        kind,
        kind === "parent" ? behindLauncher([program, kind]) : { command: process.execPath, args: [program, kind] },
      ]),
  )

export const HOOK_LOG = "hooks.log"

const skill = "---\nname: greet\ndescription: Greets the user.\n---\n\nSay good morning.\n"

export const extras = (wanted: ReadonlyArray<Piece>): Extras => ({
  hooks: wanted.includes("hooks")
    ? { sessionStart: `echo session >> ~/${HOOK_LOG}`, beforeTool: `echo tool >> ~/${HOOK_LOG}` }
    : undefined,
  rules: wanted.includes("rules") ? { allow: "mkdir", deny: "rmdir" } : undefined,
  plugin: wanted.includes("plugin") ? { name: "greet", skill } : undefined,
})

const instructions = "Keep every answer short.\n"

export const repositoryFiles: Readonly<Record<string, string>> = {
  "notes.txt": "first line\n",
  "docs/guide.txt": "A guide.\n",
  "AGENTS.md": instructions,
  "CLAUDE.md": instructions,
  "GEMINI.md": instructions,
  "QWEN.md": instructions,
}

/** Commits the folder's files. The date is fixed, so that the commit has the same id in every sandbox. */
export const commit = (cwd: string, env: Readonly<Record<string, string>>): void => {
  const date = "2020-01-01T00:00:00Z"
  const script = [
    "git init -q -b main",
    "git config user.name Tester",
    "git config user.email tester@example.com",
    "git add .",
    "git commit -q -m 'First commit'",
  ].join(" && ")
  execFileSync("/bin/sh", ["-c", script], { cwd, env: { ...env, GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date } })
}
