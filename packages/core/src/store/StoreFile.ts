/** What a store must mind because it is a file: it may be removed, be seen under another path, or keep removed text. */
import { statSync } from "node:fs"
import { dirname, resolve, sep } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { storeFailed } from "../model/TorporError.ts"
import type { HostRecord, Store } from "./Store.ts"

const inodeOf = Option.liftThrowable((file: string) => statSync(file).ino)

export const around: (
  store: Store["Service"],
  filename: string,
) => Effect.Effect<Store["Service"], never, Scope.Scope> = Effect.fnUntraced(function* (store, filename) {
  const file = resolve(filename)
  const folder = dirname(file) + sep
  const inode = () => Option.getOrUndefined(inodeOf(file))
  const opened = inode()
  const removed = storeFailed(
    `${file} was removed or replaced while a host had it open. End that host: \`torpor stop\` ends the daemon.`,
  )

  // A socket beside the store is recorded by its way from there, which also holds in a container that mounts the folder.
  const relative = (host: HostRecord): HostRecord =>
    host.socket?.startsWith(folder) ? { ...host, socket: `.${sep}${host.socket.slice(folder.length)}` } : host
  const absolute = (host: HostRecord): HostRecord =>
    host.socket?.startsWith(".") ? { ...host, socket: resolve(folder, host.socket) } : host

  // A command that only reads leaves this to the hosts.
  let isHost = false
  yield* Effect.addFinalizer(() => (isHost ? store.finishErasing : Effect.void))

  return {
    ...store,
    // SQLite would write on into a file that has no name. The rest may go there, so that the threads can still close.
    commit: (commit) =>
      Effect.suspend(() =>
        commit.events.some(({ type }) => type === "message") && inode() !== opened ? removed : store.commit(commit),
      ),
    hosts: Effect.map(store.hosts, (hosts) => hosts.map(absolute)),
    addHost: (host) => Effect.tap(store.addHost(relative(host)), (added) => Effect.sync(() => (isHost ||= added))),
    saveHost: (host) => store.saveHost(relative(host)),
  } satisfies Store["Service"]
})
