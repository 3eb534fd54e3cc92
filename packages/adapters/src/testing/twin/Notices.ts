/** Judges the host's notices to the model: one comes when there is something to tell, and none when there is not. */
import type { Fact } from "./Facts.ts"
import { ownFileNote } from "./Losses.ts"
import type { Say, Step } from "./Scenes.ts"
import type { Outcome } from "./Twin.ts"

const notice = /<system-reminder>\nYour tools were restarted[^]*?<\/system-reminder>\s*/g

export const without = (fact: Fact): Fact => ({ ...fact, text: fact.text.replace(notice, "") })

/** The notice that leads the turn's own message, or the empty string. */
const leading = ({ message, requests: [request = []] }: Outcome) => {
  const at = request.findLastIndex(({ where, text }) => where.includes(".user.") && text.trim().endsWith(message))
  // The agent may put reminders of its own between the notice and the message.
  const from = request.findLastIndex(({ text }, index) => index < at && !text.startsWith("<system-reminder>")) + 1
  return request.slice(from, at + 1).flatMap(({ text }) => text.match(notice) ?? [])[0] ?? ""
}

const ownFileNotes = ({ requests }: Outcome) =>
  (requests.at(-1) ?? []).flatMap(({ text }) => text.match(ownFileNote) ?? []).length

export interface Judge {
  /** The user has changed something between turns. */
  readonly onChange: (step: Exclude<Step, Say>) => void
  /** Gives what is wrong with the turn's notice. `control` is the same turn of the twin that stayed loaded. */
  readonly onTurn: (step: Say, outcome: Outcome, control: Outcome) => ReadonlyArray<string>
}

/** Makes the judge of one twin. */
export const judge = (): Judge => {
  /** What the model has come to rely on, by a word that a notice of its loss has, and whether it surely has. */
  const relied = new Map<string, boolean>()
  const lost = new Map<string, boolean>()
  /** The file that the user has changed, until the model is told. */
  let changed: string | undefined
  let hasWoken = false
  let notesSoFar = { own: 0, control: 0 }

  return {
    onChange: (step) => {
      if ("edit" in step && step.wasSeen) changed = step.edit[0]
    },
    onTurn: ({ say, relies }, outcome, control) => {
      if (outcome.woke) {
        hasWoken = true
        for (const [word, isSure] of relied) lost.set(word, isSure || lost.get(word) === true)
        relied.clear()
      }
      // The agent has told its own model of the change in one twin, so the other is owed the same.
      const notes = { own: ownFileNotes(outcome), control: ownFileNotes(control) }
      if (changed !== undefined && notes.control > notesSoFar.control && notes.own === notesSoFar.own)
        lost.set(changed, true)
      if (outcome.requests.length > 0) notesSoFar = notes
      if (relies) relied.set(relies.on, relies.ifReplyHas !== undefined && outcome.reply.includes(relies.ifReplyHas))

      // An agent would take a notice for a part of a slash command, so it waits for the next message.
      if (say.startsWith("/")) return []
      const told = leading(outcome)
      const untold = [...lost].filter(([word, isSure]) => isSure && !told.includes(word)).map(([word]) => word)
      const tellsOfFile = hasWoken && changed !== undefined && told.includes(changed)
      const isNeedless = told !== "" && lost.size === 0 && !tellsOfFile
      lost.clear()
      if (tellsOfFile) changed = undefined

      return [
        ...untold.map((word) => `The model was not told about ${word}. The notice was: ${told || "(none)"}`),
        ...(isNeedless ? [`There was nothing to tell the model, but it got this notice: ${told}`] : []),
      ]
    },
  }
}
