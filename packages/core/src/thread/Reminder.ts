/** Keeps what the model relies on that no resume brings back, and words the notice that it gets after a wake. */
import { statSync } from "node:fs"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import type { Content } from "../model/Event.ts"
import type { Reliance, Thread } from "../model/Thread.ts"

export const nothing: Reliance = { state: {}, files: {} }

/** Agents themselves keep track of about this many. */
const MAX_FILES = 100

const OPENING = "<system-reminder>\nYour tools were restarted while this conversation was idle.\n"
const CLOSING = "\n</system-reminder>"

/** Whether a block of a user's message is the host's notice, which no person is to be shown as their own words. */
export const isNotice = ({ text }: Readonly<Record<string, unknown>>): boolean =>
  typeof text === "string" && text.startsWith(OPENING)

const stampOf = (path: string): string =>
  Option.match(Option.liftThrowable(statSync)(path), {
    onSome: (stats) => `${stats?.size} ${stats?.mtimeMs}`,
    onNone: () => "gone",
  })

export const withState = ({ reliance, generation }: Thread, subject: string, ifLost: string | null): Reliance => ({
  ...reliance,
  state:
    ifLost === null ? Record.remove(reliance.state, subject) : { ...reliance.state, [subject]: { generation, ifLost } },
})

export const withServer = (thread: Thread, name: string): Reliance =>
  withState(
    thread,
    `server ${name}`,
    `The MCP server ${JSON.stringify(name)} was restarted, so whatever it kept in memory is gone.`,
  )

export const withFile = ({ reliance, generation }: Thread, path: string): Reliance => {
  const others = Object.entries(reliance.files)
    .filter(([other]) => other !== path)
    .slice(1 - MAX_FILES)
  return { ...reliance, files: { ...Object.fromEntries(others), [path]: { generation, stamp: stampOf(path) } } }
}

const restamped = (reliance: Reliance, isKnown: (generation: number) => boolean): Reliance => {
  const files = Record.map(reliance.files, (file, path) =>
    isKnown(file.generation) ? { ...file, stamp: stampOf(path) } : file,
  )
  return Record.every(files, ({ stamp }, path) => stamp === reliance.files[path]?.stamp)
    ? reliance
    : { ...reliance, files }
}

/** After each tool call, the agent itself tells the model of changes to the files that it has seen on this connection. */
export const afterTool = ({ reliance, generation }: Thread): Reliance =>
  restamped(reliance, (seenIn) => seenIn === generation)

export interface Due {
  /** The message for the agent. The notice leads it, so all earlier messages stay as the provider has cached them. */
  readonly content: ReadonlyArray<Content>
  /** What the model is told, for the history. */
  readonly told: string | undefined
  readonly reliance: Reliance
}

/** What the model must be told with this message. An agent would take a notice for a part of a slash command, so that waits. */
export const due = ({ reliance, generation }: Thread, content: ReadonlyArray<Content>): Due => {
  const isCommand = content.some(({ text }) => typeof text === "string" && /^\s*\/[\w:-]+(\s|$)/.test(text))
  if (isCommand) return { content, told: undefined, reliance }

  const now = restamped(reliance, () => true)
  const changed = Object.entries(reliance.files)
    .filter(([path, file]) => file.generation < generation && file.stamp !== now.files[path]?.stamp)
    .map(([path]) => JSON.stringify(path))
  const sentences = [
    ...Object.values(reliance.state).flatMap((state) => (state.generation < generation ? [state.ifLost] : [])),
    ...(changed.length === 0
      ? []
      : [
          `These files have changed since you last saw them, so read them again before you edit them: ${changed.join(", ")}.`,
        ]),
  ]
  if (sentences.length === 0) return { content, told: undefined, reliance: now }
  return {
    content: [{ type: "text", text: OPENING + sentences.join("\n") + CLOSING }, ...content],
    told: sentences.join(" "),
    reliance: { ...now, state: Record.filter(now.state, (state) => state.generation === generation) },
  }
}
