/** codex-acp: a wrapper around one Codex app-server, which holds all sessions. */
import { existsSync } from "node:fs"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Process } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import { damaged } from "../../../agents/HistoryFiles.ts"
import { historyFiles } from "../../../agents/codex/HistoryFiles.ts"
import * as Helpers from "../../../agents/codex/Helpers.ts"
import { home, identify } from "../../../agents/codex/Identity.ts"
import * as Memory from "../../../agents/codex/Memory.ts"
import * as Rollout from "../../../agents/codex/Rollout.ts"
import * as Scripts from "../../../agents/codex/Scripts.ts"
import * as Servers from "../../../agents/codex/Servers.ts"
import { startupFiles } from "../../../agents/codex/Startup.ts"
import * as DirectLaunch from "../../../agents/DirectLaunch.ts"
import type { Profile, Start } from "../Profile.ts"
import { fields, list, text } from "../Wire.ts"
import * as Grants from "./Grants.ts"

const hasRested = (folder: string, threadId: string): Effect.Effect<boolean> =>
  Effect.flatMap(Rollout.find(folder, threadId), (file) => (file ? Rollout.isAtRest(file) : Effect.succeed(false)))

/** For each tree, whether each of the sessions in it may be running a command. */
const sessions = new WeakMap<ProcessTree, Set<() => boolean>>()

const watch: Profile["watch"] = Effect.fnUntraced(function* ({ launch, greeting, request, turns, work, history }) {
  const { tree, env, session, emit } = launch
  const folder = home(env, session.cwd)
  /** In version 1, a client that has not asked for subagents sees only the calls that give them work, and never its end. */
  const subagents = new Set<string>()
  let hadSubagents = false
  let hasServerHook = false
  let isFirstOpening = true
  /** Whether the model has worked in this process, so that the rollout must end with the end of a turn. */
  let hasWorked = false
  const since = yield* Clock.currentTimeMillis
  const memory = Memory.make(emit, since)

  const mayRunCommand = () => subagents.size + work.openCalls().length + work.subagents().length > 0
  const all = sessions.get(tree) ?? new Set()
  sessions.set(tree, all.add(mayRunCommand))
  yield* Effect.addFinalizer(() => Effect.sync(() => all.delete(mayRunCommand)))
  const claim = Helpers.claim(tree, () => [...all].some((may) => may()))

  const rollout = Effect.suspend(() => {
    const known = history.checkpoint().saved?.file
    return known === undefined ? Rollout.find(folder, history.nativeId()) : Effect.succeed(known)
  })
  const followRollout = Effect.map(rollout, (file) => (file === undefined ? undefined : memory.follow(file)))

  // The servers of other sessions may be at work, and are not waited for.
  const servers = Helpers.serverProcesses(tree)
  const others = all.size > 1 ? yield* Effect.orElseSucceed(servers, () => []) : []
  const isNew = ({ group }: Process) => !others.some((other) => other.group === group)

  const awaitServers = Effect.gen(function* () {
    if ((yield* servers).length === 0) return
    yield* Servers.awaitRest(Effect.map(servers, (found) => found.filter(isNew)))
    // If the wrapper cannot list the hooks, one of them may call a server.
    hasServerHook = true
    const { hooks } = yield* request("_codex/hooks/list", { cwd: session.cwd })
    hasServerHook = list(hooks).some(({ handlerType }) => handlerType === "mcpTool")
  }).pipe(Effect.ignore({ log: "Debug" }))

  const isSaved = Effect.gen(function* () {
    if (!hasWorked || turns.isRunning() || history.nativeId() === "") return
    // An archived or deleted session has no rollout in the usual place.
    const file = yield* rollout
    if (file === undefined || !existsSync(file) || (yield* Rollout.isAtRest(file))) return
    return yield* damaged(Rollout.UNSAVED)
  })

  return {
    opened: Effect.gen(function* () {
      if (isFirstOpening) {
        isFirstOpening = false
        const file = yield* rollout
        if (file !== undefined) memory.skip(file)
        yield* awaitServers
      }
      yield* claim
    }),
    afterTurn: () =>
      Effect.gen(function* () {
        // The wrapper shows neither a hook's calls of a server nor a subagent's.
        if (hasServerHook || hadSubagents) emit(Servers.used(null))
        yield* claim
        yield* followRollout
      }),
    saved: Effect.andThen(Effect.retry(isSaved, Rollout.WRITE_GRACE), followRollout),
    update: ({ sessionUpdate, _meta, rawInput }) => {
      hadSubagents ||= sessionUpdate === "subagent_update"
      hasWorked ||= sessionUpdate === "usage_update"
      const { server, tool } = fields(rawInput)
      if (server !== undefined && tool !== undefined) emit(Servers.used(text(server)))
      if (greeting().version === 2 || (_meta ?? rawInput) === undefined) return
      const { receiverThreadIds, agentThreadId, agentPath } = fields(rawInput)
      const named = [receiverThreadIds, agentPath !== "/root" && agentThreadId].flat()
      for (const id of named) if (Predicate.isString(id)) subagents.add(id)
      hadSubagents ||= subagents.size > 0

      // With a goal, Codex starts one turn after another.
      const status = fields(fields(fields(_meta).codex).threadStatus).type
      if (status === "active") turns.working(1)
      else if (status !== undefined) turns.resting({ state: "completed" })
    },
    probe: Effect.gen(function* () {
      for (const id of subagents) if (yield* hasRested(folder, id)) subagents.delete(id)
      yield* claim
      const file = history.checkpoint().saved?.file
      return [
        // In version 1, the tool call of a background terminal stays open for as long as it runs.
        ...(greeting().version === 1 ? work.openCalls() : []),
        ...Array.from(subagents, (id): Finding => ({ kind: "subagent", detail: id })),
        ...(yield* Scripts.probe(tree, file === undefined ? [] : [file], since)),
        ...(hadSubagents && file !== undefined ? memory.unreadReports(file) : []),
      ]
    }),
  }
})

const PACKAGE = "@agentclientprotocol/codex-acp"

const decodeConfig = Schema.decodeOption(Schema.fromJsonString(Schema.JsonObject))

/**
 * The wrapper gives each session the config in this variable. Without lazy starts, a session's servers are up before its
 * first turn even where another session has had them before. A value that is no JSON is left for the wrapper to refuse.
 */
const withConfig = (start: Start): Start =>
  Option.match(decodeConfig(start.env.CODEX_CONFIG || "{}"), {
    onNone: () => start,
    onSome: (own) => {
      const config = { ...Servers.waitingConfig, "features.mcp_lazy_stdio_startup": false, ...own }
      return { ...start, env: { ...start.env, CODEX_CONFIG: JSON.stringify(config) } }
    },
  })

export const profile: Profile = {
  knownAs: PACKAGE,
  signals: true,
  processes: Helpers.processes,
  identify,
  directLaunch: (start) => DirectLaunch.cached(withConfig(start), PACKAGE),
  startup: { package: PACKAGE, files: startupFiles },
  savesLogin: ({ methodId }) => methodId !== "gateway",
  grant: Grants.codex,
  historyFiles,
  watch,
  // Once Codex has exited, the wrapper only waits for timers of its own, for 2 or 7 seconds.
  onlyLingers: ({ agents, helpers }) => agents.length <= 1 && helpers.length === 0,
}
