/**
 * Runs the benchmarks, and writes bench/results.json, docs/performance.svg and the tables of docs/performance.md.
 *
 *   npm run bench [-- NAME...]
 */
if (parseInt(process.versions.node) < 24 || process.platform !== "linux") {
  console.error(
    `The benchmarks need Node 24 on Linux, and this is Node ${process.versions.node} on ${process.platform}.`,
  )
  process.exit(2)
}

const { main } = await import("./Runner.ts")
process.exitCode = await main(process.argv.slice(2))
