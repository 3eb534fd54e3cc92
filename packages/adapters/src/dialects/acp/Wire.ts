/** The little that Torpor reads of ACP. Everything else is carried along unread. */
import { hash } from "node:crypto"
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { Update } from "@torpor/core/model/Event"
import type { Env } from "@torpor/core/model/Thread"
import { Fields, fields, list, text } from "@torpor/core/wire/Fields"

export { Fields, fields, list, text }

/** Checked by hand, since this is the path of every chunk. */
export const isUpdate = (value: unknown): value is Update => Predicate.isString(fields(value).sessionUpdate)

/** The text of a message chunk. */
export const textOf = (update: Update): string => text(fields(update.content).text) ?? ""

export const isToolCall = ({ sessionUpdate }: Update): boolean =>
  sessionUpdate === "tool_call" || sessionUpdate === "tool_call_update"

/** Archiving a session closes it too. */
export const isArchive = (method: string): boolean => /^_?session\/archive$/.test(method)

/** What an agent says of itself in its answer to `initialize`. */
export interface Greeting {
  readonly version: 1 | 2
  readonly name: string | undefined
  /** Whether it can open a session with its history replayed, open one without that, and close one. */
  readonly replays: boolean
  readonly resumes: boolean
  readonly closes: boolean
  readonly meta: Fields
  /** The capabilities of its client, and a name for the form that they and the version give its updates. */
  readonly client: Fields
  readonly dialect: string
}

/** Capabilities that only let the agent ask for something. */
const SERVICES = ["fs", "terminal", "auth", "elicitation"]

const inKeyOrder = (_: string, value: unknown): unknown =>
  Predicate.isObject(value) ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1))) : value

/** The digest is stored, so it depends neither on the order of keys nor on a library's version. */
const dialectOf = (version: 1 | 2, client: Fields): string =>
  `${version} ${hash("sha256", JSON.stringify(Struct.omit(client, SERVICES), inKeyOrder)).slice(0, 16)}`

export const greeting = (answer: Fields, hello: Fields): Greeting => {
  const meta = fields(answer._meta)
  const name = text(fields(answer.info ?? answer.agentInfo).name)
  // Some agents that know only version 1 echo whatever number they were asked for.
  const version = answer.protocolVersion === 2 && "info" in answer ? 2 : 1
  const client = fields(version === 2 ? hello.capabilities : hello.clientCapabilities)
  const said = { version, name, meta, client, dialect: dialectOf(version, client) } as const
  if (version === 2) return { ...said, replays: true, resumes: true, closes: true }
  const { loadSession, sessionCapabilities } = fields(answer.agentCapabilities)
  const { resume, close } = fields(sessionCapabilities)
  const [resumes, closes] = [Predicate.isObject(resume), Predicate.isObject(close)]
  return { ...said, replays: loadSession === true, resumes, closes }
}

const strings = (value: unknown): ReadonlyArray<string> =>
  Predicate.isObjectKeyword(value) ? Object.values(value).flatMap(strings) : Predicate.isString(value) ? [value] : []

/** The environment, and every string in `params` with it: what must be taken out of an agent's error before it is stored. */
export const secrets = (env: Env, params: unknown): Env => ({
  ...env,
  ...Object.fromEntries(strings(params).map((value, index) => [`PARAMETER_${index}`, value])),
})

/** The error code with which an agent asks for a login. */
export const AUTH_REQUIRED = -32000
