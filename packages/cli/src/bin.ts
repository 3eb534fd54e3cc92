#!/usr/bin/env node
/** What must happen before any other code is loaded. */
import module from "node:module"

module.enableCompileCache?.()

// Node 22 calls its SQLite experimental, on the stderr of every command.
const [printWarning] = process.listeners("warning")
process.removeAllListeners("warning").on("warning", (warning) => {
  if (!warning.message.startsWith("SQLite is an experimental feature")) printWarning?.(warning)
})

void import("./Main.ts").then(({ main }) => main(process.argv.slice(2)))
