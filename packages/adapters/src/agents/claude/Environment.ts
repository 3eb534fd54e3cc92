/** The variables that Claude Code is started with. */
import * as Rec from "effect/Record"
import type { Env } from "@torpor/core/model/Thread"

/** What Claude Code sets for its own tools. A client that runs inside it would tie the new agent to that session. */
const ofOuterSession =
  /^(CLAUDECODE|AI_AGENT|CLAUDE_(PID|EFFORT|PROJECT_DIR|ENV_FILE)|CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SSE_PORT|SESSION_(ID|ATTENDED)|(CHILD|MESSAGING|STARTER)_\w+))$/

/** The first would run a message again after a crash, and the second would save no transcript. */
const unsafe = ["CLAUDE_CODE_RESUME_INTERRUPTED_TURN", "CLAUDE_CODE_SKIP_PROMPT_HISTORY"]

/** What Torpor needs of every Claude Code process, with or without a wrapper. */
export const ownEnv: Env = {
  // A message is then on disk before the model sees it, and a turn before it ends.
  CLAUDE_CODE_EAGER_FLUSH: "1",
  // Claude Code then answers nothing until each MCP server has connected or failed, or for 30 s. By default it waits
  // for two seconds, and then asks the model without the server's tools.
  MCP_CONNECTION_NONBLOCKING: "0",
  MCP_CONNECT_TIMEOUT_MS: "30000",
}

export const toEnv = (env: Env): Env => ({
  ...Rec.filter(env, (_, name) => !ofOuterSession.test(name) && !unsafe.includes(name)),
  ...ownEnv,
  CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1",
})
