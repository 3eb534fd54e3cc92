/** Tells the host what the model has come to rely on and a resume would not bring back: servers, files and a folder. */
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { isString } from "effect/Predicate"
import type { Connection, Launch } from "@torpor/core/adapter/Adapter"
import type { Fields } from "@torpor/core/wire/Fields"
import * as Files from "../../files/Files.ts"
import type { Place } from "../HistoryFiles.ts"
import { settingsFiles } from "./Identity.ts"
import * as Messages from "./Messages.ts"
import * as Transcript from "./Transcript.ts"

export const processes: Connection["processes"] = { commandsLeaveGroup: true, reportsServerUse: true }

/** Whether this JSON text has a hook that calls an MCP tool. No frame tells such a hook from another. */
export const hasServerHook = (json: string): boolean => json.includes('"mcp_tool"')

/** A plugin's manifest may hold its hooks, or name other files that do. */
const pluginHasServerHook = (path: string): boolean =>
  Files.list(join(path, "hooks")).some((file) => file.endsWith(".json") && hasServerHook(Files.textOf(file))) ||
  /"mcp_tool"|"hooks"\s*:\s*["[]/.test(Files.textOf(join(path, ".claude-plugin/plugin.json")))

/** These may bring hooks of their own, or run agents whose calls are not in the stream. */
const opaqueTools = ["Agent", "Task", "Skill", "Workflow"]

/** The servers that a tool call uses. `null` stands for any. */
const serversOf = (tool: string, { server }: Fields): ReadonlyArray<string | null> => {
  const name = /^mcp__(.+?)__/.exec(tool)?.[1]
  if (name !== undefined) return [name]
  if (tool.includes("McpResource")) return [isString(server) ? server : null]
  return opaqueTools.includes(tool) ? [null] : []
}

/** A shell command that only shows a file, which is its last word. */
const SHOWS_FILE =
  /^\s*(?:cat|nl|bat|batcat|head|tail|sed -n|grep|egrep|fgrep|rg)\s(?:.*\s)?(?:"([^"]+)"|'([^']+)'|(\S+))\s*$/

/**
 * The files of a tool call that Claude Code watches for changes, and forgets at a resume. It restores those of `Read`
 * and `Write` by itself. A `Write` counts all the same, or the host would take it for a change by somebody else.
 */
const forgottenFilesOf = (tool: string, { file_path, notebook_path, command }: Fields): ReadonlyArray<string> => {
  if (["Edit", "NotebookEdit", "Write"].includes(tool)) return [file_path, notebook_path].filter(isString)
  if (tool !== "Bash" || !isString(command)) return []
  return command.split(/&&|;|\n/).flatMap((part) => SHOWS_FILE.exec(part)?.slice(1).filter(isString) ?? [])
}

/** `@file`, `@"a file"`, `@file#L1-5`, or `@server:uri` for a resource. */
const MENTION = /(?:^|\s)@(?:"([^"]+)"|([^\s#]*[^\s#.,;:!?)]))/g

export interface Reliance {
  /** From now on, any turn may use a server and not show it. */
  readonly hasUnseenUse: () => void
  readonly onPrompt: (text: string) => void
  /** Takes the frame that opens a turn. */
  readonly onInit: (frame: { readonly plugins?: ReadonlyArray<{ readonly path?: string }> }) => void
  readonly onMessage: (frame: Messages.Message) => void
  /** For a stream that has no messages: takes a tool call, as far as it is known. */
  readonly onCall: (tool: string, input: Fields) => void
  /** Call it once the turn is in the transcript. */
  readonly onTurnEnded: () => void
}

export const make = ({ session, env, emit }: Launch, place: () => Place): Reliance => {
  /** The files of each running tool call, by its id. */
  const calls = new Map<string, ReadonlyArray<string>>()
  let hasUnseenUse = false
  let lastFolder = session.cwd

  const used = (name: string | null) => emit({ _tag: "UsedServer", name })
  const orNothing = <A>(read: Effect.Effect<A, unknown>) => Effect.runSync(Effect.orElseSucceed(read, () => undefined))
  const shellFolder = () => orNothing(Transcript.lastFolder(place())) ?? session.cwd
  const saw = (name: string) => {
    const path = resolve(shellFolder(), name.replace(/^~(?=\/)/, Files.home(env)))
    if (Files.stat(path)?.isFile()) emit({ _tag: "SawFile", path })
  }

  return {
    hasUnseenUse: () => void (hasUnseenUse = true),
    onPrompt: (text) => {
      // A slash command may be a server's prompt, or a skill.
      const command = /^\s*\/(?:mcp__(.+?)__|(\S+):\S+ \(MCP\))?/.exec(text)
      if (command !== null) used(command[1] ?? command[2] ?? null)
      for (const [, quoted, bare = ""] of text.matchAll(MENTION)) {
        const server = /^([\w.-]+):./.exec(bare)?.[1]
        if (server === undefined) saw(quoted ?? bare)
        else used(server)
      }
    },
    onInit: ({ plugins = [] }) => {
      const inSettings = settingsFiles(env, session.cwd).map(Files.textOf).some(hasServerHook)
      if (hasUnseenUse || inSettings || plugins.some(({ path }) => path !== undefined && pluginHasServerHook(path)))
        used(null)
    },
    onMessage: ({ message, parent_tool_use_id }) => {
      for (const block of Messages.blocksOf(message.content)) {
        if (block.type === "tool_use") {
          serversOf(block.name, block.input).forEach(used)
          if (!parent_tool_use_id) calls.set(block.id, forgottenFilesOf(block.name, block.input))
        } else if (block.type === "tool_result") {
          if (!block.is_error) calls.get(block.tool_use_id)?.forEach(saw)
          calls.delete(block.tool_use_id)
        }
      }
    },
    onCall: (tool, input) => {
      serversOf(tool, input).forEach(used)
      forgottenFilesOf(tool, input).forEach(saw)
    },
    // `set_cwd` cannot undo the loss of a `cd`: it moves the whole project, and asks for trust in the new one.
    onTurnEnded: () => {
      const folder = shellFolder()
      if (folder === lastFolder) return
      lastFolder = folder
      const start = orNothing(Transcript.worktree(place()))?.worktreePath ?? session.cwd
      const ifLost =
        folder === start ? null : `The shell was restarted, so it is in ${start} and no longer in ${folder}.`
      emit({ _tag: "Relies", subject: "shell folder", ifLost })
    },
  }
}
