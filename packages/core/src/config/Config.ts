import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { Mode } from "../model/View.ts"

const withDefault = <S extends Schema.Top>(schema: S, value: S["Encoded"], description: string) =>
  Schema.withDecodingDefaultKey<S>(Effect.succeed(value))(schema).annotateKey({ description, default: value })

const Millis = Schema.Int.check(Schema.isBetween({ minimum: 100, maximum: 2 ** 31 - 1 }))

export { Mode }

export const IdleUnload = Schema.Struct({
  mode: withDefault(Mode, "off", "off unloads nothing, observe reports what would go, enforce unloads."),
  idleTimeoutMs: withDefault(Millis, 600_000, "How long a connection stays after its last real activity."),
  maxIdleConnections: withDefault(
    Schema.Natural,
    5,
    "How many connections that could be unloaded are kept, in all hosts together.",
  ),
  adapterAllowlist: Schema.optionalKey(
    Schema.Array(Schema.String).annotate({
      description: "The agents that are unloaded automatically. By default, those that pass the conformance suite.",
    }),
  ),
  closeTimeoutMs: withDefault(Millis, 10_000, "How long an agent has to exit before its thread is quarantined."),
  jobs: withDefault(
    Schema.Literals(["block", "leave"]),
    "leave",
    "Whether a detached process, which would outlive the agent, is left running or keeps it loaded. A job always blocks.",
  ),
})
export type IdleUnload = typeof IdleUnload.Type

export const Budget = Schema.String.check(
  Schema.isPattern(/^(?=.*[1-9])(\d+(\.\d+)? ?([kKMGT]i?)?B|(100|\d{1,2}(\.\d+)?) ?%)$/, {
    expected: 'a size such as "2GiB", or a share such as "50%"',
  }),
)

export const Agent = Schema.Struct({
  command: Schema.optionalKey(
    Schema.NonEmptyArray(Schema.String).annotate({
      description: "The program and its arguments. Under a new name, it defines an agent that speaks ACP.",
    }),
  ),
  idleEvidence: Schema.optionalKey(
    Schema.Literals(["agent", "processes"]).annotate({
      description: "processes: count an agent that gives no idle signal as idle when it has no turn, tool call or job.",
    }),
  ),
})
export type Agent = typeof Agent.Type

/** The shape of `config.json`. Decoding fills in the defaults. */
export const Values = Schema.Struct({
  executionConnections: withDefault(
    Schema.Struct({
      idleUnload: withDefault(IdleUnload, {}, "When idle connections are unloaded."),
      spares: withDefault(Schema.Natural, 0, "How many started agents a host keeps ready for the next wake."),
    }),
    {},
    "The agents' processes.",
  ),
  memory: withDefault(
    Schema.Struct({
      budget: withDefault(Schema.NullOr(Budget), null, "The most that the agents of all hosts should hold together."),
    }),
    {},
    "Memory limits.",
  ),
  agents: withDefault(Schema.Record(Schema.String, Agent), {}, "Settings for each agent, by name."),
})
export type Values = typeof Values.Type
export type Input = typeof Values.Encoded

/** The settings in force. A host follows every change at once. */
export class Config extends Context.Service<Config, SubscriptionRef.SubscriptionRef<Values>>()("torpor/Config") {}

/** Validates strictly, and throws on a bad value or an unknown key. */
export const make = (input: Input = {}): Values => Schema.decodeSync(Values)(input, { onExcessProperty: "error" })

export const layer = (input: Input = {}): Layer.Layer<Config> =>
  Layer.effect(
    Config,
    Effect.suspend(() => SubscriptionRef.make(make(input))),
  )
