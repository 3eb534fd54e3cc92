/** Which contents were last seen at which path, oldest first. No I/O. */
import { hash } from "node:crypto"

/** Why a path has no record. `forgotten`: too much was evicted since to tell the other two apart. */
export type Absence = "never-read" | "evicted" | "forgotten"

/** Evicted paths remembered for each record that fits. */
const evictionsPerRecord = 4

/** An evicted path shrinks to a small integer. A collision can change the wording of a refusal, never allow a write. */
const trace = (path: string) => hash("sha256", path, "buffer").readInt32BE()

export class ReadRecords {
  readonly #capacity: number
  readonly #records = new Map<string, { readonly digest: string; readonly at: bigint }>()
  readonly #evicted = new Set<number>()
  #overflowed = false

  constructor(capacity: number) {
    this.#capacity = capacity
  }

  get size(): number {
    return this.#records.size
  }

  digestOf(path: string): string | undefined {
    return this.#records.get(path)?.digest
  }

  whyAbsent(path: string): Absence {
    if (this.#evicted.has(trace(path))) return "evicted"
    return this.#overflowed ? "forgotten" : "never-read"
  }

  /** `at` is monotonic and a new record goes to the back, so the order of the map is also the order of age. */
  put(path: string, digest: string, at: bigint): void {
    this.#records.delete(path)
    this.#records.set(path, { digest, at })
    this.evictWhile(() => this.size > this.#capacity)
  }

  /** Evicts from the oldest record on, and returns how many went. */
  evictWhile(predicate: (at: bigint) => boolean): number {
    const before = this.size
    for (const [path, { at }] of this.#records) {
      if (!predicate(at)) break
      this.#records.delete(path)
      this.#evicted.add(trace(path))
    }
    for (const oldest of this.#evicted) {
      if (this.#evicted.size <= this.#capacity * evictionsPerRecord) break
      this.#evicted.delete(oldest)
      this.#overflowed = true
    }
    return before - this.size
  }
}
