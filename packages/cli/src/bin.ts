#!/usr/bin/env node
/** What must happen before any other code is loaded. */
import { createRequire } from "node:module"
import { basename, join } from "node:path"
import * as CodeCache from "./CodeCache.ts"
import * as Heap from "./Heap.ts"
import type * as Main from "./Main.ts"

/** The file name of `Main.ts` in the bundle, which the build fills in. */
declare const MAIN_CHUNK: string

/** This file is also `torpor-claude` and `torpor-codex`, and a link to any of the three may be named after the agent. */
const nameOf = (file = "") => /^(?:torpor-)?(claude|codex)(?:\.js)?$/.exec(basename(file))?.[1]
const agent = nameOf(import.meta.filename) ?? nameOf(process.argv[1])
const args = [...(agent === undefined ? [] : [agent]), ...process.argv.slice(2)]

const isHost = ["serve", "acp", "claude", "codex", "open"].includes(args[0] ?? "")
if (isHost) Heap.keepSmall()

// A wake runs functions that no first start does, so it has bytecode of its own.
const use = "TORPOR_SLEEP_BYTE" in process.env ? "wake" : isHost ? "host" : "command"

// The demo leaves no file behind.
const file = join(import.meta.dirname, MAIN_CHUNK)
const { main }: typeof Main = args[0] === "demo" ? createRequire(file)(file) : CodeCache.load(file, use)
if (isHost) Heap.collectAtExit()
main(args)
