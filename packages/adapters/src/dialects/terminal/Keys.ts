/** Splits what a terminal sends into keys. Bytes are held as Latin-1 text, so that a character may be cut anywhere. All of it is pure. */
// oxlint-disable no-control-regex

export interface Key {
  /**
   * `text` is typed or pasted, and `command` is any other key or a click. An `answer` replies to a query of the agent's, and
   * `noise` tells of the focus or of a mouse that only moves.
   */
  readonly kind: "text" | "enter" | "command" | "answer" | "noise"
  readonly bytes: string
}

const PASTE_START = "\x1b[200~"
const PASTE_END = "\x1b[201~"

/** The first pattern that matches decides. */
const patterns: ReadonlyArray<readonly [Key["kind"], RegExp]> = [
  ["text", /^[^\x00-\x1f\x7f]+/],
  ["enter", /^(\r|\x1b\[13(;\d+)?u)/],
  ["noise", /^\x1b\[([IO]|<(35|39|43|47|51|55|59|63);\d+;\d+M)/],
  ["answer", /^\x1b(\[([?>][\d;]*\$?[cnuyR]|[\d;]+[nt]|\d+;\d+R)|[\]P_][^\x07\x1b]*(\x07|\x1b\\))/],
  ["command", /^(\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[ -~]|\x1b[^[\]OP_\x1b]|\x1b(?=\x1b)|[^\x1b])/],
]

/** The start of a sequence whose end has yet to arrive. A lone Escape is one too. */
const UNFINISHED = /^\x1b(\[[0-?]*[ -/]*|O|[\]P_][^\x07\x1b]*\x1b?)?$/

/** The start of a character in UTF-8. Claude Code would garble one that it gets in two parts. */
const CUT_CHARACTER = /([\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})$/

const first = (input: string): Key | undefined => {
  if (input.startsWith(PASTE_START)) {
    const end = input.indexOf(PASTE_END)
    return end === -1 ? undefined : { kind: "text", bytes: input.slice(0, end + PASTE_END.length) }
  }
  if (input === "" || UNFINISHED.test(input)) return undefined
  for (const [kind, pattern] of patterns) {
    const [match] = pattern.exec(input) ?? []
    if (match === undefined) continue
    const bytes = match === input ? match.replace(CUT_CHARACTER, "") : match
    return bytes === "" ? undefined : { kind, bytes }
  }
  return { kind: "command", bytes: input.slice(0, 2) }
}

/** The whole keys in the input, and the start of one more. */
export const split = (input: string): { readonly keys: ReadonlyArray<Key>; readonly rest: string } => {
  const keys: Array<Key> = []
  let rest = input
  for (let key = first(rest); key !== undefined; key = first(rest)) {
    keys.push(key)
    rest = rest.slice(key.bytes.length)
  }
  return { keys, rest }
}

/** Finds Ctrl and that letter: as a control character, in Kitty's protocol with or without lock keys, or as xterm spells it. */
const control = (letter: string): RegExp => {
  const code = letter.charCodeAt(0)
  return new RegExp(`${String.fromCharCode(code - 96)}|\x1b\\[(${code}(:\\d*)*;(5|69|133|197)(:1)?u|27;5;${code}~)`)
}

export const CTRL_C: RegExp = control("c")
export const CTRL_Z: RegExp = control("z")
