/** The scenes that scripts are made of. A scene is a few steps that only show something when they meet. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Answer } from "@torpor/core/model/Event"
import { type Env, type Settings, settingNames } from "@torpor/core/model/Thread"
import type { Subject } from "../conformance/Subject.ts"

/** A turn. */
export interface Say {
  readonly say: string
  /** The answer to each approval in it. By default, `allow`. */
  readonly answer?: Answer["decision"]
  /** What the reply must have. Without it, twins that are wrong in the same way would pass. */
  readonly reply?: string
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

const hello = { say: "hello" }

const mcp = (server: string, call: string, result: string): Say => ({
  say: `mcp: ${server} ${call}`,
  relies: { on: server, ifReplyHas: result },
})

const pick = <A>(choices: ReadonlyArray<A>): Effect.Effect<A | undefined> =>
  Effect.map(Random.shuffle(choices), ([first]) => first)

/** Every scene that the subject can play. Where a scene has variants, one is drawn. */
export const draw: (subject: Subject) => Effect.Effect<ReadonlyArray<Scene>> = Effect.fnUntraced(function* (subject) {
  const {
    files,
    shellKeepsFolder,
    modes = [],
    plan,
    worktree,
    commands = [],
    skill,
    subagent,
    compact,
  } = subject.abilities ?? {}
  const notes = "{cwd}/notes.txt"
  const settings = settingNames.filter((name) => name in subject.settings)
  const setting = yield* pick(settings.map((name) => ({ [name]: subject.settings[name] })))
  const mode = yield* pick(modes)
  const command = yield* pick(commands)
  const editsFirst = yield* Random.nextBoolean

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
    [SLOW]: [hello, { ...mcp("slow", `echo {"text":"hi"}`, "echo: hi"), reply: "echo: hi" }],
    "change of shell": [
      { say: `run: setsid nohup ${DETACHED} >/dev/null 2>&1 &` },
      { shell: { TARGET: "production" } },
      { say: "run: printenv TARGET", reply: "production" },
    ],
    [FOLDER]: shellKeepsFolder
      ? [{ say: "run: cd docs && pwd", relies: { on: "docs", ifReplyHas: "/docs" } }, { say: "run: cd {cwd}" }]
      : undefined,
    instructions: [
      { say: "run: git commit --allow-empty -qm Second" },
      { edit: ["AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md"], line: NEW_INSTRUCTION },
      hello,
    ],
    setting: setting && [hello, { set: setting }, hello],
    mode: mode === undefined ? undefined : [{ set: { permissionMode: mode } }, hello, { say: "run: touch in-mode" }],
    files: files && [
      { say: files.read(notes) },
      ...(editsFirst ? [{ say: files.edit(notes, "first line", "edited line") }] : []),
      { edit: ["notes.txt"], line: "A line from the user.", wasSeen: true },
      { say: files.write(notes, "written\n") },
    ],
    plan: plan && [{ set: { permissionMode: plan.from } }, { say: plan.enter }, { say: plan.leave }],
    worktree: worktree && [
      { say: worktree.enter },
      { say: "run: git commit --allow-empty -qm Aside" },
      { say: worktree.leave },
    ],
    command: command === undefined ? undefined : [{ say: command }, { say: skill ?? hello.say }],
    subagent: subagent === undefined ? undefined : [{ say: subagent, relies: { on: "subagent" } }, hello],
    compaction: compact === undefined ? undefined : [hello, { say: compact }, hello],
  }
  return Object.entries(scenes).flatMap(([name, steps]) => (steps ? [{ name, steps }] : []))
})
