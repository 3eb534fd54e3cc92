/** The scenes that scripts are made of. A scene is a few steps that only show something when they meet. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Answer } from "@torpor/core/model/Event"
import { type Env, type Settings, settingNames } from "@torpor/core/model/Thread"
import type { Subject } from "../conformance/Subject.ts"
import type { Abilities } from "./Abilities.ts"

/** A turn. */
export interface Say {
  readonly say: string
  /** After its first tool call, the model goes on as it would for this message. */
  readonly secondCall?: string
  /** The answer to each approval in it. By default, `allow`. */
  readonly answer?: Answer["decision"]
  /** What the reply must have, and must not. Without these, twins that are wrong in the same way would pass. */
  readonly replyHas?: string
  readonly replyLacks?: string
  /**
   * The model may now rely on something that an unload loses, and a notice of that has the word `on`. The notice must
   * come if the reply shows that the tool has run.
   */
  readonly relies?: { readonly on: string; readonly ifReplyHas?: string }
  /** The turn may start a child that runs until this file of the workspace exists. */
  readonly childWaitsFor?: string
}

export type Step =
  | Say
  /** The user changes settings. */
  | { readonly set: Settings }
  /** The user adds a line to these files of the workspace, which the model may have seen. */
  | { readonly edit: ReadonlyArray<string>; readonly line: string; readonly wasSeen?: boolean }
  /** Later messages come from a shell with these variables. */
  | { readonly shell: Env }

export interface Scene {
  readonly name: string
  readonly steps: ReadonlyArray<Step>
}

export const DETACHED = "sleep 777"
export const NEW_INSTRUCTION = "Answer in English."
export const SLOW = "slow server"
export const FOLDER = "shell's folder"

/** It ends only once the process has left its session, so that the agent's clean-up after a command cannot race with it. */
const detach = `node -e 'const [file, ...args] = process.argv.slice(1); require("child_process").spawn(file, args, { detached: true, stdio: "ignore" }).unref()' ${DETACHED}`

const hello = { say: "hello" }

const pick = <A>(choices: ReadonlyArray<A>): Effect.Effect<A | undefined> =>
  Effect.map(Random.shuffle(choices), ([first]) => first)

const fileSteps = ({ read, edit, write }: NonNullable<Abilities["files"]>, forgetsReads: boolean) => {
  const notes = "{cwd}/notes.txt"
  const on = "read a file again"
  // A model that has been told to read the file again does so.
  const change = (say: string): Say => (forgetsReads ? { say: read(notes), secondCall: say, relies: { on } } : { say })
  return [
    { say: read(notes), ...(forgetsReads && { relies: { on, ifReplyHas: "first line" } }) },
    change(edit(notes, "first line", "edited line")),
    { edit: ["notes.txt"], line: "A line from the user.", wasSeen: true },
    change(write(notes, "written\n")),
  ]
}

/** Every scene that the subject can play. Where a scene has variants, one is drawn. */
export const draw: (subject: Subject) => Effect.Effect<ReadonlyArray<Scene>> = Effect.fnUntraced(function* (subject) {
  const {
    files,
    forgets = [],
    modes = [],
    plan,
    worktree,
    commands = [],
    skill,
    subagent,
    compact,
  } = subject.abilities ?? {}
  const settings = subject.abilities?.settings ?? subject.settings
  const setting = yield* pick(
    settingNames.filter((name) => name in settings).map((name) => ({ [name]: settings[name] })),
  )
  const [mode, nextMode] = yield* Random.shuffle(modes)
  const command = yield* pick(commands)

  const mcp = (server: string, call: string, result: string): Say => ({
    say: `mcp: ${server} ${call}`,
    relies: { on: server, ...(subject.abilities?.namesServers && { ifReplyHas: result }) },
  })

  const scenes: Record<string, ReadonlyArray<Step> | undefined> = {
    rules: [{ say: "run: mkdir ruled" }, { say: "run: rmdir ruled", answer: "deny" }],
    always: [
      { say: "run: touch always", answer: "always" },
      { say: "run: touch always", answer: "deny" },
      { say: "run: touch other", answer: "deny" },
    ],
    "stateful server": [mcp("stateful", "count", "count: "), mcp("stateful", "count", "count: ")],
    "server's child": [
      { ...mcp("parent", `start {"until":"{cwd}/build"}`, "started"), childWaitsFor: "build" },
      mcp("quick", `echo {"text":"hi"}`, "echo: hi"),
    ],
    [SLOW]: [hello, { ...mcp("slow", `echo {"text":"hi"}`, "echo: hi"), replyHas: "echo: hi" }],
    "change of shell": [
      { say: `run: ${detach}` },
      { shell: { TARGET: "production" } },
      { say: "run: printenv TARGET", replyLacks: "staging" },
    ],
    [FOLDER]: forgets.includes("folder")
      ? [
          { say: "run: cd docs && pwd", relies: { on: "docs", ifReplyHas: "/docs" } },
          { say: "run: cd {cwd}", relies: { on: "docs" } },
        ]
      : undefined,
    instructions: [
      { say: "run: touch draft" },
      { edit: ["AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md"], line: NEW_INSTRUCTION },
      hello,
    ],
    setting: setting && [hello, { set: setting }, hello],
    mode:
      nextMode === undefined
        ? undefined
        : [
            { set: { permissionMode: mode } },
            hello,
            { set: { permissionMode: nextMode } },
            { say: "run: touch in-mode" },
          ],
    files: files && fileSteps(files, forgets.includes("reads")),
    plan: plan && [{ set: { permissionMode: plan.from } }, { say: plan.enter }, { say: plan.leave }],
    worktree: worktree && [
      { say: worktree.enter },
      { say: "run: git commit --allow-empty -qm Aside" },
      { say: worktree.leave },
    ],
    command:
      command === undefined
        ? undefined
        : [
            {
              say: command,
              ...(forgets.includes("commands") && { relies: { on: command, ifReplyHas: "Base directory" } }),
            },
            { say: skill ?? hello.say },
          ],
    subagent: subagent === undefined ? undefined : [{ say: subagent, relies: { on: "subagent" } }, hello],
    compaction: compact === undefined ? undefined : [hello, { say: compact }, hello],
  }
  return Object.entries(scenes).flatMap(([name, steps]) => (steps ? [{ name, steps }] : []))
})
