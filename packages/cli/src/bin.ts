#!/usr/bin/env node
/** What must happen before any other code is loaded. */
import { createRequire } from "node:module"
import { join } from "node:path"
import * as CodeCache from "./CodeCache.ts"
import * as Heap from "./Heap.ts"
import type * as Main from "./Main.ts"

/** The file name of `Main.ts` in the bundle, which the build fills in. */
declare const MAIN_CHUNK: string

const args = process.argv.slice(2)

const isHost = args[0] === "serve" || args[0] === "acp"
if (isHost) Heap.keepSmall()

// The demo leaves no file behind.
const file = join(import.meta.dirname, MAIN_CHUNK)
const { main }: typeof Main =
  args[0] === "demo" ? createRequire(file)(file) : CodeCache.load(file, isHost ? "host" : "command")
if (isHost) Heap.collectAtExit()
main(args)
