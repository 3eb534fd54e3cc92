/** Every command's arguments and help. A command's code is loaded only when it runs. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Completions from "effect/cli/Completions"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { count, duration, json, killJobs, optional, repeated, settings, text, thread, toggle } from "./Flags.ts"
import * as Output from "./terminal/Output.ts"

const lazy =
  <Input, E, R>(load: () => Promise<(input: Input) => Effect.Effect<unknown, E, R>>) =>
  (input: Input) =>
    Effect.asVoid(Effect.flatMap(Effect.promise(load), (run) => run(input)))

const help =
  (description: string, examples: Record<string, string> = {}) =>
  <Name extends string, Input, Context, E, R>(command: Command.Command<Name, Input, Context, E, R>) =>
    command.pipe(
      Command.withDescription(description),
      Command.withExamples(Object.entries(examples).map(([command, description]) => ({ command, description }))),
    )

const words = (name: string, description: string) =>
  Argument.String(name).pipe(Argument.withDescription(description), Argument.atLeast(0))

const act = () => import("./commands/Act.ts")
const explain = () => import("./commands/Explain.ts")
const configure = () => import("./commands/Configure.ts")

const send = Command.make(
  "send",
  {
    words: words("text", "The message. With none, or with -, it is read from stdin"),
    thread: Flag.withAlias(text("thread", "THREAD", "The thread, created if need be. Default: this folder's"), "t"),
    file: Flag.withAlias(text("file", "FILE", "Add a file's text to the message"), "f"),
    attach: repeated("attach", "FILE", "Attach an image, or point the agent to a file. May be repeated"),
    agent: text("agent", "NAME", "The agent of a new thread. Default: claude-code"),
    cwd: text("cwd", "FOLDER", "The folder of a new thread. Default: this one"),
    settings,
    approve: optional(Flag.Literals("approve", ["ask", "all", "none"]), "ask|all|none", "Who approves. Default: ask"),
    messageId: text("message-id", "ID", "A repeated id returns the first turn, and runs nothing"),
    noWait: toggle("no-wait", "Print the message id once it is stored, and return"),
    json: toggle("json", "Print the turn's events, one JSON object a line"),
  },
  lazy(async () => (await import("./commands/Send.ts")).send),
).pipe(
  help("Send a message, and stream the reply", {
    'torpor send "What does this project do?"': "Talk in this folder's thread",
    "git diff | torpor send -t review Review this: -": "Add stdin to a message for a named thread",
    "torpor send -t ui --attach shot.png Fix this": "Attach an image",
  }),
)

const ps = Command.make(
  "ps",
  { all: Flag.withAlias(toggle("all", "Show every thread, not only the first page"), "a"), json },
  lazy(async () => (await import("./commands/Ps.ts")).ps),
).pipe(help("List the threads of all hosts, with state, memory and blockers"))

const top = Command.make(
  "top",
  {
    interval: optional(duration("interval"), "DURATION", "The time between updates. Default: 1s"),
    json: toggle("json", "Print each update as one line of JSON"),
  },
  lazy(async () => (await import("./commands/Top.ts")).top),
).pipe(help("Watch threads, memory, unloads and wakes, live"))

const read = Command.make(
  "read",
  {
    thread,
    follow: Flag.withAlias(toggle("follow", "Keep printing what comes"), "f"),
    turns: Flag.withAlias(optional(count("turns"), "N", "Only the last N turns"), "n"),
    json: toggle("json", "Print the events as an array or, with --follow, one a line"),
  },
  lazy(async () => (await import("./commands/Read.ts")).read),
).pipe(help("Print a thread's history, without waking it", { "torpor read api -n 1 -f": "Follow from the last turn" }))

const why = Command.make(
  "why",
  { thread, json },
  lazy(async () => (await explain()).why),
).pipe(help("Show what keeps a thread loaded, and how to release it"))

const receipts = Command.make(
  "receipts",
  { thread, json },
  lazy(async () => (await explain()).receipts),
).pipe(help("Show the evidence of each close"))

const approve = Command.make(
  "approve",
  {
    thread,
    deny: toggle("deny", "Refuse it"),
    always: toggle("always", "Allow it, and others like it from now on"),
    answers: repeated("answer", "TEXT", "An answer, or an option's number. Repeat it for each question"),
    requestId: text("request", "ID", "Which request. Default: the oldest"),
  },
  lazy(async () => (await act()).approve),
).pipe(
  help("Answer a waiting approval or question", {
    "torpor approve api": "Allow the tool call that `torpor why api` shows",
    "torpor approve api --answer Postgres": "Answer a question",
  }),
)

const revoke = Command.make(
  "revoke",
  {
    thread,
    rule: Argument.String("rule").pipe(
      Argument.withDescription("A rule as `torpor why` shows it. Default: all of them"),
      Argument.optional,
      Argument.map(Option.getOrUndefined),
    ),
  },
  lazy(async () => (await act()).revoke),
).pipe(help('Take back what "always" has allowed', { "torpor revoke api 'Bash(npm run *)'": "Ask for it again" }))

const cancel = Command.make(
  "cancel",
  { thread, messageId: text("message-id", "ID", "Only this message's turn") },
  lazy(async () => (await act()).cancel),
).pipe(help("Cancel the running turn and those that are queued"))

const set = Command.make(
  "set",
  { thread, settings },
  lazy(async () => (await act()).set),
).pipe(help("Change a thread's model, thinking or permission mode", { "torpor set api --model opus": "Switch model" }))

const pin = Command.make(
  "pin",
  { thread },
  lazy(async () => (await act()).pin(true)),
).pipe(help("Keep a thread from being unloaded"))

const unpin = Command.make(
  "unpin",
  { thread },
  lazy(async () => (await act()).pin(false)),
).pipe(help("Let a pinned thread be unloaded again"))

const unload = Command.make(
  "unload",
  {
    thread,
    killJobs,
    force: toggle(
      "force",
      "Skip the probe, cancel the turn, and end an agent that stays. Its background shells may end too",
    ),
    json,
  },
  lazy(async () => (await act()).unload),
).pipe(help("Unload a thread now, if nothing blocks it"))

const recover = Command.make(
  "recover",
  {
    thread,
    force: toggle("force", "First end the agent and its helpers. Its background shells may end too"),
    accept: toggle("accept", "Adopt changed settings, a changed environment or a shorter history"),
    fresh: toggle("fresh", "Start a new native session, which remembers nothing"),
  },
  lazy(async () => (await act()).recover),
).pipe(help("Get a thread out of quarantine, or past a refused resume"))

const rm = Command.make(
  "rm",
  { thread, killJobs, force: toggle("force", "Remove it although work is running or queued") },
  lazy(async () => (await act()).remove),
).pipe(help("Unload a thread and delete Torpor's record of it"))

const acp = Command.make(
  "acp",
  {
    command: words("command", "After --, the command of any ACP agent"),
    agent: text("agent", "NAME", "A known agent, in place of a command. Arguments that are not Torpor's may follow"),
    agentArgs: Flag.withHidden(repeated("agent-arg", "WORD", "Filled in by `markAgentArgs`")),
    mode: optional(Flag.Literals("mode", ["off", "observe", "enforce"]), "off|observe|enforce", "Overrides the config"),
    idleTimeoutMs: optional(duration("idle-timeout"), "DURATION", "Overrides the config"),
  },
  lazy(async () => (await import("./commands/Acp.ts")).acp),
).pipe(
  help("Wrap an ACP agent for an editor, on stdio", {
    "torpor acp --mode enforce --agent claude-acp": "Unload an editor's idle Claude sessions",
    "torpor acp --idle-timeout 5m -- qwen --acp": "Wrap a command",
  }),
)

/**
 * An editor appends the agent's own arguments to `acp --agent NAME`, as for a login. They begin at the first word after that
 * which is no flag of Torpor's, and are marked here so that the parser takes none of them for its own.
 */
