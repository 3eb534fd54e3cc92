/**
 * A stdio MCP server with one tool, `echo {text}`, which answers `echo: TEXT`. It exits when its stdin closes.
 * It is source text so that a bundle can write it out as a program of its own.
 */
export const source: string = `import { createInterface } from "node:readline"

const inputSchema = { type: "object", properties: { text: { type: "string" } }, required: ["text"] }
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "tiny", version: "1.0.0" },
  }),
  ping: () => ({}),
  "tools/list": () => ({ tools: [{ name: "echo", description: "Repeats the text.", inputSchema }] }),
  "tools/call": (params) => ({ content: [{ type: "text", text: "echo: " + params.arguments.text }] }),
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  if (id === undefined) continue
  const outcome = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: "Method not found" } }
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }))
}
`
