// npm run kills -- [rounds] [seed] [--node FOLDER] [--lanes N] [--only ROUND]
// Kills the daemon, a drop-in, the wrapper or the agent at seeded moments, by default 300 times.
import { run } from "./stress.mjs"

await run("kills")
