/** What Codex asks a person, and how each answer goes back. All of it is pure. */
import type { Answer, Request } from "@torpor/core/model/Event"
import { paths } from "./Translate.ts"
import type * as Wire from "./Wire.ts"

export interface Ask {
  /** Absent where Torpor cannot put it to a person. It is then denied. */
  readonly request?: Omit<Request, "id">
  /** What a later request must share with this one for an `always` to cover it, and the same in words. */
  readonly rule?: { readonly shared: ReadonlyArray<unknown>; readonly label: string }
  readonly reply: (answer: Answer) => object
}

const approval = (title: string, reason: string | null | undefined, input: unknown): Ask["request"] => ({
  kind: "approval",
  title: reason ? `${title} (${reason})` : title,
  input,
})

// Codex's own "for this session" ends at an unload, and its lasting rules bind all of the user's threads.
const decide: Ask["reply"] = ({ decision }) => ({ decision: decision === "deny" ? "decline" : "accept" })

/** `running` finds an item that has started. A request for a file change names the item, and not its files. */
export const read = ({ method, params }: Wire.Ask, running: (id: string) => Wire.Item | undefined): Ask => {
  switch (method) {
    case "item/commandExecution/requestApproval": {
      const { threadId: _, reason, ...input } = params
      // A reason comes with a request to leave the sandbox. Input for a running command is no command of its own.
      const action = input.command
        ? `the command \`${input.command}\``
        : `network access ${JSON.stringify(input.networkApprovalContext)}`
      const label = [action, input.cwd && `in ${input.cwd}`, reason && "with the access that it asks for"]
        .filter(Boolean)
        .join(" ")
      const rule = (input.kind ?? "command") === "command" ? { shared: [input, Boolean(reason)], label } : undefined
      return { request: approval(input.command ?? "Use the network", reason, input), rule, reply: decide }
    }
    case "item/fileChange/requestApproval": {
      const { reason, grantRoot } = params
      const changes = running(params.itemId)?.changes
      const files = paths(changes)
      return {
        request: approval(`Edit ${files.join(", ") || "files"}`, reason, { changes, grantRoot }),
        rule: files.length > 0 ? { shared: [files, grantRoot], label: `any edit of ${files.join(", ")}` } : undefined,
        reply: decide,
      }
    }
    case "item/permissions/requestApproval": {
      const { reason, permissions } = params
      return {
        request: approval("Grant more permissions for this turn", reason, permissions),
        rule: { shared: [permissions], label: `the permissions ${JSON.stringify(permissions)}` },
        reply: ({ decision }) => ({ permissions: decision === "deny" ? {} : permissions, scope: "turn" }),
      }
    }
    case "item/tool/requestUserInput": {
      const questions = params.questions.map(({ question, options }) => ({
        text: question,
        options: options?.map(({ label }) => label) ?? [],
      }))
      // Answers are stored in the history, where no secret belongs.
      const secret = params.questions.some(({ isSecret }) => isSecret)
      return {
        request: secret ? undefined : { kind: "question", title: questions.map((_) => _.text).join(" "), questions },
        reply: ({ decision, answers = [] }) => ({
          answers: Object.fromEntries(
            params.questions.map(({ id }, at) => [
              id,
              { answers: decision === "deny" ? [] : answers.slice(at, at + 1) },
            ]),
          ),
        }),
      }
    }
    case "mcpServer/elicitation/request": {
      const { serverName, message, requestedSchema, _meta } = params
      // Codex asks for the approval of an MCP tool with a form that has no fields.
      const yesOrNo = requestedSchema !== undefined && Object.keys(requestedSchema.properties).length === 0
      return {
        request: yesOrNo ? approval(message, undefined, _meta?.tool_params) : undefined,
        rule: {
          shared: [serverName, message],
          label: `this request of the MCP server "${serverName}", with any input: ${message}`,
        },
        reply: ({ decision }) => (decision === "deny" ? { action: "decline" } : { action: "accept", content: {} }),
      }
    }
  }
}
