#!/usr/bin/env node
/** What must happen before any other code is loaded. */
import module from "node:module"

const args = process.argv.slice(2)

// The demo leaves no file behind.
if (args[0] !== "demo") module.enableCompileCache?.()

// libsql asks for a diagnostic report to learn which libc this is. That would look up every open socket's name.
Object.assign(process.report, { excludeNetwork: true })

// Node 22 calls its SQLite experimental, on the stderr of every command.
const [printWarning] = process.listeners("warning")
process.removeAllListeners("warning").on("warning", (warning) => {
  if (!warning.message.startsWith("SQLite is an experimental feature")) printWarning?.(warning)
})

void import("./Main.ts").then(({ main }) => main(args))
