// npm run soak -- [cycles]   unloads and resumes Claude Code that often, by default 1,000 times, and expects no growth
import { run } from "./stress.mjs"

await run("soak", "soakDaemon")
