/** The table and the totals that `ps` and `top` share. */
import type { HostView, ThreadView } from "@torpor/core/model/View"
import type { Result } from "@torpor/core/protocol/Protocol"
import * as Format from "./Format.ts"
import * as Text from "./Text.ts"

const { dim, green, yellow, red, cyan } = Text.styles(process.stdout)

const colours: Record<ThreadView["state"], Text.Style> = {
  unloaded: dim,
  loading: cyan,
  busy: yellow,
  idle: green,
  unloading: cyan,
  quarantined: red,
}

export const state = (thread: ThreadView): string => colours[thread.state](thread.state)

const keptBy = ({ blockers, candidate }: ThreadView): string => {
  if (candidate !== null) return `nothing: would unload (${candidate})`
  // Whatever waits for a person comes first, and the turn that it holds up says nothing more.
  const first = blockers.find(({ kind }) => kind === "approval" || kind === "question") ?? blockers[0]
  if (first === undefined) return ""
  const others = new Set(blockers.map(({ kind }) => kind).filter((kind) => kind !== first.kind))
  return Text.line(`${[first.kind, ...others].join(", ")}: ${first.detail}`)
}

export const table = (threads: ReadonlyArray<ThreadView>, now: number): ReadonlyArray<string> => {
  const columns = Text.columns(process.stdout)
  const [head = "", ...rows] = Text.table(
    [
      ["ID", "THREAD", "AGENT", "STATE", "IDLE", "MEMORY"],
      ...threads.map((thread) => [
        dim(thread.id.slice(0, 8)),
        Text.clip(Text.line(thread.name), columns / 4),
        Text.line(thread.agent),
        state(thread),
        thread.state === "busy" || thread.state === "loading" ? "-" : Format.age(thread.activeAt, now),
        thread.pids.length === 0 ? "-" : Format.bytes(thread.memoryBytes),
      ]),
    ],
    [4, 5],
  )
  const room = Math.max(12, columns - Text.width(head) - 2)
  return [
    dim(`${head}  KEPT BY`),
    ...threads.map((thread, at) => `${rows[at]}  ${Text.clip(keptBy(thread), room)}`.trimEnd()),
  ]
}

/** Every drop-in has the kind `editor`, a terminal tab too. */
export const hostName = (kind: HostView["kind"]): string => (kind === "editor" ? "drop-in" : kind)

const host = ({ kind, pid, mode, pressure, budget, spares }: HostView): ReadonlyArray<string> => [
  [
    `${hostName(kind)} ${pid}`,
    `mode ${mode}`,
    ...(spares.length > 0
      ? [`${Format.count(spares.length, "spare")} (${Text.line(spares.map((_) => _.agent).join(", "))})`]
      : []),
    ...(budget ? [`${Format.bytes(budget.usedBytes)} of a ${Format.bytes(budget.limitBytes)} budget`] : []),
    (pressure === "normal" ? String : yellow)(`pressure ${pressure}`),
  ].join(" · "),
  ...(budget?.overBecause ? [yellow(`Over the budget: ${Text.line(budget.overBecause)}`)] : []),
]

const weigh = (threads: ReadonlyArray<ThreadView>) =>
  `${Format.count(threads.length, "thread")} (${Format.bytes(threads.reduce((sum, _) => sum + _.memoryBytes, 0))})`

/** What `enforce` would gain, on the hosts that only observe. */
const gain = ({ threads, hosts }: Result<"list">): ReadonlyArray<string> => {
  const observers = hosts.filter(({ mode }) => mode === "observe").map(({ pid }) => pid)
  if (observers.length === 0) return []
  const loaded = threads.filter(({ hostPid, state }) => observers.includes(hostPid ?? 0) && state !== "unloaded")
  const candidates = loaded.filter(({ candidate }) => candidate !== null)
  const blocked = loaded.filter(({ blockers }) => blockers.length > 0)
  return [`Mode enforce would unload ${weigh(candidates)} now. Blockers keep ${weigh(blocked)}.`]
}

export const summary = (list: Result<"list">): ReadonlyArray<string> => {
  const { threads, connections, processes, memoryBytes } = list.totals
  const counts = [
    Format.count(threads, "thread"),
    Format.count(connections, "connection"),
    Format.count(processes, "process"),
  ]
  return [[...counts, Format.bytes(memoryBytes)].join(" · "), ...list.hosts.flatMap(host), ...gain(list)]
}
