/** Has a child killed when this process is. Windows is left out: it has no shell for that. */
import { type ChildProcess, spawn } from "node:child_process"

/** The shell is told a line when it is no longer needed. So the end of its input means that this process has died. */
const SCRIPT = 'read line || kill -KILL "$1"'

/**
 * The shell also holds the child's stdin open, or the child would see that close and act on it before it is killed. This
 * process can still end that stdin, since Node does so by shutting the socket down. Gives the way to call it off.
 */
export const start = (child: ChildProcess): (() => void) => {
  if (process.platform === "win32") return () => {}
  const args = ["-c", SCRIPT, "torpor-watchdog", String(child.pid)]
  const shell = spawn("/bin/sh", args, { stdio: ["pipe", "ignore", "ignore", child.stdin], env: {}, cwd: "/" })
  // Without the shell, the child still sees its stdin close.
  shell.on("error", () => {}).stdin?.on("error", () => {})
  const callOff = () => {
    if (shell.stdin?.writable) shell.stdin.end("\n")
  }
  child.on("exit", callOff)
  return callOff
}