export const markAgentArgs = (args: ReadonlyArray<string>): ReadonlyArray<string> => {
  let isNamed = false
  let at = 0
  for (let flag; (flag = /^--(agent|mode|idle-timeout)(=|$)/.exec(args[at] ?? "")); at += flag[2] === "=" ? 1 : 2) {
    isNamed ||= flag[1] === "agent"
  }
  if (!isNamed || args[at] === "--") return args
  return [...args.slice(0, at), ...args.slice(at).map((word) => `--agent-arg=${word}`)]
}

/** `Main.ts` puts `--` before the arguments, so that none is read as Torpor's own. */
const dropIn = (name: "claude" | "codex") =>
  Command.make(name, { args: words("argument", "The agent's own arguments, even --help") }, ({ args }) =>
    Effect.flatMap(
      Effect.promise(() => import("./dropin/Entry.ts")),
      ({ run }) => run(name, args),
    ),
  )

const claude = dropIn("claude").pipe(
  help("Run Claude Code, and unload it while it is idle", { "alias claude='torpor claude'": "Always run it so" }),
)

const codex = dropIn("codex").pipe(
  help("Run Codex, and unload its idle threads", { "alias codex='torpor codex'": "Always run it so" }),
)

const open = Command.make(
  "open",
  { thread },
  lazy(async () => (await import("./commands/Open.ts")).open),
).pipe(help("Go on with a thread in the UI of Claude Code or Codex"))

