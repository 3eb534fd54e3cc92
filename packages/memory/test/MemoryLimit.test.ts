import * as Os from "node:os"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { MemoryGauge, MemoryLimit, PressureMonitor, PressureSettings } from "../src/index.ts"
import { folderWith, onDisk } from "./Machine.ts"

const MiB = 2 ** 20
const mebibytes = (count: number) => `${count * MiB}\n`
const unlimitedV1 = "9223372036854771712\n"

const limitWith = (files: Record<string, string>) =>
  Effect.flatMap(folderWith(files), (path) => onDisk(MemoryLimit.effective({ root: path() })))

const cases: Array<[story: string, files: Record<string, string>, limit: number]> = [
  ["the machine's memory when there are no cgroups", {}, Os.totalmem()],
  ["memory.max when /proc is missing", { "sys/fs/cgroup/memory.max": mebibytes(256) }, 256 * MiB],
  [
    "the v1 limit when v2 has none",
    { "sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": mebibytes(128) },
    128 * MiB,
  ],
  [
    "the machine's memory when v1 is unlimited",
    { "sys/fs/cgroup/memory/memory.limit_in_bytes": unlimitedV1 },
    Os.totalmem(),
  ],
  [
    "a parent cgroup's limit when that is the tightest, and never a sibling's",
    {
      "proc/self/cgroup": "0::/user.slice/app.slice/host.service\n",
      "proc/self/mountinfo": "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n",
      "sys/fs/cgroup/user.slice/memory.max": mebibytes(200),
      "sys/fs/cgroup/user.slice/app.slice/memory.max": "max\n",
      "sys/fs/cgroup/user.slice/app.slice/host.service/memory.max": mebibytes(400),
      "sys/fs/cgroup/user.slice/app.slice/other.service/memory.max": mebibytes(100),
    },
    200 * MiB,
  ],
  [
    "a parent's limit in the v1 memory hierarchy, whatever the other controllers say",
    {
      "proc/self/cgroup": "5:cpu,cpuacct:/elsewhere\n4:blkio,memory:/jobs/one\n0::/\n",
      "sys/fs/cgroup/memory/elsewhere/memory.limit_in_bytes": mebibytes(100),
      "sys/fs/cgroup/memory/jobs/memory.limit_in_bytes": mebibytes(300),
      "sys/fs/cgroup/memory/jobs/one/memory.limit_in_bytes": unlimitedV1,
    },
    300 * MiB,
  ],
  [
    "the process's own limit in a container that mounts part of the tree at an unusual place",
    {
      "proc/self/cgroup": "4:memory:/docker/abc/worker\n",
      "proc/self/mountinfo": "40 35 0:33 /docker/abc /my\\040groups ro master:15 - cgroup cgroup rw,memory\n",
      "my groups/memory.limit_in_bytes": mebibytes(300),
      "my groups/worker/memory.limit_in_bytes": mebibytes(150),
    },
    150 * MiB,
  ],
]

for (const [story, files, limit] of cases) {
  it.effect(`takes ${story}`, () => Effect.map(limitWith(files), (found) => expect(found).toBe(limit)))
}

it.effect.each(["", "0", "-5", "12x", "1.5", "Infinity"])("ignores a limit of %j", (text) =>
  Effect.map(limitWith({ "sys/fs/cgroup/memory.max": text }), (found) => expect(found).toBe(Os.totalmem())),
)

const levelWith = Effect.fnUntraced(function* (files: Record<string, string>) {
  const path = yield* folderWith(files)
  const gauge = MemoryGauge.layer({ root: path() })
  const monitor = yield* PressureMonitor.make(PressureSettings.defaults).pipe(Effect.provide(gauge), onDisk)
  return yield* monitor.level
})

it.effect("finds this process under critical pressure when a parent cgroup allows it less than it has", () =>
  Effect.gen(function* () {
    const files = { "proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/memory.max": mebibytes(16) }
    expect(yield* levelWith(files)).toBe("critical")
  }),
)

it.effect("finds pressure normal when little memory is free, but most of it is page cache", () =>
  Effect.gen(function* () {
    const level = yield* levelWith({
      "proc/meminfo": "MemTotal: 2097152 kB\nMemFree: 8192 kB\nCached: 1900000 kB\n",
      "sys/fs/cgroup/memory.max": mebibytes(2048),
      "sys/fs/cgroup/memory.current": mebibytes(2040),
      "sys/fs/cgroup/memory.stat": `anon ${100 * MiB}\nfile ${1940 * MiB}\n`,
    })
    expect(level).toBe("normal")
  }),
)
