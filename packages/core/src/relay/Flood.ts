/**
 * Each read of the agent wakes the host, and then the client. So while lines pour out of the agent, it is read only once a
 * millisecond, and they gather in its pipe meanwhile. No model is that fast: this is for replays and for a command's output.
 */
const LINES = 32
const WITHIN_MS = 8

/** Gives the function to call for each line. */
export const watch = (pause: () => void, resume: () => void): (() => void) => {
  let lines = 0
  let since = 0
  return () => {
    if (++lines % LINES !== 0) return
    const now = performance.now()
    if (now - since < WITHIN_MS) {
      pause()
      setTimeout(resume, 1)
    }
    since = now
  }
}
