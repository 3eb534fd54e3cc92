/** What becomes of each message of Codex's: the thread that it is about reads it, and the client gets it unless it is Torpor's doing. */
import type { Message } from "@torpor/core/relay/Message"
import { fields, text } from "@torpor/core/wire/Fields"
import { type Context, find, isAsleep, isForAll } from "./Context.ts"

/** What the client's own requests cause, which they can for a thread that sleeps. */
const ABOUT_ITS_RECORD = /^thread\/(archived|deleted|(name|readState|section|project|attachment|queue)\/\w+)$/

const onRequest = (context: Context, request: Message, root: string | undefined) => {
  const thread = find(context, root)
  const answer = context.asks.add(request, thread)
  if (answer !== undefined && request.id !== undefined) context.run.peer.respond(request.id, answer)
  // Codex asks again when the client comes back to the thread.
  else if (thread?.isSubscribed !== false) context.client.write(request.line)
}

const onNotification = (context: Context, notification: Message, root: string | undefined) => {
  const { asks, client, optedOut } = context
  const { method, params, sessionId } = notification
  const own = find(context, sessionId)
  const isHidden = isAsleep(own) ? !ABOUT_ITS_RECORD.test(method) : own?.isSubscribed === false && !isForAll(method)
  const wasShown = method !== "serverRequest/resolved" || asks.onResolved(params.requestId)
  if (wasShown && !isHidden && !optedOut.has(method)) client.write(notification.line)
  find(context, root)?.loaded?.receive(notification)
}

export const handle = (context: Context, message: Message): void => {
  const { families, mcpServers } = context
  const { id, method, params, sessionId } = message
  const use = (root?: string) => (id === undefined ? onNotification : onRequest)(context, message, root)
  if (sessionId === undefined) return use()
  if (method === "mcpServer/startupStatus/updated")
    mcpServers.onStatus(sessionId, text(params.name) ?? "", text(params.status) ?? "")
  if (fields(params.status).type === "notLoaded") mcpServers.forget(sessionId)
  families.withRoot(sessionId, use)
}
