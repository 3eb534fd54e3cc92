export * from "@torpor/core"
export * as Agents from "./Agents.ts"
export * as Torpor from "./Torpor.ts"
