/**
 * Claude Code's UI has no control channel, so a small plugin of hooks tells Torpor of its model, folders and timers. The plugin
 * is named in a variable: a `--settings` flag would replace the user's own, and nothing is written to their settings.
 */
import { mkdirSync, mkdtempSync, renameSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { Array, Literal, NullOr, optionalKey as optional, String, Struct } from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import * as Files from "../../files/Files.ts"
import * as Growing from "../../files/Growing.ts"

const Event = Schema.Union([
  Struct({ hook_event_name: Literal("SessionStart"), model: optional(String) }),
  Struct({
    hook_event_name: Literal("PostModelSwitch"),
    to_model: String,
    requested_model: NullOr(String),
    source: String,
  }),
  Struct({ hook_event_name: Literal("DirectoryAdded"), directory: String }),
  Struct({
    hook_event_name: Literal("Stop"),
    /** Set when another hook made the turn go on, and it now stops once more. */
    stop_hook_active: optional(Schema.Boolean),
    model: optional(String),
    session_crons: optional(Array(Struct({ id: String, schedule: String }))),
  }),
])
export type Event = typeof Event.Type
const decode = Schema.decodeUnknownOption(Schema.fromJsonString(Event))

const LOGS = "TORPOR_HOOK_LOGS"
const PLUGINS = "CLAUDE_CODE_PLUGIN_DIRS"

/** What was said is blanked before it reaches the disk. A Claude Code that a tool starts has a log of its own, by its pid. */
const LOG_EVENT = globalThis.String.raw`[ -d "$${LOGS}" ] || exit 0
{ sed -E 's/"(last_assistant_message|prompt|command|description)":"([^"\\]|\\.)*"/"\1":""/g'; echo; } >> "$${LOGS}/$CLAUDE_PID"`

/** What a `SessionStart` hook prints is shown to the model. */
const TELL_MODEL = `cat "$${LOGS}/notice" 2>/dev/null && rm "$${LOGS}/notice"; exit 0`

const running = (command: string, async = false) => [{ hooks: [{ type: "command", command, async }] }]

const pluginFiles = {
  ".claude-plugin/plugin.json": { name: "torpor", description: "Tells Torpor what to restore after an unload." },
  "hooks/hooks.json": {
    hooks: {
      SessionStart: running(`${LOG_EVENT}\n${TELL_MODEL}`),
      PostModelSwitch: running(LOG_EVENT),
      DirectoryAdded: running(LOG_EVENT),
      // The user is shown a `Stop` hook that is waited for.
      Stop: running(LOG_EVENT, true),
    },
  },
}

/** All tabs share the plugin's folder, so a file is replaced in one step. */
const install = (plugin: string) => {
  for (const [name, content] of Object.entries(pluginFiles)) {
    const [file, json] = [join(plugin, name), JSON.stringify(content, null, 2)]
    if (Files.textOf(file) === json) continue
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(`${file}.${process.pid}`, json)
    renameSync(`${file}.${process.pid}`, file)
  }
}

export interface Hooks {
  /** The agent's environment, with the plugin. */
  readonly env: Env
  /** The events of that process since the last call. */
  readonly read: (pid: number) => ReadonlyArray<Event>
}

export interface Options {
  /** The folder for the plugin's files. */
  readonly plugin: string
  readonly env: Env
  /** What the model is to be told as the session starts. */
  readonly notice?: string | undefined
}

export const make = ({ plugin, env, notice }: Options): Effect.Effect<Hooks, AdapterError, Scope.Scope> => {
  const prepare = Effect.try({
    try: () => {
      install(plugin)
      const logs = mkdtempSync(join(tmpdir(), "torpor-hooks-"))
      if (notice !== undefined) writeFileSync(join(logs, "notice"), notice)
      return logs
    },
    catch: (error) =>
      new AdapterError({ kind: "agent", message: `its hooks cannot be set up: ${globalThis.String(error)}` }),
  })
  return Effect.map(Effect.acquireRelease(prepare, Files.remove), (logs) => {
    const plugins = new Set([...(env[PLUGINS]?.split(delimiter) ?? []), plugin])
    const readers = new Map<number, () => ReadonlyArray<string>>()
    const readerOf = (pid: number) => {
      const reader = readers.get(pid) ?? Growing.reader(join(logs, `${pid}`))
      readers.set(pid, reader)
      return reader
    }
    return {
      env: { ...env, [LOGS]: logs, [PLUGINS]: [...plugins].join(delimiter) },
      read: (pid) => readerOf(pid)().flatMap((line) => Option.toArray(decode(line))),
    }
  })
}
