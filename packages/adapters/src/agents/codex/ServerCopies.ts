/**
 * A subagent gets its own copy of an MCP server at its first call, so the copy's workers start with the work that the call
 * asks for. Time cannot tell them apart, but the first copy can: it had the same workers before it was ever used.
 */
import { readFileSync } from "node:fs"
import * as Option from "effect/Option"
import type { Census } from "@torpor/core/process/Census"
import type { Process } from "@torpor/core/process/ProcessTable"

const read = Option.liftThrowable(({ pid }: Process) => readFileSync(`/proc/${pid}/cmdline`, "utf8"))

const runSame = (a: Process, b: Process): boolean =>
  a.name === b.name && Option.exists(read(a), (command) => command !== "" && Option.contains(read(b), command))

/** The oldest job that is a worker which its parent lacks, and which another copy of its parent has. */
export const nextWorker = ({ helpers, jobs }: Census): Process | undefined => {
  const workersLike = (job: Process, parent: Process) =>
    helpers.filter((helper) => helper.parent === parent.pid && runSame(helper, job)).length
  return jobs
    .toSorted((a, b) => a.start - b.start)
    .find((job) => {
      const parent = helpers.find(({ pid }) => pid === job.parent)
      // The tree would take a shell that is declared a helper for a launcher, and its commands for servers.
      if (parent === undefined || /^(ba|da|z)?sh$/.test(job.name)) return false
      return helpers.some((copy) => runSame(copy, parent) && workersLike(job, copy) > workersLike(job, parent))
    })
}
