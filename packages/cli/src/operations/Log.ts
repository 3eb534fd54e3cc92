import { appendFileSync, mkdirSync, renameSync, statSync } from "node:fs"
import { dirname } from "node:path"
import type * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import type { Home } from "@torpor/core/config/Home"
import type { HostKind } from "@torpor/core/model/View"
import * as Format from "../terminal/Format.ts"
import * as Text from "../terminal/Text.ts"

export interface Options {
  readonly home: Home
  readonly kind: HostKind
  /** Also write to stderr, for a person. Stdout is never written to. */
  readonly echo: boolean
}

export const MAX_BYTES = 1024 * 1024

/** All hosts append to one file, by its path, so any of them may rotate it. One older file is kept. */
const append = (file: string, line: string): void => {
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) >= MAX_BYTES) renameSync(file, `${file}.1`)
    appendFileSync(file, `${line}\n`, { mode: 0o600 })
  } catch {
    // A full disk costs the line, not the host.
  }
}

/** One JSON object a line. */
export const layer = ({ home, kind, echo }: Options): Layer.Layer<never> =>
  Logger.layer([
    Logger.map(Logger.formatStructured, ({ timestamp, level, message, cause, annotations }) => {
      append(
        home.logFile,
        Text.json({ timestamp, level, host: kind, pid: process.pid, message, ...annotations, cause }),
      )
      if (!echo) return
      const fields = Object.entries(annotations).map(([name, value]) => `${name}=${String(value)}`)
      const words = [message, cause ?? []]
        .flat()
        .map((part) => (typeof part === "string" ? part : Text.json(part ?? null)))
      process.stderr.write(`${Text.line([Format.time(Date.parse(timestamp)), level, ...words, ...fields].join(" "))}\n`)
    }),
  ])
