/** `why` and `receipts`. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { IdleUnload } from "@torpor/core/config/Config"
import type { ThreadView } from "@torpor/core/model/View"
import { command, remedy } from "@torpor/core/model/Blocker"
import { parts, type Receipt } from "@torpor/core/model/Receipt"
import { connect, type Handler, OFF_NOTICE } from "../Connect.ts"
import * as Format from "../terminal/Format.ts"
import * as Output from "../terminal/Output.ts"
import * as Overview from "../terminal/Overview.ts"
import * as Text from "../terminal/Text.ts"
import * as Transcript from "../terminal/Transcript.ts"

interface Input {
  readonly thread: string
  readonly json: boolean
}

const { bold, dim, green, red, yellow } = Text.styles(process.stdout)

/** What will become of a thread that nothing blocks. An editor's host may have settings of its own. */
const outlook = (thread: ThreadView, { mode, idleTimeoutMs }: IdleUnload, now: number): string => {
  const unloadNow = `${command("unload", thread.name)} unloads it now.`
  if (thread.state === "unloaded") return "Its next message resumes it, if the conversation can be verified."
  if (thread.state !== "idle") return "Nothing blocks it."
  if (thread.candidate !== null)
    return `Nothing blocks it: mode enforce would unload it (${thread.candidate}). ${unloadNow}`
  if (thread.hostKind !== "daemon") return `Nothing blocks it. ${unloadNow}`
  if (mode === "off") return `Nothing blocks it. ${OFF_NOTICE}`
  const left = Format.age(now, thread.activeAt + idleTimeoutMs)
  return `Nothing blocks it. Its idle timeout ends in ${left}${mode === "observe" ? ", but mode observe unloads nothing" : ""}. ${unloadNow}`
}

export const why: Handler<Input> = Effect.fnUntraced(function* (input) {
  const { client, idleUnload } = yield* connect()
  const thread = yield* client.get({ thread: input.thread })
  const blockers = thread.blockers.map((blocker) => ({
    ...blocker,
    remedy: remedy(blocker.kind, blocker.thread ?? thread.name),
  }))
  if (input.json) return yield* Output.json({ ...thread, blockers })

  const now = yield* Clock.currentTimeMillis
  const settings = Object.entries({ ...thread.requested, ...thread.accepted }).map(
    ([name, value]) => `${name} ${value}${thread.unverified.includes(name) ? " (unverified)" : ""}`,
  )
  const host = thread.hostKind === null ? "" : ` in ${Overview.hostName(thread.hostKind)} ${thread.hostPid}`
  const sections = [
    [
      `${bold(Text.line(thread.name))} is ${Overview.state(thread)}${host}, last active ${Format.age(thread.activeAt, now)} ago.`,
      dim(Text.line([thread.agent, thread.cwd, ...settings].join(" · "))),
    ],
    blockers.flatMap(({ kind, detail, since, remedy }, index) => [
      `${yellow(kind)} for ${Format.age(since, now)}: ${Text.line(detail)}`,
      ...(remedy === blockers[index + 1]?.remedy ? [] : [`  → ${Text.line(remedy)}`]),
    ]),
    blockers.length === 0 ? [Text.line(outlook(thread, idleUnload, now))] : [],
    ...thread.requests.map((request) => [...Transcript.request(request), Transcript.howToAnswer(request, thread.name)]),
    thread.rules.length === 0
      ? []
      : [
          `Always allowed, until ${Text.line(command("revoke", thread.name))}:`,
          ...thread.rules.map(({ label }) => `  ${Text.line(label)}`),
        ],
    Text.table(
      thread.processes.map(({ pid, role, name, memoryBytes }) => [
        role,
        `${pid}`,
        Text.line(name),
        Format.bytes(memoryBytes),
      ]),
      [1, 3],
    ).map(dim),
  ]
  yield* Output.print(sections.flatMap((lines) => (lines.length > 0 ? [lines.join("\n")] : [])).join("\n\n"))
})

export const describe = (receipt: Receipt): string => {
  const { generation, reason, complete, at, durationMs, evidence } = receipt
  const processes = (label: string, found: Receipt["ended"]) =>
    found.length === 0 ? [] : [[" ", label, Text.line(found.map(({ name, pid }) => `${name} (${pid})`).join(", "))]]
  const rows = Text.table([
    ...parts.map((part) => [receipt[part] ? green("✓") : red("✗"), part, Text.line(evidence[part])]),
    ...processes("ended", receipt.ended),
    ...processes("left running", receipt.jobsLeft),
    ...processes("survivors", receipt.survivors),
  ])
  const head = [bold(`Generation ${generation}`), reason, complete ? "complete" : red("incomplete"), Format.time(at)]
  return [[...head, Format.duration(durationMs)].join(" · "), ...rows].join("\n  ")
}

export const receipts: Handler<Input> = Effect.fnUntraced(function* ({ thread, json }) {
  const all = yield* (yield* connect()).client.receipts({ thread })
  if (json) return yield* Output.json(all)
  yield* Output.print(all.length === 0 ? "No receipts: it has not been unloaded yet." : all.map(describe).join("\n\n"))
})
