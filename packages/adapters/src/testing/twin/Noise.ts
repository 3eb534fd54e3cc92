/** Removes what differs between any two runs, with or without an unload: paths, ids and times. */
import { basename, dirname } from "node:path"
import type { Sandbox } from "../Sandbox.ts"

/** Each is numbered in the order of its first use, so an id that changes at a wake is still a difference. */
const ids = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?<![\da-f])([\da-f]{64}|[\da-f]{32}|[\da-f]{16,17})(?![\da-f])/g

/** Matches of these are replaced by their first group. */
const measurements = [
  /(Chunk ID: )\w+/g,
  /(Wall time: )[\d.]+/g,
  /(duration_ms: )\d+/g,
  /(\/plans\/)[a-z]+(-[a-z]+)+/g,
  /("nickname":")[^"]+/g,
  /(Process Group PGID: |Background PIDs: )\d+/g,
]

export const withoutMeasurements = (text: string): string =>
  measurements.reduce((rest, measurement) => rest.replace(measurement, "$1N"), text)

/** Makes the filter for one twin. */
export const filter = ({ home }: Sandbox, modelUrl: string): ((text: string) => string) => {
  const seen = new Set<string>()
  // Each length is counted apart, so that a session's id in an excused text does not shift the numbers of tool calls.
  const numbered = (id: string) => `ID${[...seen.add(id)].filter(({ length }) => length === id.length).indexOf(id) + 1}`
  return (text) =>
    withoutMeasurements(text)
      .replaceAll(basename(dirname(home)), "sandbox")
      .replaceAll(modelUrl, "MODEL")
      .replace(ids, numbered)
}
