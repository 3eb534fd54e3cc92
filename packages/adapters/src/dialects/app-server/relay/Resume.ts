/** Opens a thread in the shared app-server: by the client's own request, or after a sleep, as the client last had it. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Settings as ThreadSettings } from "@torpor/core/model/Thread"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Message from "@torpor/core/relay/Message"
import { Fields, fields, text } from "@torpor/core/wire/Fields"
import * as Servers from "../../../agents/codex/Servers.ts"
import { whyNotResumed } from "../Opening.ts"
import * as Settings from "../Settings.ts"
import type { Context, OpenThread } from "./Context.ts"

/** The thread is to close as soon as Torpor unsubscribes, and its commands are to carry its own marker. */
const configOf = ({ opening }: OpenThread, tree: ProcessTree): Fields => ({
  ...fields(opening.params.config),
  ...Object.fromEntries(Object.entries(tree.env).map(([key, value]) => [`shell_environment_policy.set.${key}`, value])),
  thread_unload_delay_secs: 0,
})

/** What the answer to an opening says to be in force, under the names that `thread/settings/updated` has. */
const settingsIn = (answer: Fields): Fields => ({
  ...Struct.pick(answer, ["cwd", "model", "serviceTier", "approvalPolicy", "approvalsReviewer", "disabledPluginIds"]),
  activePermissionProfile: answer.activePermissionProfile,
  environments: fields(answer.thread).environments,
  sandboxPolicy: answer.sandbox,
  effort: answer.reasoningEffort,
})

/** The client's request, with the thread's recorded settings wherever it chooses none. */
const withRecorded = ({ opening, recorded }: OpenThread, grant: Settings.Grant | undefined): Fields => {
  const asked = Record.filter(opening.params, Predicate.isNotNullish)
  const { config, ...usual } = fields(Settings.toOpen(recorded, grant))
  const choosesSandbox = "sandbox" in asked || "permissions" in asked
  return {
    ...opening.params,
    ...Record.filter(
      usual,
      (value, name) => value !== undefined && !(choosesSandbox && /^(sandbox|permissions)$/.test(name)),
    ),
    ...asked,
    config: { ...Struct.pick(fields(config), ["model_reasoning_effort"]), ...fields(asked.config) },
  }
}

/** Passes the client's request on. Codex's answer goes straight to the client. */
export const byClient = (
  context: Context,
  thread: OpenThread,
  tree: ProcessTree,
  grant: Settings.Grant | undefined,
): Effect.Effect<Fields, AdapterError> =>
  Effect.callback((resume) => {
    const opening = (thread.opening = Message.withParams(thread.opening, withRecorded(thread, grant)))
    const request = Message.withParams(opening, { ...opening.params, config: configOf(thread, tree) })
    context.run.forward(request, {
      settle: (exit) => {
        if (Exit.isFailure(exit))
          return resume(new AdapterError({ kind: "agent", message: `Codex refused ${opening.method}` }))
        const answer = fields(exit.value)
        const threadId = text(fields(answer.thread).id)
        Object.assign(thread, { threadId, settings: settingsIn(answer), isPending: false })
        if (threadId !== undefined) context.families.addRoot(threadId)
        resume(Effect.succeed(answer))
      },
    })
  })

/** The parameters of an opening that Codex does not save with the thread. */
const UNSAVED = ["modelProvider", "baseInstructions", "developerInstructions", "personality", "useSearchMcp"]

const PERMISSIONS = ["sandboxPolicy", "approvalPolicy", "approvalsReviewer"]

const UNTIL_APPLIED = Schedule.spaced(20).pipe(Schedule.upTo({ duration: 3000 }))

/** A bare resume would drop the thread's `config`, and give it the sandbox of the user's config. */
export const afterSleep: (
  context: Context,
  thread: OpenThread,
  tree: ProcessTree,
) => Effect.Effect<Fields, AdapterError> = Effect.fnUntraced(function* ({ server }, thread, tree) {
  const { threadId, opening, settings } = thread
  // In a request, `null` would not leave a setting unset, but choose its default.
  const { activePermissionProfile, sandboxPolicy, ...others } = Record.filter(settings, Predicate.isNotNullish)
  const profile = text(fields(activePermissionProfile).id)
  const resume = (params: Fields) =>
    server.request("thread/resume", { threadId, excludeTurns: true, ...params }, Fields, whyNotResumed)
  const agreesOn = (names: ReadonlyArray<string>) => (answer: Fields) =>
    names.every((name) => Equal.equals(settingsIn(answer)[name], settings[name]))

  const resumed = yield* resume({
    ...Struct.pick(opening.params, UNSAVED),
    ...Struct.pick(others, ["cwd", "model", "serviceTier", "approvalPolicy", "approvalsReviewer"]),
    ...(profile === undefined ? { sandbox: opening.params.sandbox } : { permissions: profile }),
    config: { ...Servers.waitingConfig, ...configOf(thread, tree) },
  })
  // Only a change that the client made after the opening names a mode, and with it more than an answer shows.
  const wasChanged = "collaborationMode" in settings
  if (!wasChanged && agreesOn(Object.keys(settings))(resumed)) return resumed

  const permissions = profile === undefined ? { sandboxPolicy } : { permissions: profile }
  const update = { threadId, ...Struct.omit(others, ["modelProvider"]), ...permissions }
  yield* server.request("thread/settings/update", update, Schema.Unknown)
  // Codex answers before it has applied them. A resume of a loaded thread only reports.
  const inForce = yield* Effect.repeat(resume({}), { until: agreesOn(PERMISSIONS), schedule: UNTIL_APPLIED })
  if (agreesOn(PERMISSIONS)(inForce)) return inForce
  const message = "Codex's config now gives it other permissions than it had. Open the conversation again to take those"
  return yield* new AdapterError({ kind: "agent", message })
})

/** Makes a change that `torpor set` or `torpor send` made while the thread slept. Codex tells the client of it. */
export const change: (
  context: Context,
  thread: OpenThread,
  changes: ThreadSettings,
) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(function* ({ server }, thread, changes) {
  const { threadId, settings: before } = thread
  const cwd = text(before.cwd) ?? ""
  yield* Settings.validate(server, cwd, changes)
  const params = { threadId, ...(yield* Settings.toUpdate(server, cwd, changes)) }
  yield* server.request("thread/settings/update", params, Schema.Unknown, () => "invalid")
  yield* Effect.repeat(Effect.void, { until: () => thread.settings !== before, schedule: UNTIL_APPLIED })
})
