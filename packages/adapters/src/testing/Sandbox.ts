/** A throwaway home and workspace in which a real agent talks to a mock model and to nothing else. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import type { PlatformError } from "effect/PlatformError"
import * as Rec from "effect/Record"
import type * as Scope from "effect/Scope"
import { createHash } from "node:crypto"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import * as Files from "../files/Files.ts"
import * as Furnishing from "./Furnishing.ts"
import * as McpServer from "./McpServer.ts"

export type Agent = "claude-code" | "codex" | "qwen-code" | "gemini" | "opencode" | "claude-acp" | "codex-acp"

export interface Options {
  /** A built-in agent, or a recipe for another. */
  readonly agent: Agent | Recipe
  /** The mock model's `url`. */
  readonly modelUrl: string
  /** Folders that hold the agent's command. They lead the PATH, so they win over an agent installed beside Node. */
  readonly bins?: ReadonlyArray<string>
  /** Adds the stdio MCP server `tiny`, with its tool `echo {text}`, to the agent's user settings. */
  readonly mcp?: boolean
  /** Furnishes the home and the workspace with these pieces, or with all of them. */
  readonly furnish?: true | ReadonlyArray<Furnishing.Piece>
}

export interface Sandbox {
  readonly home: string
  readonly cwd: string
  /** The path of the MCP server's program, which exists if there is a server. */
  readonly mcpServer: string
  /** The whole environment. Nothing in it comes from this process, so do not merge it with `process.env`. */
  readonly env: Readonly<Record<string, string>>
}

/** What a recipe is told: the mock model's URL, three folders, and what to set up. */
export interface Site extends Furnishing.Extras {
  readonly url: string
  readonly home: string
  readonly cwd: string
  readonly tmp: string
  readonly mcpServers: Record<string, Furnishing.McpCommand>
}

/** An agent's variables, and its files by their path under the home. An object is written as JSON. */
export type Recipe = (site: Site) => {
  readonly env: Record<string, string>
  readonly files: Record<string, string | object>
}

const key = "dummy"

/** Hooks as Claude Code takes them. The other agents have copied the shape. */
const hookSettings = (hooks: Site["hooks"], toolEvent = "PreToolUse") =>
  hooks && {
    SessionStart: [{ hooks: [{ type: "command", command: hooks.sessionStart }] }],
    [toolEvent]: [{ hooks: [{ type: "command", command: hooks.beforeTool }] }],
  }

const claude: Recipe = ({ url, tmp, mcpServers, hooks, rules, plugin }) => ({
  env: {
    ANTHROPIC_API_KEY: key,
    ANTHROPIC_BASE_URL: url,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_TMPDIR: tmp,
    DISABLE_AUTOUPDATER: "1",
    DISABLE_TELEMETRY: "1",
  },
  files: {
    // Left unset, the mode can be `auto`, in which the model judges each tool call. A script cannot.
    ".claude/settings.json": {
      permissions: {
        defaultMode: "default",
        ...(rules && { allow: [`Bash(${rules.allow} *)`], deny: [`Bash(${rules.deny} *)`] }),
      },
      // In plan mode too, the rules and the user decide, and not a model.
      useAutoModeDuringPlan: rules && false,
      hooks: hookSettings(hooks),
    },
    ".claude.json": { mcpServers },
    ...(plugin && {
      [`.claude/skills/${plugin.name}/.claude-plugin/plugin.json`]: { name: plugin.name },
      [`.claude/skills/${plugin.name}/skills/${plugin.name}/SKILL.md`]: plugin.skill,
    }),
  },
})

/** Codex runs a hook only once the user has reviewed it, and records that as a hash of the hook. */
const reviewedHook = (home: string, event: string, command: string) => {
  const hook = { event_name: event, hooks: [{ async: false, command, timeout: 600, type: "command" }] }
  const hash = createHash("sha256").update(JSON.stringify(hook)).digest("hex")
  return `hooks.state."${home}/.codex/hooks.json:${event}:0:0".trusted_hash = "sha256:${hash}"`
}

