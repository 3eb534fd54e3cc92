/**
 * Torpor's settings in Codex's terms. A permission mode is `SANDBOX[+APPROVAL][@DIGEST]`.
 *
 * - SANDBOX is `read-only`, `workspace-write`, `danger-full-access`, or a permission profile from the user's config.
 * - APPROVAL is Codex's approval policy. Left out, it is `never` for full access and `on-request` otherwise.
 * - The user's config adds what no word says, such as network access. If that changes under a thread, its mode gains a
 *   DIGEST: the resume is refused, and `recover --accept` adopts exactly those permissions.
 */
import { createHash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import { settingNames, type Settings } from "@torpor/core/model/Thread"
import * as Servers from "../../agents/codex/Servers.ts"
import type { Client } from "../../wire/RpcAgent.ts"
import * as Wire from "./Wire.ts"

/**
 * The permissions that a thread last had: their mode, the profile that gave them, who reviews requests for
 * more, and a digest of all their detail.
 */
export const Grant = Schema.Struct({
  mode: Schema.String,
  profile: Schema.NullOr(Schema.String),
  reviewer: Schema.String,
  digest: Schema.String,
})
export type Grant = typeof Grant.Type

/** The type of each sandbox's policy, by its word. */
const sandboxes = new Map([
  ["read-only", "readOnly"],
  ["workspace-write", "workspaceWrite"],
  ["danger-full-access", "dangerFullAccess"],
])

const approvals = ["untrusted", "on-request", "never", "granular"]

const usualApproval = (sandbox: string) => (sandbox === "danger-full-access" ? "never" : "on-request")

export const digest = (...parts: ReadonlyArray<unknown>): string =>
  createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 24)

const parse = (mode: string) => {
  const [word = "", pinned] = mode.split("@")
  const [sandbox = "", approval = usualApproval(sandbox)] = word.split("+")
  return { word, sandbox, approval, pinned: pinned !== undefined }
}

/** A granular policy is a table in the user's config, from where Codex takes it. */
const approvalOf = (mode: string) => {
  const { approval } = parse(mode)
  return approval === "granular" ? {} : { approvalPolicy: approval }
}

export const includes = (all: Settings, some: Settings): boolean =>
  settingNames.every((name) => !(name in some) || some[name] === all[name])

const Profiles = Wire.page(Schema.Struct({ id: Schema.String }))

export const validate: (agent: Client, cwd: string, settings: Settings) => Effect.Effect<void, AdapterError> =
  Effect.fnUntraced(function* (agent, cwd, { permissionMode }) {
    if (permissionMode === undefined) return
    const { sandbox, approval } = parse(permissionMode)
    if (sandboxes.has(sandbox) && approvals.includes(approval)) return
    const { data } = yield* agent.request("permissionProfile/list", { cwd }, Profiles)
    const known = [...sandboxes.keys(), ...data.map(({ id }) => id).filter((id) => !id.startsWith(":"))]
    if (known.includes(sandbox) && approvals.includes(approval)) return
    const choices = `${known.join(", ")}, each alone or with one of +${approvals.join(", +")}`
    const message = `Codex has no permission mode "${permissionMode}". It has ${choices}`
    return yield* new AdapterError({ kind: "invalid", message })
  })

/** The parameters of `thread/start` and `thread/resume`. A mode is asked for in the way that gave it the last time. */
export const toOpen = ({ model, thinking, permissionMode }: Settings, last: Grant | undefined): object => {
  const config = { ...Servers.waitingConfig, model_reasoning_effort: thinking }
  const base = { model, config, approvalsReviewer: last?.reviewer }
  if (permissionMode === undefined) return base
  const { sandbox } = parse(permissionMode)
  const profile = last?.mode === permissionMode ? last.profile : sandboxes.has(sandbox) ? null : sandbox
  return { ...base, ...approvalOf(permissionMode), ...(profile === null ? { sandbox } : { permissions: profile }) }
}

/** The parameters of `thread/settings/update`. It takes a whole policy, which must be the one that a resume gives. */
export const toUpdate: (agent: Client, cwd: string, settings: Settings) => Effect.Effect<object, AdapterError> =
  Effect.fnUntraced(function* (agent, cwd, { model, thinking: effort, permissionMode }) {
    if (permissionMode === undefined) return { model, effort }
    const base = { model, effort, ...approvalOf(permissionMode) }
    const { sandbox } = parse(permissionMode)
    const type = sandboxes.get(sandbox)
    if (type === undefined) return { ...base, permissions: sandbox }
    if (type !== "workspaceWrite") return { ...base, sandboxPolicy: { type } }
    const own = (yield* agent.request("config/read", { cwd }, Wire.Configured)).config.sandbox_workspace_write
    const sandboxPolicy = {
      type,
      writableRoots: own?.writable_roots,
      networkAccess: own?.network_access,
      excludeTmpdirEnvVar: own?.exclude_tmpdir_env_var,
      excludeSlashTmp: own?.exclude_slash_tmp,
    }
    return { ...base, sandboxPolicy }
  })

/** What is in force, given the mode that was asked for and the permissions that the thread last had. */
export const read = (
  actual: Wire.ThreadSettings,
  asked: string | undefined,
  last: Grant | undefined,
): { readonly accepted: Settings; readonly grant: Grant } => {
  const { model, effort, approvalPolicy, approvalsReviewer, sandboxPolicy } = actual
  const profile = actual.activePermissionProfile?.id ?? null
  const [builtin = sandboxPolicy.type] = [...sandboxes].find(([, type]) => type === sandboxPolicy.type) ?? []
  const sandbox = profile === null || profile.startsWith(":") ? builtin : profile
  const approval = typeof approvalPolicy === "string" ? approvalPolicy : "granular"
  const detail = digest(sandboxPolicy, approvalPolicy, approvalsReviewer)

  const wanted = asked === undefined ? undefined : parse(asked)
  let mode = approval === usualApproval(sandbox) ? sandbox : `${sandbox}+${approval}`
  if (wanted?.sandbox === sandbox && wanted.approval === approval) {
    const drifted = last !== undefined && last.mode === asked && last.digest !== detail
    mode = wanted.pinned || drifted ? `${wanted.word}@${detail}` : wanted.word
  }
  return {
    accepted: { model, permissionMode: mode, ...(effort ? { thinking: effort } : {}) },
    grant: { mode, profile, reviewer: approvalsReviewer, digest: detail },
  }
}
