/** The differences that no resume can undo. `docs/guarantees.md` has the same list. Any other fails the twin test. */
import { HOOK_LOG } from "../Furnishing.ts"
import type { Fact } from "./Facts.ts"
import { NEW_INSTRUCTION } from "./Scenes.ts"

export interface Loss {
  readonly name: string
  readonly description: string
  /** The fact's text without what this loss excuses. */
  readonly excuse: (fact: Fact) => string
}

/** Excuses these pieces of a request to the model. */
const inRequests =
  (...pieces: ReadonlyArray<RegExp | string>): Loss["excuse"] =>
  ({ where, text }) =>
    where.startsWith("request.") ? pieces.reduce<string>((rest, piece) => rest.replaceAll(piece, ""), text) : text

/** A whole `<system-reminder>` that opens with this pattern. */
const reminder = (opening: string) => new RegExp(`<system-reminder>\\n${opening}[^]*?</system-reminder>`, "g")

/** How Claude Code tells its model that a file has changed. */
export const ownFileNote: RegExp =
  /(<system-reminder>\n)?Note: \S+ changed on disk since you last read it\..*(\n\d+\t.*)*(\n+<\/system-reminder>)?/g

export const losses: ReadonlyArray<Loss> = [
  {
    name: "Session hooks",
    description: "Hooks for the start and the end of a session run again at each wake and unload.",
    excuse: ({ where, text }) => (where === HOOK_LOG ? text.replaceAll("session\n", "") : text),
  },
  {
    name: "What tools keep in memory",
    description:
      "MCP servers are restarted, and Codex's subagents are closed. The model is told of those that it has used.",
    excuse: inRequests(/(?<=\bcount: )\d+/g),
  },
  {
    name: "The shell's folder",
    description: "Claude Code's shell is back in the thread's folder after a `cd`. The model is told.",
    excuse: inRequests(
      /(<system-reminder>\n)?# Environment update\n - Primary working directory: \S+ \(was \S+\)(\n<\/system-reminder>)?/g,
    ),
  },
  {
    name: "The agent's note of a changed file",
    description: "Claude Code shows its model the changed lines. After a wake, Torpor names the file instead.",
    excuse: inRequests(ownFileNote),
  },
  {
    name: "Old instructions",
    description: "A wake reads instruction files such as `AGENTS.md` again, so an edit to them takes effect.",
    excuse: inRequests(
      reminder("Instruction files were re-read"),
      /^# AGENTS.md instructions for \S+\s+<INSTRUCTIONS>\s+These AGENTS.md instructions replace[^]*<\/INSTRUCTIONS>/g,
      NEW_INSTRUCTION,
    ),
  },
  {
    name: "Qwen Code's opening context",
    description:
      "Qwen Code writes its lists of files, commits and tools anew, and repeats the date. If they have changed, a provider's cache misses once.",
    excuse: inRequests(
      /(?<=Here is the folder structure of the current working directories:)[^]*?(?=<\/system-reminder>)/g,
      reminder("Git snapshot at conversation start"),
      reminder("Today's date is [^\\n]* Earlier parts of this conversation"),
    ),
  },
]

export const excuse = (fact: Fact): Fact => losses.reduce((rest, loss) => ({ ...rest, text: loss.excuse(rest) }), fact)
