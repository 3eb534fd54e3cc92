/**
 * What the answer "always" allows, and the rules by which a thread keeps that across a wake. ACP has no way to give an
 * agent a rule, so Torpor itself answers a request that one of the thread's rules covers.
 */
import { createHash } from "node:crypto"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Rule } from "@torpor/core/model/Thread"
import type { Profile } from "./Profile.ts"
import { type Fields, fields, list, text } from "./Wire.ts"
import type { Work } from "./Work.ts"

export interface Option {
  readonly id: string
  readonly kind: string | undefined
  readonly name: string
}

/** A request for permission. */
export interface Ask {
  /** The agent's name for the tool, and ACP's kind of it. */
  readonly tool: string | undefined
  readonly kind: string | undefined
  readonly title: string
  readonly input: unknown
  readonly paths: ReadonlyArray<string>
  /** What the user is shown of the call, such as a diff. */
  readonly content: unknown
  readonly options: ReadonlyArray<Option>
}

/** What an agent does when an option of the kind `allow_always` is picked. */
export interface Grant {
  /** It changes its permission mode, saves a rule in its settings, or keeps a rule until it exits. */
  readonly keptIn: "mode" | "settings" | "memory"
  /**
   * Names the calls that it allows, for people. Two requests may have the same words only if allowing one allows the
   * other. Without this, a rule covers only the very same call.
   */
  readonly covers?: string | undefined
}

export interface Always {
  /** The request's tool call may hold only what has changed, so the rest is taken from its earlier updates. */
  readonly read: (params: Fields) => Ask
  /** The option to answer with, if one of the thread's rules covers the request. */
  readonly covered: (ask: Ask) => Option | undefined
  /** What "always" would allow where Torpor is the client. `take` keeps the rule, and gives the option to answer with. */
  readonly offer: (ask: Ask) => { readonly label: string; readonly take: () => Option } | undefined
  /** An editor has picked this option. The thread keeps a rule for it if the agent would forget. */
  readonly picked: (ask: Ask, optionId: unknown) => void
}

export const ofKind = ({ options }: Ask, kind: string): Option | undefined => options.find((_) => _.kind === kind)

const ruleOf = ({ tool, kind, title, input, paths, content }: Ask, { covers }: Grant): Rule => ({
  id: createHash("sha256")
    .update(JSON.stringify(covers ?? [tool, kind, title, input, paths, content]))
    .digest("hex"),
  label: covers ?? `the same call again: ${title}`,
})

export const make = (profile: Profile, { session, emit }: Launch, call: Work["call"]): Always => {
  const allowed = new Set(session.rules.map(({ id }) => id))

  const grantOf = (ask: Ask, option: Option): Grant =>
    ask.kind === "switch_mode" ? { keptIn: "mode" } : (profile.grant?.(ask, option) ?? { keptIn: "memory" })

  const keep = (rule: Rule) => {
    allowed.add(rule.id)
    emit({ _tag: "Allowed", rules: [rule] })
  }

  return {
    read: (params) => {
      const asked = fields(params.toolCall ?? fields(params.subject).toolCall)
      const known = call(asked.toolCallId)
      return {
        tool: text(asked.name ?? fields(asked._meta).toolName) ?? known?.name,
        kind: text(asked.kind),
        title: text(params.title) ?? text(asked.title) ?? known?.title ?? "a tool call",
        input: asked.rawInput ?? known?.input ?? params.subject ?? {},
        paths: list(asked.locations).flatMap(({ path }) => text(path) ?? []),
        content: asked.content,
        options: list(params.options).flatMap(({ optionId, kind, name }) => {
          const id = text(optionId)
          return id === undefined ? [] : { id, kind: text(kind), name: text(name) ?? id }
        }),
      }
    },
    covered: (ask) => {
      const match = ask.options.find((option) => {
        if (option.kind !== "allow_always") return false
        const grant = grantOf(ask, option)
        return grant.keptIn !== "mode" && allowed.has(ruleOf(ask, grant).id)
      })
      return match && (ofKind(ask, "allow_once") ?? match)
    },
    offer: (ask) => {
      const option = ofKind(ask, "allow_always")
      if (option === undefined) return undefined
      const grant = grantOf(ask, option)
      if (grant.keptIn === "mode") return { label: option.name, take: () => option }
      const rule = ruleOf(ask, grant)
      // An agent that is told "once" keeps nothing, so the thread's rule is the only one, and can be revoked.
      const once = profile.grant && ofKind(ask, "allow_once")
      return {
        label: once === undefined ? option.name : rule.label,
        take: () => {
          keep(rule)
          return once ?? option
        },
      }
    },
    picked: (ask, optionId) => {
      const option = ask.options.find(({ id, kind }) => id === optionId && kind === "allow_always")
      const grant = option && grantOf(ask, option)
      if (grant?.keptIn === "memory") keep(ruleOf(ask, grant))
    },
  }
}
