import { expect, it } from "@effect/vitest"
import * as Wire from "../src/dialects/acp/Wire.ts"

const dialect = (clientCapabilities: Wire.Fields) => Wire.greeting({}, { clientCapabilities }).dialect

it("stores the SHA-256 of an editor's capabilities, whatever their order and its services", () => {
  expect(dialect({ _meta: { a: 1, b: [2] }, session: {} })).toBe("1 12081e03495f1474")
  expect(dialect({ terminal: true, session: {}, _meta: { b: [2], a: 1 } })).toBe("1 12081e03495f1474")
  expect(dialect({ _meta: { a: 1, b: [3] }, session: {} })).not.toBe("1 12081e03495f1474")
})
