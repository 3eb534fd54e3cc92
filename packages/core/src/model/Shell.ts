/** What hints tell a person to type, in the shells of this system. */

const isWindows = process.platform === "win32"

/** One argument. `cmd.exe` knows only double quotes, but in those PowerShell expands what has a `$` or a backtick. */
export const quote = (word: string): string => {
  if (/^[\w./@:-]+$/.test(word) && !(isWindows && word.startsWith("@"))) return word
  if (!isWindows) return `'${word.replaceAll("'", `'\\''`)}'`
  return /[$`"%]/.test(word) ? `'${word.replaceAll("'", "''")}'` : `"${word}"`
}

export const kill = (pid: number): string => (isWindows ? `\`taskkill /F /PID ${pid}\`` : `\`kill ${pid}\``)

/** What to do about a process that does not answer. */
export const unfreezeOrKill = (pid: number): string =>
  `${isWindows ? "" : `\`kill -CONT ${pid}\` continues it if it is suspended, and `}${kill(pid)} ends it.`
