/** Codex, on its native app-server: one process for each loaded thread. */
import * as Effect from "effect/Effect"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type { Options } from "../Agents.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as Connection from "./Connection.ts"
import { identify } from "./Identity.ts"
import * as Rollout from "./Rollout.ts"
import * as Spare from "./Spare.ts"

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify,
  // Whether another process holds the session, Codex itself says at the resume.
  checkHistory: (session) => {
    const checkpoint = Checkpoint.of(session)
    return checkpoint === undefined ? Effect.void : Effect.asVoid(Rollout.check(checkpoint.rollout))
  },
  launch: (launch) => Connection.make(command, launch),
  spare: (like) => Spare.make(command, like),
})
