/** One pair of bars for each comparison that has a target, scaled so that the peer's bar always has the same length. */
import * as Format from "./Format.ts"
import * as Row from "./Row.ts"

const WIDTH = 980
const TOP = 76
const STEP = 44
const LEFT = 390
const LONGEST = 340
const PEER = 240
const BAR = 14

/** It has a background of its own, since a page's theme need not be that of the browser. */
const style = `
  text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
  .title { font-size: 17px; font-weight: 600 } .strong { font-weight: 600 } .muted { fill: #59636e }
  .card { fill: #fff; stroke: #d1d9e0 } .peer { fill: #afb8c1 } .ours { fill: #0969da } .target { fill: #1f2328 }
  @media (prefers-color-scheme: dark) {
    text, .target { fill: #f0f6fc } .muted { fill: #9198a1 }
    .card { fill: #0d1117; stroke: #3d444d } .peer { fill: #59636e } .ours { fill: #4493f8 }
  }`

const text = (x: number, y: number, kind: string, words: string, anchor = "start") =>
  `<text x="${x}" y="${y}" class="${kind}" text-anchor="${anchor}">${words.replaceAll("`", "")}</text>`

const rect = (x: number, y: number, width: number, height: number, kind: string) =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" rx="2" class="${kind}"/>`

const pair = (row: Row.Row, peer: Row.Figure, { kind, limit }: Row.Target, y: number, one: number) => {
  const length = (value: number) => Math.round((value / peer.median) * one)
  const amount = ({ median }: Row.Figure) => `${Format.number(median)} ${row.unit}`
  const ours = length(row.torpor.median)
  const allowed = length({ times: peer.median * limit, plus: peer.median + limit, value: limit }[kind])
  const verdict = `${Row.ratio(row).toFixed(2)}×${Row.isMet(row) ? "" : ", target missed"}`
  return [
    text(LEFT - 12, y + 20, "", row.measure, "end"),
    rect(LEFT, y, ours, BAR, "ours"),
    rect(LEFT + allowed - 1, y - 2, 2, BAR + 4, "target"),
    text(LEFT + Math.max(ours, allowed) + 8, y + 12, "strong", `${amount(row.torpor)} (${verdict})`),
    rect(LEFT, y + BAR + 3, one, BAR, "peer"),
    text(LEFT + one + 8, y + BAR + 15, "muted", `${amount(peer)}, ${peer.name}`),
  ]
}

export const svg = (rows: ReadonlyArray<Row.Row>): string => {
  const shown = rows.filter(({ baseline, target }) => baseline && target)
  const one = Math.round(Math.min(PEER, LONGEST / Math.max(1, ...shown.map(Row.ratio))))
  const pairs = shown.map((row, index) =>
    row.baseline && row.target ? pair(row, row.baseline, row.target, TOP + index * STEP, one) : [],
  )
  const height = TOP + pairs.length * STEP + 8
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img">`,
    `<title>Torpor beside its peers</title>`,
    `<style>${style}\n</style>`,
    rect(0.5, 0.5, WIDTH - 1, height - 1, "card"),
    text(20, 32, "title", "Torpor beside its peers"),
    text(20, 53, "muted", "Medians, each relative to its peer. Shorter is better."),
    ...[rect(620, 22, 22, 12, "ours"), text(648, 33, "", "Torpor")],
    ...[rect(720, 22, 22, 12, "peer"), text(748, 33, "", "Peer")],
    ...[rect(812, 19, 2, 18, "target"), text(822, 33, "", "Target")],
    ...pairs.flat(),
    "</svg>\n",
  ].join("\n")
}
