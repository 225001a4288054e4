// Two of the decoded outputs against their labels.

import { chart } from "./chart.js";
import { control, fill, html } from "./dom.js";

/** The largest value shown lately. It shrinks slowly, so that the axis holds still. */
let reach = 0;
let names = ["x", "y"];

const plots = [0, 1].map((row) =>
  chart(`trace-${row}`, ["label", "decoded"], { x: { time: false, range: [-10, 0] }, y: { range: () => [-reach || -1, reach || 1] } }, [
    { size: row * 22, values: (_, ticks) => ticks.map((tick) => (row ? `${tick} s` : "")) },
    { size: 40, space: 24, label: () => names[row], labelSize: 16, labelFont: "12px system-ui, sans-serif" },
  ]),
);

/** @param {import("./recent.js").Recent} recent */
export function showTraces(recent) {
  const sources = [recent.labelled(), recent.decoded()];
  const outputs = Math.max(...sources.map((source) => source.findLast(Boolean)?.length ?? 0));
  const pairs = Array.from({ length: Math.ceil(outputs / 2) }, (_, pair) => 2 * pair);
  fill("pair", ...pairs.map((first) => html("option", { value: first }, `outputs ${first} and ${first + 1}`)));
  control("pair").hidden = outputs <= 2;
  const first = Number(control("pair").value);
  names = outputs > 2 ? [`${first}`, `${first + 1}`] : ["x", "y"];

  const times = recent.bins.map((_, at) => (at + 1 - recent.bins.length) * recent.binS);
  const lines = plots.map((_, row) => sources.map((source) => source.map((values) => values?.[first + row] ?? null)));
  reach = lines.flat(2).reduce((/** @type {number} */ most, value) => Math.max(most, Math.abs(value ?? 0)), reach * 0.998);
  plots.forEach((plot, row) => plot.setData([times, ...lines[row]]));
}
