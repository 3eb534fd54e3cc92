/** What the witness needs of an operating system. */

export interface Observed {
  readonly pid: number
  readonly parent: number
  readonly state: "running" | "stopped" | "gone"
  readonly args: ReadonlyArray<string>
  /** Entries such as `HOME=/home/a`. There are none where the system hides them. */
  readonly env: ReadonlyArray<string>
  readonly cwd: string | undefined
}

export interface Observer {
  /** The user's processes, or the one with that pid. They may include some that have just gone. */
  readonly processes: (pid?: number) => ReadonlyArray<Observed>
  /** Whether the system hides the environment of ordinary programs, such as a shell. */
  readonly hidesEnvironments: boolean
  /** How many files this process has open. */
  readonly openFiles: () => number
}
