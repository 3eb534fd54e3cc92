/** Says how the twins' outcomes differ, beyond what the losses excuse. Each function gives its complaints. */
import * as Facts from "./Facts.ts"
import { excuse } from "./Losses.ts"
import * as Notices from "./Notices.ts"
import type { Say } from "./Scenes.ts"
import type { Outcome } from "./Twin.ts"

/** Something of the twin that stayed loaded, and the same of the other. */
export type Pair<A> = readonly [loaded: A, woken: A]

const comparable = (facts: ReadonlyArray<Facts.Fact>) => facts.map((fact) => excuse(Notices.without(fact)))

export const facts = (what: string, [loaded, woken]: Pair<ReadonlyArray<Facts.Fact>>): ReadonlyArray<string> => {
  const diff = Facts.diff(comparable(loaded), comparable(woken))
  return diff === undefined ? [] : [`The twins differ in ${what}.\n${diff}`]
}

export const turns = ([loaded, woken]: Pair<Outcome>): ReadonlyArray<string> => [
  ...facts("what they did", [loaded.effects, woken.effects]),
  ...Array.from({ length: Math.max(loaded.requests.length, woken.requests.length) }, (_, at) =>
    facts(`request ${at + 1} to the model`, [loaded.requests[at] ?? [], woken.requests[at] ?? []]),
  ).flat(),
]

const conversation = ({ requests: [first = []] }: Outcome) =>
  first.filter(({ where }) => /^request\.(messages|input|contents)\./.test(where)).map(excuse)

/** The host's earlier notices must stay as they were sent, like all else, or a provider's cache would miss. */
export const starts = (before: Pair<Outcome>, now: Pair<Outcome>): ReadonlyArray<string> => {
  const change = (twin: 0 | 1) => Facts.changeOfStart(conversation(before[twin]), conversation(now[twin]))
  const rewritten = change(0) === undefined ? change(1) : undefined
  return rewritten === undefined ? [] : [`The wake changed the start of the request.\n${rewritten}`]
}

export const reply = ({ replyHas = "", replyLacks }: Say, { reply }: Outcome): ReadonlyArray<string> =>
  reply.includes(replyHas) && (replyLacks === undefined || !reply.includes(replyLacks))
    ? []
    : [`Both twins gave the wrong reply: ${reply}`]
