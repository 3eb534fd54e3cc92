/** An agent's errors may quote the user's config, which may hold keys that the environment does not. */
import { AdapterError } from "@torpor/core/adapter/Adapter"
import { redact } from "@torpor/core/process/AgentProcess"
import type { Env } from "@torpor/core/model/Thread"
import { endpointOf } from "./Endpoint.ts"

/** A URL with a user or a query, and a value that the config's parser did not expect. */
const keyedUrl = /https?:\/\/[^\s"'<>)]*[?@][^\s"'<>),]*/g
const quotedValue = /(invalid (?:type|value): string) "(?:[^"\\]|\\.)*"?/g

export const without = (text: string, env: Env): string =>
  redact(text, env).replace(keyedUrl, endpointOf).replace(quotedValue, "$1")

export const errorWithout = ({ kind, message }: AdapterError, env: Env): AdapterError =>
  new AdapterError({ kind, message: without(message, env) })
