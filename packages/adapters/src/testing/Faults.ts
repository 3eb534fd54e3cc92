/** Wrappers that make a host's services fail on cue. */
import * as Effect from "effect/Effect"
import type { Adapter, AdapterError } from "@torpor/core/adapter/Adapter"
import type { Store } from "@torpor/core/store/Store"
import * as TorporError from "@torpor/core/model/TorporError"
import { failure } from "./FakeAgent.ts"

/** A store whose writes fail for as long as `error` gives a message. */
export const store = (real: Store["Service"], error: () => string | undefined): Store["Service"] => {
  const guard =
    <Args extends ReadonlyArray<unknown>, A>(write: (...args: Args) => Effect.Effect<A, TorporError.TorporError>) =>
    (...args: Args) =>
      Effect.suspend(() => {
        const detail = error()
        return detail === undefined ? write(...args) : TorporError.make({ _tag: "StoreFailed", detail })
      })
  const { create, claim, commit, remove, addHost, saveHost, removeHost } = real
  return {
    ...real,
    create: guard(create),
    claim: guard(claim),
    commit: guard(commit),
    remove: guard(remove),
    addHost: guard(addHost),
    saveHost: guard(saveHost),
    removeHost: guard(removeHost),
  }
}

/** An adapter that no longer reaches its agents once their host is dead. */
export const adapter = (real: Adapter, isDead: () => boolean): Adapter => {
  const guard = <A, R>(effect: Effect.Effect<A, AdapterError, R>) =>
    Effect.suspend(() => (isDead() ? failure("the host is dead") : effect))
  const guardLaunch =
    (connect: Adapter["launch"]): Adapter["launch"] =>
    (launch) =>
      Effect.map(guard(connect(launch)), (connection) => ({
        ...connection,
        open: (session) => guard(connection.open(session)),
        submit: (message) => guard(connection.submit(message)),
        close: { ...connection.close, transport: guard(connection.close.transport) },
      }))
  const { shared } = real
  return {
    ...real,
    launch: guardLaunch(real.launch),
    shared: shared && {
      ...shared,
      program: {
        ...shared.program,
        start: (process) =>
          Effect.map(guard(shared.program.start(process)), (program) => ({
            ...program,
            bind: guardLaunch(program.bind),
            dismiss: guard(program.dismiss),
          })),
      },
    },
  }
}