const codex: Recipe = ({ url, home, mcpServers, hooks, rules, plugin }) => ({
  env: { OPENAI_API_KEY: key },
  files: {
    // Later models offer custom tools in place of plain functions.
    ".codex/config.toml": [
      `model = "gpt-5.5"`,
      `model_provider = "mock"`,
      `check_for_update_on_startup = false`,
      `analytics.enabled = false`,
      `features = { plugins = false, apps = false }`,
      `model_providers.mock = { name = "mock", base_url = "${url}/v1", wire_api = "responses", env_key = "OPENAI_API_KEY" }`,
      ...Object.entries(mcpServers).map(
        ([name, { command, args }]) =>
          `mcp_servers.${name} = { command = ${JSON.stringify(command)}, args = ${JSON.stringify(args)} }`,
      ),
      ...(hooks
        ? [
            reviewedHook(home, "session_start", hooks.sessionStart),
            reviewedHook(home, "pre_tool_use", hooks.beforeTool),
          ]
        : []),
      "",
    ].join("\n"),
    ...(hooks && { ".codex/hooks.json": { hooks: hookSettings(hooks) } }),
    ...(rules && {
      ".codex/rules/default.rules": [
        `prefix_rule(pattern = ["${rules.allow}"], decision = "allow")`,
        `prefix_rule(pattern = ["${rules.deny}"], decision = "forbidden")`,
        "",
      ].join("\n"),
    }),
    // With plugins on, Codex fetches their catalogue from the network.
    ...(plugin && { [`.codex/skills/${plugin.name}/SKILL.md`]: plugin.skill }),
  },
})

/** Gemini CLI's switches for updates and telemetry, which Qwen Code inherits. */
const quiet = {
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  telemetry: { enabled: false },
}

/** Two models, so that a test can switch. */
const models = ["mock-a", "mock-b"] as const

const qwen: Recipe = ({ url, mcpServers, hooks, rules, plugin }) => ({
  env: { OPENAI_API_KEY: key, OPENAI_BASE_URL: `${url}/v1` },
  files: {
    ".qwen/settings.json": {
      ...quiet,
      // It would otherwise ask the machine's own session manager to stay awake during each turn.
      general: { ...quiet.general, preventSystemSleep: false },
      security: { auth: { selectedType: "openai" } },
      // As with Claude Code, the mode would otherwise be `auto`.
      tools: { approvalMode: "default" },
      model: { name: models[0] },
      modelProviders: {
        openai: models.map((id) => ({
          id,
          name: id,
          envKey: "OPENAI_API_KEY",
          baseUrl: `${url}/v1`,
          generationConfig: { modalities: { image: true } },
        })),
      },
      mcpServers,
      hooks: hookSettings(hooks),
      permissions: rules && { allow: [`Bash(${rules.allow} *)`], deny: [`Bash(${rules.deny} *)`] },
    },
    ...(plugin && {
      [`.qwen/extensions/${plugin.name}/qwen-extension.json`]: { name: plugin.name, version: "1.0.0" },
      [`.qwen/extensions/${plugin.name}/skills/${plugin.name}/SKILL.md`]: plugin.skill,
    }),
  },
})

const gemini: Recipe = ({ url, cwd, mcpServers, hooks }) => ({
  env: { GEMINI_API_KEY: key, GOOGLE_GEMINI_BASE_URL: url },
  files: {
    ".gemini/trustedFolders.json": { [cwd]: "TRUST_FOLDER" },
    ".gemini/settings.json": {
      ...quiet,
      security: { auth: { selectedType: "gemini-api-key" } },
      model: { name: "gemini-2.5-pro" },
      // It lists its own skills in another order at each start.
      skills: { enabled: false },
      mcpServers,
      hooks: hookSettings(hooks, "BeforeTool"),
    },
  },
})

