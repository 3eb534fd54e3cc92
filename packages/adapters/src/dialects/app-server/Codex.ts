/** Codex, on its native app-server: one process for each loaded thread. */
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type { Options } from "../../agents/Builtins.ts"
import { identify } from "../../agents/codex/Identity.ts"
import * as Connection from "./Connection.ts"
import * as History from "./History.ts"
import * as Spare from "./Spare.ts"

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify,
  checkHistory: History.check,
  accept: History.accept,
  launch: (launch) => Connection.make(command, launch),
  spare: (like) => Spare.make(command, like),
})
