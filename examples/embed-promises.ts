// A host inside a program that does not use Effect. It runs your own Claude Code, in the current folder.
import { open, replyText } from "torpor-runtime/promises"

const torpor = await open({ config: { executionConnections: { idleUnload: { mode: "enforce" } } } })
try {
  const { id: thread } = await torpor.start({ name: "example", agent: "claude-code", cwd: process.cwd() })
  console.log(await torpor.ask({ thread, content: "Remember the word heron." }))

  const receipt = await torpor.unload({ thread })
  console.log(`unloaded, receipt complete: ${receipt?.complete}`)

  const signal = AbortSignal.timeout(60_000)
  for await (const event of torpor.stream({ thread, content: "recall" }, { signal })) {
    process.stdout.write(replyText(event))
  }
} finally {
  await torpor.close()
}
