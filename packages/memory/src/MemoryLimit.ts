/** How much memory this process may use before the kernel steps in. */
import * as Os from "node:os"
import * as Path from "node:path/posix"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"

/** A cgroup version. The formats are those of cgroups(7) and proc_pid_mountinfo(5). */
interface Hierarchy {
  /** Captures the process's cgroup from /proc/self/cgroup. */
  readonly membership: RegExp
  /** Captures, from /proc/self/mountinfo, the cgroup at the top of a mount and where it is mounted. */
  readonly mount: RegExp
  readonly usualMountPoint: string
  readonly limitFile: string
}

const hierarchies: ReadonlyArray<Hierarchy> = [
  {
    membership: /^0::(.*)$/m,
    mount: /^(?:\S+ ){3}(\S+) (\S+) .* - cgroup2 /gm,
    usualMountPoint: "/sys/fs/cgroup",
    limitFile: "memory.max",
  },
  {
    membership: /^\d+:[^:\n]*\bmemory\b[^:\n]*:(.*)$/m,
    mount: /^(?:\S+ ){3}(\S+) (\S+) .* - cgroup \S+ \S*\bmemory\b/gm,
    usualMountPoint: "/sys/fs/cgroup/memory",
    limitFile: "memory.limit_in_bytes",
  },
]

const unescapeOctal = (field: string) =>
  field.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 8)))

/** The folders from a mount point down to `cgroup`. A container's mount may start part of the way down the tree. */
const lineage = (cgroup: string, top: string, mountPoint: string): Array<string> => {
  const names = Path.relative(top, cgroup).split("/")
  if (names[0] === "..") return []
  return [mountPoint, ...names.map((_, depth) => Path.join(mountPoint, ...names.slice(0, depth + 1)))]
}

const limitFiles = (hierarchy: Hierarchy, memberships: string, mountInfo: string): Array<string> => {
  const cgroup = hierarchy.membership.exec(memberships)?.[1] ?? "/"
  const mounted = [...mountInfo.matchAll(hierarchy.mount)].flatMap(([, top = "", mountPoint = ""]) =>
    lineage(cgroup, unescapeOctal(top), unescapeOctal(mountPoint)),
  )
  const folders = mounted.length > 0 ? mounted : lineage(cgroup, "/", hierarchy.usualMountPoint)
  return [...new Set(folders)].map((folder) => Path.join(folder, hierarchy.limitFile))
}

export interface Options {
  /** The folder that holds `proc` and `sys`. `/` unless given. */
  readonly root?: string
}

/**
 * The tightest limit, in bytes, on the process's cgroup or any parent of it, and never more than the machine has.
 * That last bound also disposes of the huge number by which cgroup v1 says "unlimited".
 */
export const effective: (options?: Options) => Effect.Effect<number, never, FileSystem.FileSystem> = Effect.fnUntraced(
  function* ({ root = "/" } = {}) {
    const fs = yield* FileSystem.FileSystem
    const read = (file: string) => fs.readFileString(Path.join(root, file)).pipe(Effect.orElseSucceed(() => ""))

    const memberships = yield* read("/proc/self/cgroup")
    const mountInfo = yield* read("/proc/self/mountinfo")
    const files = hierarchies.flatMap((hierarchy) => limitFiles(hierarchy, memberships, mountInfo))
    const contents = yield* Effect.forEach(files, read, { concurrency: "unbounded" })
    return Math.min(Os.totalmem(), ...contents.map(Number).filter((bytes) => Number.isInteger(bytes) && bytes > 0))
  },
)
