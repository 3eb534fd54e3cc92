import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Reason } from "@torpor/core/model/TorporError"
import type { Link } from "@torpor/core/thread/Link"
import { type Action, adopt, type Input, type Step, transition } from "@torpor/core/thread/Machine"
import { type State, turnOf } from "@torpor/core/thread/State"

/** The machine only carries a link, and never looks into it. */
const link = {} as Link
const error: Reason = { _tag: "Refused", thread: "chat", mismatch: "history", detail: "it is gone" }
const unloaded: State = { phase: { _tag: "Unloaded" }, queue: [], wanted: false }

const message = (id: string): Input => ({ _tag: "Message", id })
const cancel = (id: string): Input => ({ _tag: "Cancel", ids: [id] })
const handedOver = (id: string): Input => ({ _tag: "HandedOver", id })
const notSaved = (id: string): Input => ({ _tag: "NotSaved", id })
const ended = (messageId: string | null): Input => ({ _tag: "TurnEnded", messageId, outcome: { state: "completed" } })
const wake: Input = { _tag: "Wake" }
const launched: Input = { _tag: "Launched", link }
const opened: Input = { _tag: "Opened" }
const refused: Input = { _tag: "NotOpened", error }
const prepared: Input = { _tag: "Prepared", link }
const ownTurn: Input = { _tag: "TurnStarted", id: "own" }
const exited: Input = { _tag: "Exited", detail: "it exited" }
const unload: Input = { _tag: "Unload", plan: { reason: "timeout" } }
const consented: Input = { _tag: "Consented" }
const calledOff: Input = { _tag: "CalledOff" }
const closed: Input = { _tag: "Closed" }
const quarantine: Input = { _tag: "Quarantine", detail: "a process survives" }
const recover: Input = { _tag: "Recover", plan: { reason: "recover" } }
const switchSettings: Input = { _tag: "Switch" }
const switched: Input = { _tag: "Switched" }

const after = (state: State, ...inputs: Array<Input>) =>
  inputs.reduce((state, input) => transition("chat", state, input)[0], state)

const launching = after(unloaded, message("a"))
const opening = after(launching, launched)
const preparing = after(opening, opened)
const handingOver = after(preparing, prepared)
const running = after(handingOver, handedOver("a"))
const idle = after(running, ended("a"))
const consenting = after(idle, unload)
const closing = after(consenting, consented)
const quarantined = after(closing, quarantine)
const switching = after(idle, switchSettings)
const crashed = after(running, message("b"), exited)

/** A step in short: the phase with its queue, and then the actions. */
const show = ([{ phase, queue }, ...actions]: Step) => [
  [phase._tag, ...queue].join(" "),
  ...actions.map((_) => (_._tag === "Record" ? `${_.id} is ${_.state}` : "id" in _ ? `${_._tag} ${_.id}` : _._tag)),
]

// prettier-ignore
const steps: Array<[behaviour: string, from: State, input: Input, to: string, ...actions: Array<string>]> = [
  ["a message wakes the thread",            unloaded,    message("a"),  "Launching a", "Launch"],
  ["a started agent opens the session",     launching,   launched,      "Opening a", "Open"],
  ["an open session is prepared",           opening,     opened,        "Preparing a", "Prepare a"],
  ["a prepared agent gets the message",     preparing,   prepared,      "Loaded", "HandOver a"],
  ["a message waits behind a turn",         running,     message("b"),  "Loaded b"],
  ["a turn ends",                           running,     ended("a"),    "Loaded", "a is completed"],
  ["the end of another turn is ignored",    running,     ended("b"),    "Loaded"],
  ["the agent may begin a turn",            idle,        ownTurn,       "Loaded", "own is submitted"],
  ["a queued message is cancelled at once", opening,     cancel("a"),   "Opening", "a is cancelled"],
  ["a running one interrupts the agent",    running,     cancel("a"),   "Loaded", "Interrupt"],
  ["a failed write keeps the message",      handingOver, notSaved("a"), "Loaded a", "a is queued"],
  ["a message waits for new settings",      switching,   message("b"),  "Switching b"],

  ["a refused start fails the queue",       launching,   refused,       "Unloaded", "a is failed"],
  ["a refused session is closed first",     opening,     refused,       "Closing a", "GatherReceipt"],
  ["and its messages fail afterwards",      after(opening, refused), closed, "Unloaded", "Release", "a is failed"],

  ["an unload asks for consent",            idle,        unload,        "Consenting", "AskConsent"],
  ["a message calls it off",                consenting,  message("b"),  "Consenting b", "CallOff"],
  ["and is then sent",                      after(consenting, message("b")), calledOff, "Preparing b", "Prepare b"],
  ["consent begins the close",              consenting,  consented,     "Closing", "GatherReceipt"],
  ["a later message waits for the receipt", closing,     message("b"),  "Closing b"],
  ["and then wakes the thread",             after(closing, message("b")), closed, "Launching b", "Release", "Launch"],
  ["a complete receipt unloads",            closing,     closed,        "Unloaded", "Release"],

  ["a crash closes the connection",         idle,        exited,        "Closing", "GatherReceipt"],
  ["its turn is lost, and its queue waits", crashed,     closed,        "Unloaded b", "Release", "a is unknown"],
  ["a dead host's thread has crashed",      adopt(["b"], "a")[0], closed, "Unloaded b", "a is unknown"],
  ["a short receipt quarantines",           closing,     quarantine,    "Quarantined"],
  ["nothing loads in quarantine",           quarantined, wake,          "Quarantined"],
  ["recovery gathers a new receipt",        quarantined, recover,       "Closing", "GatherReceipt"],
]

