/** Keeps track of one session's settings, and puts them back after a resume. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Settings as Values } from "@torpor/core/model/Thread"
import * as Controls from "./Controls.ts"
import { type Fields, fields } from "./Wire.ts"

export interface Options {
  readonly version: () => 1 | 2
  /** Asks the agent, about this session. */
  readonly request: (method: string, params: Fields) => Effect.Effect<unknown, AdapterError>
  /** The agent or its editor changed something. */
  readonly onChange: () => void
  readonly onLost: (what: string) => void
}

export interface Wanted {
  readonly values: Values
  readonly extras?: Readonly<Record<string, Controls.Value>>
  /** The settings that may fail to take. The report then shows what the agent has instead. */
  readonly optional?: ReadonlyArray<Controls.Name>
}

export interface Settings {
  readonly controls: () => Controls.Controls
  /** What the agent has reported, without what it has only acknowledged. */
  readonly accepted: () => Values
  /** Whether Torpor is changing a setting now, so that the agent's echo is no news to anyone. */
  readonly isApplying: () => boolean
  readonly replace: (controls: Controls.Controls) => void
  /** Takes in a change that the agent has accepted from its editor. */
  readonly observe: (change: Controls.Change, result: unknown) => void
  readonly apply: (wanted: Wanted) => Effect.Effect<void, AdapterError>
}

/** What to put back after a request that opens the session again. The options that the request names take precedence. */
export const kept = (before: Controls.Controls, params: Fields): Wanted => {
  const controls = Controls.opening(before, params)
  // Another model may lack the thinking level.
  return { values: Controls.settings(controls), extras: Controls.extras(controls), optional: ["thinking"] }
}

const labels = { model: "model", thinking: "thinking level", permissionMode: "permission mode" } as const

export const make = ({ version, request, onChange, onLost }: Options): Settings => {
  let controls: Controls.Controls = {}
  let applying = 0
  const unconfirmed = new Set<Controls.Name>()

  const replace = (next: Controls.Controls) => {
    controls = next
    if (applying === 0) onChange()
  }
  const send = ({ method, params }: Controls.Change) =>
    Effect.map(request(method, params), (result) => replace(Controls.merge(controls, fields(result))))

  const set = Effect.fnUntraced(function* (name: Controls.Name, value: string) {
    if (Controls.settings(controls)[name] === value) return
    const change = Controls.set(controls, name, value, version())
    const offered = Controls.offered(controls, name)
    const invalid = (message: string) => new AdapterError({ kind: "invalid", message })
    if (change === undefined) return yield* invalid(`the agent has no ${labels[name]} to set`)

    yield* Effect.mapError(send(change), (error) =>
      offered.includes(value)
        ? error
        : invalid(`the agent has no ${labels[name]} "${value}", only ${offered.join(", ")}`),
    )
    if ("configId" in change.params || Controls.settings(controls)[name] === value) return void unconfirmed.delete(name)
    // The older requests are answered with nothing.
    unconfirmed.add(name)
    controls = Controls.showing(controls, { [name]: value })
  })

  const apply = Effect.fnUntraced(function* ({ values, extras = {}, optional = [] }: Wanted) {
    const each = (name: Controls.Name) => {
      const value = values[name]
      if (value === undefined) return Effect.void
      return optional.includes(name) ? Effect.ignore(set(name, value), { log: "Debug" }) : set(name, value)
    }
    // The model decides which other options there are, and a change of model may change the mode.
    yield* each("model")
    yield* each("thinking")
    for (const [id, wanted] of Object.entries(extras)) {
      const value = Controls.like(Controls.extras(controls)[id], wanted)
      // An option that the agent no longer has, as for another model, cannot be put back.
      const differs = () => (Controls.extras(controls)[id] ?? value) !== value
      if (differs()) yield* Effect.ignore(send(Controls.setOption(id, value, version())), { log: "Debug" })
      if (differs()) onLost(`The agent did not take back "${value}" for its option "${id}".`)
    }
    yield* each("permissionMode")
  })

  return {
    controls: () => controls,
    accepted: () => Struct.omit(Controls.settings(controls), [...unconfirmed]),
    isApplying: () => applying > 0,
    replace,
    observe: (change, result) =>
      replace(Controls.merge(Controls.showing(controls, Controls.asked(controls, change) ?? {}), fields(result))),
    apply: (wanted) =>
      Effect.acquireUseRelease(
        Effect.sync(() => applying++),
        () => apply(wanted),
        () => Effect.sync(() => applying--),
      ),
  }
}
