/** Zed drops the slash commands that arrive before it has drawn a loaded thread, so they are sent a second time. */
import * as Effect from "effect/Effect"
import type { Context } from "./Context.ts"
import { type EditorSession, sendUpdate } from "./EditorSession.ts"

export const UPDATE = "available_commands_update"

const DRAWING_MS = 500

/** Sends the latest that the editor was told. No message waits for this, but the proxy does not sleep before it. */
export const repeatSoon = ({ editor, relay }: Context, editorSession: EditorSession): void => {
  const repeat = Effect.sync(() => {
    const { editorId, commands } = editorSession
    if (editorId !== undefined && commands !== undefined) sendUpdate(editor, editorId, commands)
  })
  relay.queue.add(repeat, () => Effect.delay(repeat, DRAWING_MS))
}
