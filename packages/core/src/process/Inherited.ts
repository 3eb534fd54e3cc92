/**
 * What a program inherits from its shell besides variables: umask, priority and resource limits. An agent is to have
 * those of the client that sent the message, and not the daemon's. They travel as one more variable of its environment.
 */
import { getPriority, setPriority } from "node:os"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { Env } from "../model/Thread.ts"
import * as Prlimit from "./Prlimit.ts"

export const VARIABLE = "TORPOR_INHERITED"

const Inherited = Schema.Struct({
  umask: Schema.Int.check(Schema.isBetween({ minimum: 0, maximum: 0o777 })),
  nice: Schema.Int,
  /** Soft limits, with `null` for one that is not set. */
  limits: Schema.Record(Schema.String, Schema.NullOr(Schema.Number.check(Schema.isGreaterThanOrEqualTo(0)))),
})
export type Inherited = typeof Inherited.Type

const decode = Schema.decodeUnknownOption(Schema.fromJsonString(Inherited))

export const own = (): Inherited => ({
  umask: process.umask(),
  nice: getPriority(),
  limits: Record.map(Record.remove(Prlimit.own().soft, "rss"), (value) => (value === Infinity ? null : value)),
})

/** The environment that a client sends. */
export const addTo = (env: Env): Env => ({ ...env, [VARIABLE]: JSON.stringify(own()) })

/** A sender that says nothing gets the host's own. */
export const of = (env: Env): Inherited => Option.getOrElse(decode(env[VARIABLE]), own)

/** The soft limits that an agent must be given, as near to the sender's as this process may set them. */
export const limitsFor = ({ limits }: Inherited, limitMark: number): Prlimit.Limits => {
  const { soft, hard } = Prlimit.own()
  const wanted = Record.map(limits, (value, name) => Math.floor(Math.min(value ?? Infinity, hard[name] ?? NaN)))
  const changed = Record.filter(wanted, (value, name) => name in soft && value !== soft[name])
  return hard.rss === Infinity ? { ...changed, rss: limitMark } : changed
}

/** Runs `start` under the sender's umask, and gives the process that it starts the sender's priority, if that is allowed. */
export const apply = <Child extends { readonly pid?: number | undefined }>(
  { umask, nice }: Inherited,
  start: () => Child,
): Child => {
  const usual = process.umask()
  // A worker thread may not set the umask, and need not for a sender in its own process.
  if (umask !== usual) process.umask(umask)
  try {
    const child = start()
    // `shortfalls` names a priority that the system refuses.
    if (child.pid !== undefined && nice !== getPriority()) Option.liftThrowable(setPriority)(child.pid, nice)
    return child
  } finally {
    if (umask !== usual) process.umask(usual)
  }
}

/**
 * On macOS, the keychain is open to a login session and not to an environment. A daemon that began under ssh has that login's,
 * where it is usually locked, so its agents may find no credentials though their sender would.
 */
export const loginShortfalls = (
  sender: Env,
  host: Pick<NodeJS.Process, "platform" | "env"> = process,
): ReadonlyArray<string> =>
  host.platform === "darwin" && host.env.SSH_CONNECTION !== undefined && sender.SSH_CONNECTION === undefined
    ? ["the login session of ssh, in which the keychain may be locked"]
    : []

/** In words, where the agent with that pid is held lower than its sender, because its host is. */
export const shortfalls = (env: Env, pid: number): ReadonlyArray<string> => {
  if (!(VARIABLE in env)) return []
  const { nice, limits } = of(env)
  const { soft, hard } = Prlimit.own()
  const ceilings = Prlimit.program() === undefined ? soft : hard
  const actual = Option.getOrElse(Option.liftThrowable(getPriority)(pid), () => nice)
  return [
    ...loginShortfalls(env),
    ...(actual > nice ? [`nice ${actual} in place of ${nice}`] : []),
    ...Object.entries(limits)
      .filter(([name, value]) => (ceilings[name] ?? Infinity) < (value ?? Infinity))
      .map(([name, value]) => `the limit ${name} at ${ceilings[name]} in place of ${value ?? "unlimited"}`),
  ]
}
