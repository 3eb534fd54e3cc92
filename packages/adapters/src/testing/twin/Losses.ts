/** The differences that no resume can undo. `docs/guarantees.md` has the same list. Any other fails the twin test. */
import { HOOK_LOG } from "../Furnishing.ts"
import type { Fact } from "./Facts.ts"
import { NEW_INSTRUCTION } from "./Scenes.ts"

/** In the facts whose `where` matches `in`, each `text` is read as `as`, or else as nothing. */
export interface Excuse {
  readonly in: RegExp
  readonly text: RegExp | string
  readonly as?: string
}

export interface Loss {
  readonly name: string
  readonly description: string
  readonly excuses: ReadonlyArray<Excuse>
}

const request = /^request\./
const user = /^request\.\w+\.user\./

/** A whole `<system-reminder>` that opens with this pattern. */
const reminder = ({ source }: RegExp) => new RegExp(`<system-reminder>\\n${source}[^]*?</system-reminder>`, "g")

/** Claude Code gives a note to its newer models as a system message, and to older ones in a `<system-reminder>`. */
const note = ({ source }: RegExp) => new RegExp(`<system-reminder>\\n${source}\\s*</system-reminder>|${source}`, "g")

/** How Claude Code tells its model that a file has changed. */
export const ownFileNote: RegExp = note(/Note: \S+ changed on disk since you last read it\..*(?:\n\d+\t.*)*/)

export const losses: ReadonlyArray<Loss> = [
  {
    name: "Session hooks",
    description: "Hooks for the start and the end of a session run again at each wake and unload.",
    excuses: [{ in: new RegExp(`^${HOOK_LOG}$`), text: "session\n" }],
  },
  {
    name: "What tools keep in memory",
    description:
      "MCP servers are restarted. Codex also loses its open subagents, its scripts' stored values and unread output. The model is told of those that it has used, where the agent names them: Gemini CLI and OpenCode do not.",
    excuses: [
      { in: request, text: /(?<=\bcount: )\d+/g },
      { in: user, text: / *<subagents>\n[^]*?<\/subagents>/g },
    ],
  },
  {
    name: "The shell's folder",
    description: "Claude Code's shell is back in the thread's folder or worktree after a `cd`. The model is told.",
    excuses: [{ in: request, text: note(/# Environment update\n - Primary working directory: \S+ \(was \S+\/docs\)/) }],
  },
  {
    name: "The lines that changed in a file",
    description:
      "Claude Code shows them to its model. For a file that it has forgotten, Torpor tells the model the name instead.",
    excuses: [{ in: request, text: ownFileNote }],
  },
  {
    name: "The agent's record of what it has shown",
    description:
      "A skill or a file may be shown again in full. Qwen Code changes a file only once it has been read again, and the model is told so.",
    excuses: [
      // The mock model repeats what it is shown.
      {
        in: request,
        text: /(?<=^|You said: )Base directory for this skill: \S+\s+Say good morning\.\s*$/g,
        as: "the skill",
      },
      {
        in: request,
        text: /(?<=^|You said: )Skill \S+ is already loaded above; instructions unchanged\.\s*$/g,
        as: "the skill",
      },
      { in: request, text: /^Wasted call — file notes.txt unchanged since it was last read.*/g, as: "first line" },
    ],
  },
  {
    name: "Old instructions",
    description: "A wake reads instruction files such as `AGENTS.md` again, so an edit to them takes effect.",
    excuses: [
      { in: user, text: reminder(/Instruction files were re-read/) },
      {
        in: user,
        text: /^# AGENTS.md instructions for \S+\s+<INSTRUCTIONS>\s+These AGENTS.md instructions replace[^]*/g,
      },
      { in: request, text: NEW_INSTRUCTION },
    ],
  },
  {
    name: "What Qwen Code does not save",
    description:
      "Attachments and the instructions behind a slash command are gone, and the model is told. Past reminders of plan mode and of a compaction are gone too. A provider's cache misses from there on, once.",
    excuses: [
      {
        in: user,
        text: /^Base directory for this skill: \S+\nImportant: .*\s+Say good morning\.\s*$/g,
        as: "/greet:greet",
      },
      { in: user, text: reminder(/Plan mode is active\. You MUST NOT/) },
      { in: user, text: reminder(/The approval mode changed outside the approved exit_plan_mode flow/) },
      { in: user, text: /<compaction-transcript-hint>[^]*?<\/compaction-transcript-hint>/g },
    ],
  },
  {
    name: "The opening context of Qwen Code and Gemini CLI",
    description:
      "They list the workspace's files anew. Qwen Code also lists its commits, and repeats the date and the worktree. If the lists have changed, a provider's cache misses once.",
    excuses: [
      { in: user, text: /^[│ ]*[├└]───.*$/gm },
      { in: user, text: reminder(/Git snapshot at conversation start/) },
      { in: user, text: reminder(/Today's date is .* Earlier parts of this conversation/) },
      { in: user, text: reminder(/\[Resumed\] Active worktree/) },
    ],
  },
]

const excuses = losses.flatMap((loss) => loss.excuses)

/** The fact without what the losses excuse. */
export const excuse = ({ where, text }: Fact): Fact => ({
  where,
  text: excuses.reduce((rest, one) => (one.in.test(where) ? rest.replaceAll(one.text, one.as ?? "") : rest), text),
})
