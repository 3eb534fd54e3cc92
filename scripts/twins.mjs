// npm run twins -- AGENT|all [COUNT] [SEED]   runs that many seeds of the twin test, by default 50 from seed 1
// Every agent but claude-code needs those that `npm run test:agents` installs, and Node 22 or later.
import { run } from "./stress.mjs"

await run("twins")
