import * as MockModel from "../src/testing/MockModel.ts"

export const tool = (name: string, input: object) => `tool: ${name} ${JSON.stringify(input)}`

/** Codex asks before it runs a command only if the model wants to leave the sandbox. */
export const escalating: MockModel.Script = (request) => {
  const cmd = request.toolResult === undefined ? /^run: (touch .+)/.exec(request.prompt ?? "")?.[1] : undefined
  if (cmd === undefined) return MockModel.steered(request)
  return { tool: "exec_command", input: { cmd, sandbox_permissions: "require_escalated", justification: "A test." } }
}
