/** A throwaway home and workspace in which a real agent talks to a mock model and to nothing else. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import type { PlatformError } from "effect/PlatformError"
import * as Rec from "effect/Record"
import type * as Scope from "effect/Scope"
import { delimiter, dirname, join } from "node:path"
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
}

export interface Sandbox {
  readonly home: string
  readonly cwd: string
  /** The path of the MCP server's program, which exists if `mcp` was set. */
  readonly mcpServer: string
  /** The whole environment. Nothing in it comes from this process, so do not merge it with `process.env`. */
  readonly env: Readonly<Record<string, string>>
}

/** What a recipe is told: the mock model's URL, two folders, and the MCP servers to set up. */
export interface Site {
  readonly url: string
  readonly cwd: string
  readonly tmp: string
  readonly mcpServers: Record<string, { readonly command: string; readonly args: ReadonlyArray<string> }>
}

/** An agent's variables, and its files by their path under the home. An object is written as JSON. */
export type Recipe = (site: Site) => {
  readonly env: Record<string, string>
  readonly files: Record<string, string | object>
}

const key = "dummy"

const claude: Recipe = ({ url, tmp, mcpServers }) => ({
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
    ".claude/settings.json": { permissions: { defaultMode: "default" } },
    ".claude.json": { mcpServers },
  },
})

const codex: Recipe = ({ url, mcpServers }) => ({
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
      "",
    ].join("\n"),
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

const qwen: Recipe = ({ url, mcpServers }) => ({
  env: { OPENAI_API_KEY: key, OPENAI_BASE_URL: `${url}/v1` },
  files: {
    ".qwen/settings.json": {
      ...quiet,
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
    },
  },
})

const gemini: Recipe = ({ url, cwd, mcpServers }) => ({
  env: { GEMINI_API_KEY: key, GOOGLE_GEMINI_BASE_URL: url },
  files: {
    ".gemini/trustedFolders.json": { [cwd]: "TRUST_FOLDER" },
    ".gemini/settings.json": {
      ...quiet,
      security: { auth: { selectedType: "gemini-api-key" } },
      model: { name: "gemini-2.5-pro" },
      mcpServers,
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

/** Everything is deleted when the scope closes, so stop the agent first. */
export const make: (options: Options) => Effect.Effect<Sandbox, PlatformError, FileSystem | Scope.Scope> =
  Effect.fnUntraced(function* ({ agent, modelUrl, bins = [], mcp = false }) {
    const fs = yield* FileSystem
    // Not $TMPDIR, which can be too long for the unix sockets that go in here. Agents report real paths.
    const root = yield* fs.realPath(yield* fs.makeTempDirectoryScoped({ directory: "/tmp", prefix: "torpor-" }))
    const home = join(root, "home")
    const cwd = join(root, "work")
    const tmp = join(root, "tmp")
    for (const folder of [home, cwd, tmp]) yield* fs.makeDirectory(folder)

    const server = join(root, "mcp-server.mjs")
    if (mcp) yield* fs.writeFileString(server, McpServer.source)
    const mcpServers: Site["mcpServers"] = mcp ? { tiny: { command: process.execPath, args: [server] } } : {}

    const recipe = typeof agent === "string" ? recipes[agent] : agent
    const { env, files } = recipe({ url: modelUrl, cwd, tmp, mcpServers })
    for (const [name, content] of Object.entries(files)) {
      const file = join(home, name)
      yield* fs.makeDirectory(dirname(file), { recursive: true })
      yield* fs.writeFileString(file, typeof content === "string" ? content : JSON.stringify(content, null, 2))
    }

    const PATH = [...bins, dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter)
    return {
      home,
      cwd,
      mcpServer: server,
      env: { PATH, HOME: home, TMPDIR: tmp, SHELL: "/bin/bash", NO_BROWSER: "1", ...env },
    }
  })
