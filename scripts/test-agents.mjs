// Installs the real agents at their pinned versions, and runs the tests that need them. Arguments go to vitest.
import { installAgents, root, run, vitest } from "./agents.mjs"

installAgents()
run(root, ...vitest("vitest.agents.config.ts"))
