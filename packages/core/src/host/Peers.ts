/** The user's other hosts, which share the cap and the budget with this one. */
import * as Effect from "effect/Effect"
import type { Peers } from "../idle/Context.ts"
import type { ProcessTable } from "../process/ProcessTable.ts"
import * as Remote from "../protocol/Remote.ts"
import type { Store } from "../store/Store.ts"
import { liveHosts } from "./Liveness.ts"

/** A host that is suspended, or is just starting or leaving, counts as holding nothing. */
const ANSWER_MS = 1000

export const ask =
  (store: Store["Service"], table: ProcessTable["Service"], ownSocket: string): Peers["ask"] =>
  (params) => {
    const askOne = (socket: string) =>
      Effect.flatMap(Remote.connect(socket), (host) => host.usage(params)).pipe(
        Effect.scoped,
        Effect.timeout(ANSWER_MS),
        Effect.orElseSucceed(() => []),
      )
    return liveHosts(store, table).pipe(
      Effect.map((hosts) => hosts.flatMap(({ socket }) => (socket === null || socket === ownSocket ? [] : [socket]))),
      Effect.flatMap((sockets) => Effect.forEach(sockets, askOne, { concurrency: "unbounded" })),
      Effect.match({ onSuccess: (answers) => answers.flat(), onFailure: () => [] }),
    )
  }
