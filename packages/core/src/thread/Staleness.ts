/** Whether a loaded agent is what a resume would give the sender of a message. All of it is pure. */
import * as Equal from "effect/Equal"
import * as Inherited from "../process/Inherited.ts"
import { MARKER } from "../process/ProcessTable.ts"
import type { Env } from "../model/Thread.ts"

/** What differs between any two shells or terminal tabs of one user, and means nothing to an agent that has no terminal. */
const BOOKKEEPING = new RegExp(
  `^(${[
    "_|PWD|OLDPWD|SHLVL|PS[0-4]|COLUMNS|LINES|STARSHIP_SESSION_KEY|ATUIN_(SESSION|HISTORY_ID)|DIRENV_WATCHES",
    "TERM|TERM_\\w+|TERMINFO|COLORTERM|COLORFGBG|TTY|GPG_TTY|WINDOWID|WINDOW|STY|TMUX|TMUX_PANE|ZELLIJ\\w*",
    "(ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME_TERMINAL|TILIX|WT)_\\w+|VSCODE_(IPC_HOOK_CLI|NONCE)",
    "SSH_(TTY|CLIENT|CONNECTION)|XDG_(SESSION_ID|ACTIVATION_TOKEN)|DESKTOP_STARTUP_ID",
    "SECURITYSESSIONID|SHELL_SESSION_ID|LaunchInstanceID|XPC_(FLAGS|SERVICE_NAME)|__CFBundleIdentifier",
    MARKER,
    Inherited.VARIABLE,
  ].join("|")})$`,
)

const inheritedNames = { umask: "the umask", nice: "the priority", limits: "the resource limits" } as const

const inheritedDifferences = (had: Env, wanted: Env): ReadonlyArray<string> => {
  if (had[Inherited.VARIABLE] === wanted[Inherited.VARIABLE]) return []
  const [before, now] = [Inherited.of(had), Inherited.of(wanted)]
  return (["umask", "nice", "limits"] as const)
    .filter((part) => !Equal.equals(before[part], now[part]))
    .map((part) => inheritedNames[part])
}

/** The names of what differs between an agent's environment and a sender's. Values may be secret, and are left out. */
export const differences = (had: Env, wanted: Env): ReadonlyArray<string> => [
  ...Object.keys({ ...had, ...wanted }).filter((name) => had[name] !== wanted[name] && !BOOKKEEPING.test(name)),
  ...inheritedDifferences(had, wanted),
]
