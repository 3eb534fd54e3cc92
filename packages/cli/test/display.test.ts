import { expect, it } from "@effect/vitest"
import * as Option from "effect/Option"
import type { Update } from "@torpor/core/model/Event"
import { graph } from "../src/commands/Top.ts"
import * as Format from "../src/terminal/Format.ts"
import * as Text from "../src/terminal/Text.ts"
import * as Transcript from "../src/terminal/Transcript.ts"

it("shows a tool call once, when its input is known, and again if it fails", () => {
  const { render } = Transcript.make({ isTTY: false } as NodeJS.WriteStream, { history: false })
  const updates: Array<Update> = [
    { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Let me see." } },
    { sessionUpdate: "tool_call", toolCallId: "1", title: "Terminal", status: "pending", rawInput: {} },
    { sessionUpdate: "tool_call_update", toolCallId: "1", title: "make", rawInput: { command: "make" } },
    { sessionUpdate: "tool_call_update", toolCallId: "1", status: "in_progress" },
    { sessionUpdate: "tool_call_update", toolCallId: "1", status: "failed" },
  ]

  const pieces = updates.flatMap((update, seq) => render({ type: "update", seq, at: 0, turn: "t", update }))

  expect(pieces.map(({ text }) => text).join("")).toBe("Let me see.\n• make\n✗ make\n")
})

it("hides nothing of what is to be approved", () => {
  const command = "rm -r src #\rls\x1b[8m\necho done"
  expect(Transcript.request({ id: "1", kind: "approval", title: "Bash", input: { command } })).toEqual([
    "Approval needed: Bash",
    "  command: rm -r src #\\rls\\u001b[8m\n    echo done",
  ])
})

it("aligns wide and coloured cells", () => {
  const rows = [
    ["日本", "1"],
    ["\x1b[2ma\x1b[22m", "10"],
  ]
  expect(Text.table(rows, [1])).toEqual(["日本   1", "\x1b[2ma\x1b[22m     10"])
  expect(Text.clip("日本語です", 6)).toBe("日本…")
})

it("draws memory from zero to its peak", () => {
  expect(graph([0, 25, 50, 75, 100], 2)).toEqual(["   ▄█", "▁▄███"])
})

it("reads a duration only with its unit, and within a timer's range", () => {
  const read = (text: string) => Option.getOrUndefined(Format.parseDuration(text))
  expect(["100ms", "1.5h", "10 m"].map(read)).toEqual([100, 5_400_000, 600_000])
  expect(["10", "99ms", "25d", "-1s", "1w"].map(read)).toEqual(Array(5).fill(undefined))
})
