/** The arguments and flags that several commands share. */
import * as Argument from "effect/cli/Argument"
import * as Flag from "effect/cli/Flag"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type { Settings } from "@torpor/core/model/Thread"
import * as Format from "./terminal/Format.ts"

export const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withoutNegation, Flag.withDescription(description), Flag.withDefault(false))

export const optional = <A>(flag: Flag.Flag<A>, metavar: string, description: string): Flag.Flag<A | undefined> =>
  flag.pipe(
    Flag.withMetavar(metavar),
    Flag.withDescription(description),
    Flag.optional,
    Flag.map(Option.getOrUndefined),
  )

export const text = (name: string, metavar: string, description: string): Flag.Flag<string | undefined> =>
  optional(
    Flag.filter(
      Flag.String(name),
      (value) => value !== "",
      () => `a ${metavar} that is not empty`,
    ),
    metavar,
    description,
  )

export const repeated = (name: string, metavar: string, description: string): Flag.Flag<ReadonlyArray<string>> =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.atLeast(0))

export const count = (name: string): Flag.Flag<number> =>
  Flag.filter(
    Flag.Int(name),
    (value) => value >= 0,
    () => "0 or more",
  )

export const duration = (name: string): Flag.Flag<number> =>
  Flag.filterMap(Flag.String(name), Format.parseDuration, () => Format.A_DURATION)

export const thread: Argument.Argument<string> = Argument.String("thread").pipe(
  Argument.withDescription("A name, an id, or the start of an id"),
)

export const json: Flag.Flag<boolean> = toggle("json", "Print JSON")

export const killJobs: Flag.Flag<boolean> = toggle("kill-jobs", "First end the thread's jobs and detached processes")

export type SettingFlags = Readonly<Record<keyof Settings, string | undefined>>

export const given = (flags: SettingFlags): Settings => Record.filter(flags, Predicate.isString)

export const settings: Record<keyof Settings, Flag.Flag<string | undefined>> = {
  model: text("model", "MODEL", "The model, in the agent's own words"),
  thinking: text("thinking", "LEVEL", "The thinking effort, in the agent's own words"),
  permissionMode: text("permission-mode", "MODE", "The permission mode, in the agent's own words"),
}
