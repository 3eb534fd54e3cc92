/** The request environment of an agent whose config files Torpor does not read. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import { endpointOf } from "./Endpoint.ts"

/** The variables by which the providers' own libraries pick an endpoint. */
const endpoints = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"]

/** `variables` are those of the agent's own that pick a config folder or an account. None may hold a secret. */
export const of =
  (...variables: ReadonlyArray<string>): Adapter["identify"] =>
  (env) =>
    Effect.succeed({
      ...Record.filter(env, (_, name) => name === "HOME" || variables.includes(name)),
      ...Record.map(
        Record.filter(env, (_, name) => endpoints.includes(name)),
        endpointOf,
      ),
    })
