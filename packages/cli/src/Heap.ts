/** V8's settings for a host, which runs for days beside its agents. */
import { runInNewContext } from "node:vm"

const setFlags = (...flags: ReadonlyArray<string>) =>
  process.getBuiltinModule("node:v8").setFlagsFromString(flags.join(" "))

/**
 * A host allocates little that lasts. Left alone, V8 grows its heap in a burst of output and keeps it, and its threads
 * compete with the agents.
 */
export const keepSmall = (): void =>
  setFlags("--optimize-for-size", "--semi-space-growth-factor=1", "--no-parallel-scavenge", "--no-concurrent-sparkplug")

/**
 * Node's exit waits for V8's compiler threads, and for ever if one of them waits for a collection.
 * A small heap is often full enough for that, so it is collected last thing.
 */
export const collectAtExit = (): void =>
  void process.on("exit", () => {
    setFlags("--expose-gc")
    runInNewContext("gc()")
  })