it.each(steps)("%s", (_, from, input, ...step) => expect(show(transition("chat", from, input))).toEqual(step))

const progress = [launched, opened, prepared, consented, calledOff, closed, switched, recover]
const surprises = [wake, refused, ownTurn, ended(null), exited, unload, quarantine, switchSettings]

const life = Effect.gen(function* () {
  const taken: Array<{ from: State; to: State; actions: ReadonlyArray<Action> }> = []
  let sent = 0
  for (let from = unloaded; taken.length < 100;) {
    const id = turnOf(from.phase)?.id ?? from.queue[0]
    const aboutTurn = id === undefined ? [] : [handedOver(id), ended(id), ended(id), cancel(id)]
    const inputs = (yield* Random.next) < 0.15 ? surprises : [message(String(sent)), ...progress, ...aboutTurn]
    const input = inputs[Math.floor((yield* Random.next) * inputs.length)]
    if (input._tag === "Message") sent++
    const [to, ...actions] = transition("chat", from, input)
    taken.push({ from, to, actions })
    from = to
  }
  return { sent, taken, actions: taken.flatMap(({ actions }) => actions), last: taken.at(-1)!.to }
})

describe("in 300 random lives", () => {
  const lives = Effect.runSync(Random.withSeed(Effect.replicateEffect(life, 300), 1))
  const all = lives.flatMap(({ taken }) => taken)
  const doing = (tag: Action["_tag"]) => all.filter(({ actions }) => actions.some(({ _tag }) => _tag === tag))
  const phasesBefore = (tag: Action["_tag"]) => new Set(doing(tag).map(({ from }) => from.phase._tag))

  it("messages are handed over in order, and each at most once", () => {
    for (const { actions } of lives) {
      const ids = actions.flatMap((action) => (action._tag === "HandOver" ? [Number(action.id)] : []))
      expect(ids).toEqual([...new Set(ids)].sort((a, b) => a - b))
    }
  })

  it("a message goes only to a prepared agent with no turn", () => {
    expect(phasesBefore("HandOver")).toEqual(new Set(["Preparing"]))
    expect(doing("HandOver").filter(({ from }) => turnOf(from.phase) !== null)).toEqual([])
  })

  it("an agent is launched only when there is none, or the last one has been released", () => {
    expect(phasesBefore("Launch")).toEqual(new Set(["Unloaded", "Closing", "Quarantined"]))
    const held = doing("Launch").filter(({ from }) => "link" in from.phase && from.phase.link !== undefined)
    expect(new Set(held.map(({ actions }) => actions[0]._tag))).toEqual(new Set(["Release"]))
  })

  it("no message is lost: each is queued, or running, or has one outcome", () => {
    for (const { sent, actions, last } of lives) {
      const over = actions.flatMap((_) => (_._tag === "Record" && _.state !== "queued" ? [_.id] : []))
      const known = [...over, ...last.queue, turnOf(last.phase)?.id ?? "own"].filter((id) => id !== "own")
      expect(known.map(Number).sort((a, b) => a - b)).toEqual(Array.from({ length: sent }, (_, id) => id))
    }
  })
})