const opencode: Recipe = ({ url, mcpServers }) => ({
  env: {
    OPENCODE_PURE: "1",
    OPENCODE_DISABLE_AUTOUPDATE: "1",
    OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
    OPENCODE_DISABLE_MODELS_FETCH: "1",
    npm_config_offline: "true",
  },
  files: {
    ".config/opencode/opencode.json": {
      autoupdate: false,
      share: "disabled",
      model: `mock/${models[0]}`,
      enabled_providers: ["mock"],
      provider: {
        mock: {
          npm: "@ai-sdk/openai-compatible",
          options: { baseURL: `${url}/v1`, apiKey: key },
          models: Object.fromEntries(
            models.map((id) => [id, { tool_call: true, modalities: { input: ["text", "image"], output: ["text"] } }]),
          ),
        },
      },
      mcp: Rec.map(mcpServers, ({ command, args }) => ({ type: "local", command: [command, ...args] })),
    },
  },
})

export const recipes: Record<Agent, Recipe> = {
  "claude-code": claude,
  "claude-acp": claude,
  codex,
  "codex-acp": codex,
  "qwen-code": qwen,
  gemini,
  opencode,
}

export const isAgent = (name: string): name is Agent => Object.hasOwn(recipes, name)

const isWindows = process.platform === "win32"

/** The variables that programs need of the system. Windows spells one of them `Path`. */
const systemEnv = (bins: ReadonlyArray<string>, home: string, tmp: string): Record<string, string> => {
  if (!isWindows) return { PATH: [...bins, "/usr/bin", "/bin"].join(delimiter), TMPDIR: tmp, SHELL: "/bin/bash" }
  const SystemRoot = process.env.SystemRoot ?? "C:\\Windows"
  return {
    SystemRoot,
    Path: [...bins, join(SystemRoot, "System32")].join(delimiter),
    PATHEXT: ".COM;.EXE;.BAT;.CMD",
    ComSpec: join(SystemRoot, "System32", "cmd.exe"),
    USERPROFILE: home,
    APPDATA: join(home, "AppData", "Roaming"),
    LOCALAPPDATA: join(home, "AppData", "Local"),
    TEMP: tmp,
    TMP: tmp,
  }
}

/** Everything is deleted when the scope closes, so stop the agent first. */
export const make: (options: Options) => Effect.Effect<Sandbox, PlatformError, FileSystem | Scope.Scope> =
  Effect.fnUntraced(function* ({ agent, modelUrl, bins = [], mcp = false, furnish = [] }) {
    const fs = yield* FileSystem
    // Not $TMPDIR, which can be too long for the unix sockets that go in here. Agents report real paths.
    const root = yield* fs.realPath(yield* Effect.orDie(Files.scratchIn(isWindows ? tmpdir() : "/tmp")))
    const home = join(root, "home")
    const cwd = join(root, "work")
    const tmp = join(root, "tmp")
    for (const folder of [home, cwd, tmp]) yield* fs.makeDirectory(folder)

    const write = Effect.fnUntraced(function* (folder: string, files: ReturnType<Recipe>["files"]) {
      for (const [name, content] of Object.entries(files)) {
        const file = join(folder, name)
        yield* fs.makeDirectory(dirname(file), { recursive: true })
        yield* fs.writeFileString(file, typeof content === "string" ? content : JSON.stringify(content, null, 2))
      }
    })

    const pieces = furnish === true ? Furnishing.pieces : furnish
    const mcpServer = join(root, "mcp-server.mjs")
    const mcpServers = {
      ...(mcp && { tiny: { command: process.execPath, args: [mcpServer] } }),
      ...Furnishing.mcpServers(pieces, mcpServer),
    }
    if (Object.keys(mcpServers).length > 0) yield* fs.writeFileString(mcpServer, McpServer.source)

    const recipe = typeof agent === "string" ? recipes[agent] : agent
    const setup = recipe({ url: modelUrl, home, cwd, tmp, mcpServers, ...Furnishing.extras(pieces) })
    yield* write(home, setup.files)

    const system = systemEnv([...bins, dirname(process.execPath)], home, tmp)
    const env = { ...system, HOME: home, NO_BROWSER: "1", ...setup.env }
    if (pieces.includes("repository")) {
      yield* write(cwd, Furnishing.repositoryFiles)
      Furnishing.commit(cwd, env)
    }
    return { home, cwd, mcpServer, env }
  })
