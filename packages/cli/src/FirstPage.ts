import * as Effect from "effect/Effect"
import type { TorporError } from "@torpor/core/model/TorporError"
import type { Api, Result } from "@torpor/core/protocol/Protocol"

/** At least `limit` threads, and every loaded one. */
export const firstPage = (client: Pick<Api, "list">, limit: number): Effect.Effect<Result<"list">, TorporError> =>
  Effect.flatMap(client.list({ limit }), (page) =>
    page.totals.connections > limit ? client.list({ limit: page.totals.connections }) : Effect.succeed(page),
  )