const adopt = Command.make(
  "adopt",
  {
    sessionId: Argument.String("session-id").pipe(
      Argument.withDescription("The id that the agent gave the conversation"),
    ),
    thread: Flag.withAlias(text("thread", "NAME", "The new thread's name. Default: that of its folder"), "t"),
    cwd: text("cwd", "FOLDER", "Its folder. Default: the one in which it began"),
  },
  lazy(async () => (await import("./commands/Adopt.ts")).adopt),
).pipe(help("Make a thread of a conversation that plain Claude Code or Codex began"))

const serve = Command.make(
  "serve",
  {
    metricsPort: optional(count("metrics-port"), "PORT", "Serve Prometheus metrics on 127.0.0.1"),
    onDemand: Flag.withHidden(toggle("on-demand", "Started by a client: leave after ten minutes with no thread")),
  },
  lazy(async () => (await import("./commands/Serve.ts")).serve),
).pipe(help("Run the daemon in the foreground. `send` starts one by itself"))

const stop = Command.make(
  "stop",
  { wait: toggle("wait", "Wait until running work has ended"), force: toggle("force", "Cancel running work") },
  lazy(async () => (await act()).stop),
).pipe(help("Unload the daemon's threads, and end it"))

const key = Argument.String("key").pipe(Argument.withDescription("A dotted key, or an end of one, such as mode"))

const config = Command.make(
  "config",
  { json },
  lazy(async () => (await configure()).show),
).pipe(
  help("Show the settings in force, or change them", {
    "torpor config set mode enforce": "Turn unloading on",
    "torpor config set idleTimeoutMs 5m": "Unload after five idle minutes",
    [`torpor config set agents.mine.command '["my-agent", "--acp"]'`]: "Define an agent",
    "torpor config set budget 2GiB": "Unload early when the agents hold more than that",
  }),
  Command.withSubcommands([
    Command.make(
      "set",
      { key, value: Argument.String("value").pipe(Argument.withDescription("JSON, or plain text")) },
      lazy(async () => (await configure()).set),
    ).pipe(help("Set one key. Running hosts follow at once")),
    Command.make(
      "unset",
      { key },
      lazy(async () => (await configure()).unset),
    ).pipe(help("Return one key to its default")),
    Command.make(
      "schema",
      {},
      lazy(async () => (await configure()).schema),
    ).pipe(help("Print the config file's JSON Schema")),
  ]),
)

const doctor = Command.make(
  "doctor",
  { agents: words("agent", "Check only these agents"), json },
  lazy(async () => (await import("./commands/Doctor.ts")).doctor),
).pipe(help("Check the config, the platform and each agent"))

const demo = Command.make(
  "demo",
  {},
  lazy(async () => (await import("./demo/Demo.ts")).demo),
).pipe(help("Take a short tour that needs no account or network"))

const completions = Command.make(
  "completions",
  { shell: Argument.Literals("shell", ["bash", "zsh", "fish"]).pipe(Argument.withDescription("Your shell")) },
  ({ shell }): Effect.Effect<void, Output.Failure> =>
    Output.print(Completions.generate("torpor", shell, Completions.fromCommand(torpor))),
).pipe(help("Print a shell's completion script", { "source <(torpor completions bash)": "Complete in this shell" }))

export const torpor = Command.make("torpor").pipe(
  help("Unloads idle coding-agent conversations, and resumes them on the next message.", {
    "torpor demo": "See it work, with no account",
    "torpor config set mode enforce": "Turn unloading on",
    'torpor send -t api "Why does the build fail?"': "Hold a conversation",
  }),
  Command.withSubcommands([
    { group: "Talk", commands: [send, open, read, approve, revoke, cancel] },
    { group: "Look", commands: [ps, top, why, receipts] },
    { group: "Manage", commands: [adopt, set, pin, unpin, unload, recover, rm] },
    { group: "Hosts", commands: [claude, codex, acp, serve, stop] },
    { group: "Setup", commands: [demo, doctor, config, completions] },
  ]),
)
