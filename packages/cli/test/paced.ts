/** What a reply costs in the store when it comes at a model's pace. The mock model by itself sends it all at once. */
import { once } from "node:events"
import { createServer, request } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { setTimeout } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import { sql } from "./trouble.ts"

/** A message that the mock model answers with 1.5 kB in 400 chunks, and that answer. */
export const MESSAGE = "chunks: 400"
export const REPLY = Array.from({ length: 400 }, (_, index) => `${index} `).join("")

/** The agent's set-up, with a relay before the mock model that passes its events on one by one. */
export const recipe = Effect.fnUntraced(function* (agent: Sandbox.Agent) {
  let modelUrl = ""
  const relay = createServer({ keepAliveTimeout: 0 }, (asked, answer) => {
    const { method, headers } = asked
    const forwarded = request(modelUrl + asked.url, { method, headers }, async (reply) => {
      answer.writeHead(reply.statusCode!, reply.headers)
      for (const event of (await text(reply).catch(() => "")).split(/(?<=\n\n)/)) {
        answer.write(event)
        await setTimeout(4)
      }
      answer.end()
    })
    asked.pipe(forwarded).on("error", () => answer.destroy())
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(relay.listen(0, "127.0.0.1"), "listening")),
    () => Effect.sync(() => relay.close().closeAllConnections()),
  )
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`
  return ((site) => ((modelUrl = site.url), Sandbox.recipes[agent]({ ...site, url }))) satisfies Sandbox.Recipe
})

/** The bytes in all of a store's tables and indexes, without the unused parts of their pages. */
export const storedBytes = (file: string) =>
  Effect.map(sql(file, "SELECT sum(pgsize - unused) AS bytes FROM dbstat"), ([rows]: any): number => rows[0].bytes)
