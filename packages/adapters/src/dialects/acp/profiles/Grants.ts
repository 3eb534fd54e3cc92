/** What each agent's options of the kind `allow_always` do. Most agents show the extent of a rule only in its label. */
import { dirname } from "node:path"
import type { Ask, Grant } from "../Always.ts"
import type { Profile } from "../Profile.ts"
import { fields, text } from "../Wire.ts"

const ONE_PLAIN_COMMAND = /^[\w./-]+( [^;&|<>$`\\(){}\n]*)?$/

/** The label of a compound command may name the rule for only one of its parts, so such a command matches no pattern. */
const commands = ({ input }: Ask, pattern: string | undefined): string | undefined =>
  pattern !== undefined && ONE_PLAIN_COMMAND.test(text(fields(input).command) ?? "")
    ? `the commands ${pattern}`
    : undefined

const mcpTool = ({ tool }: Ask): string | undefined => (tool?.startsWith("mcp__") ? `the tool ${tool}` : undefined)

const mode: Grant = { keptIn: "mode" }

export const claude: Profile["grant"] = (ask, { name }) => {
  const [path] = ask.paths
  if (ask.kind === "edit") return mode
  if (ask.tool === "Read" && path !== undefined) return { keptIn: "memory", covers: `reading in ${dirname(path)}` }
  const subject = /^Yes, and don't ask again for (.+)/.exec(name)?.[1]
  // Other labels include access to a folder, which is not saved.
  if (subject === undefined) return { keptIn: "memory" }
  if (ask.tool === "WebFetch") return { keptIn: "settings", covers: `fetching from ${subject}` }
  return { keptIn: "settings", covers: mcpTool(ask) ?? commands(ask, /^(.+ \*) commands$/.exec(subject)?.[1]) }
}

export const codex: Profile["grant"] = (ask, { id, name }) => {
  const { server, tool } = fields(ask.input)
  if (id === "accept_execpolicy_amendment") {
    return { keptIn: "settings", covers: commands(ask, /that start with `.+`$/.exec(name)?.[0]) }
  }
  if (id.startsWith("apply_network_policy_amendment")) return { keptIn: "settings" }
  const keptIn = id === "allow_always" ? "settings" : "memory"
  if (text(server) && text(tool))
    return { keptIn, covers: `the tool ${JSON.stringify(tool)} of ${JSON.stringify(server)}` }
  return { keptIn, covers: ask.kind === "edit" && ask.paths.length > 0 ? `editing ${ask.paths.join(", ")}` : undefined }
}

export const qwen: Profile["grant"] = (ask, { id, name }) => {
  if (id === "proceed_always") return mode
  if (!id.startsWith("proceed_always_")) return { keptIn: "memory" }
  return { keptIn: "settings", covers: mcpTool(ask) ?? commands(ask, /: (.+ \*)$/.exec(name)?.[1]) }
}
