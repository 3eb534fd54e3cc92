/** Text on its way to a terminal. What an agent or a user wrote passes through here, and can drive nothing. */
import { stripVTControlCharacters } from "node:util"
import { displayWidth } from "effect/cli/CliOutput"

/** Control characters but newline and tab, and the overrides that reorder a line. */
const UNSAFE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu

const escape = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`

/** Shows control characters as escapes. A carriage return is dropped, since it is most often half of a line's end. */
export const block = (text: string): string => text.replaceAll("\r", "").replace(UNSAFE, escape)

export const line = (text: string): string =>
  block(text.trim().replace(/\s+/g, (space) => (/[\r\n\t]/.test(space) ? " " : space)))

/** The same value as `JSON.stringify` gives, with the controls that it leaves bare escaped too. */
export const json = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(UNSAFE, escape)

/** ASCII takes a shortcut, since measuring anything else first loads Unicode's tables. */
export const width = (styled: string): number => {
  const text = styled.includes("\x1b") ? stripVTControlCharacters(styled) : styled
  return /^[ -~]*$/.test(text) ? text.length : displayWidth(text)
}

/** Cuts unstyled text to a number of columns. */
export const clip = (text: string, columns: number): string => {
  if (width(text) <= columns) return text
  let kept = ""
  for (const character of text) {
    if (width(kept + character) >= columns) break
    kept += character
  }
  return `${kept}…`
}

export type Style = (text: string) => string
export type Styles = Record<"bold" | "dim" | "red" | "green" | "yellow" | "cyan", Style>

/** Colours for a terminal that wants them. `hasColors` honours `NO_COLOR` and `TERM=dumb`. */
export const styles = (stream: NodeJS.WriteStream): Styles => {
  const isOn = stream.isTTY && stream.hasColors()
  const style = (on: number, off: number) => (text: string) => (isOn && text ? `\x1b[${on}m${text}\x1b[${off}m` : text)
  const colour = (code: number) => style(code, 39)
  return {
    bold: style(1, 22),
    dim: style(2, 22),
    red: colour(31),
    green: colour(32),
    yellow: colour(33),
    cyan: colour(36),
  }
}

/** Whether the cursor may be moved. */
export const isLive = (stream: NodeJS.WriteStream): boolean => stream.isTTY && process.env.TERM !== "dumb"

/** A pipe has no width, and gets whole lines. */
export const columns = (stream: NodeJS.WriteStream): number => (stream.isTTY && stream.columns) || Infinity

/** Aligns cells in columns. Those in `right` are figures. */
export const table = (rows: ReadonlyArray<ReadonlyArray<string>>, right: ReadonlyArray<number> = []): Array<string> => {
  const widths: Array<number> = []
  for (const row of rows) row.forEach((cell, index) => (widths[index] = Math.max(widths[index] ?? 0, width(cell))))
  const pad = (cell: string, index: number) => {
    const space = " ".repeat((widths[index] ?? 0) - width(cell))
    return right.includes(index) ? space + cell : cell + space
  }
  return rows.map((row) => row.map(pad).join("  ").trimEnd())
}

export const jsonLines = (values: ReadonlyArray<unknown>): string => values.map((value) => json(value)).join("\n")
