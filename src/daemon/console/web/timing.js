// Latency over the last minutes, jitter, and counts of what went wrong.

import { chart } from "./chart.js";
import { fill, fillFigures, html } from "./dom.js";

const [SHORTEST_S, LONGEST_S] = [30, 300];

/** @param {number} us */
const duration = (us) => (us < 999.5 ? `${Math.round(us)} µs` : `${Number((us / 1000).toPrecision(2))} ms`);
/** @param {Percentiles} percentiles */
const three = ({ p50_us, p99_us, max_us }) => [p50_us, p99_us, max_us];

/** @type {import("uplot").Scales} */
const scales = { x: { time: false, range: (_, oldest) => [Math.min(oldest, -SHORTEST_S), 0] }, y: { distr: 3 } };
const plot = chart("latency", ["decoded", "p99", "max"], scales, [
  { size: 22, values: (_, ticks) => ticks.map((tick) => `${tick} s`) },
  {
    size: 50,
    splits: () => [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7],
    filter: (_, ticks) => ticks,
    values: (_, ticks) => ticks.map(duration),
  },
]);

/** @type {{ time: number, values: number[] }[]} */
let samples = [];

/** @param {Status} status */
export function showTiming(status) {
  const now = Date.now() / 1000;
  samples = samples.filter(({ time }) => now - time < LONGEST_S);
  // Time without an answer, or without frames, is a break in the lines.
  if (now - (samples.at(-1)?.time ?? now) > 3) samples.push({ time: now, values: [] });
  samples.push({ time: now, values: status.flowing ? three(status.recent_latency) : [] });
  const lines = [0, 1, 2].map((line) => samples.map(({ values }) => values[line] || null));
  plot.setData([samples.map(({ time }) => time - now), ...lines]);

  const rows = Object.entries({ Decoding: status.recent_latency, "Frame jitter": status.jitter }).map(([name, spread]) =>
    html("tr", {}, html("th", { scope: "row" }, name), ...three(spread).map((us) => html("td", {}, duration(us)))),
  );
  fill("timings", ...rows);
  const { gaps, artefact_bins, rejected, limited_bins } = status.counters;
  const faults = {
    Gaps: gaps,
    "Artefact bins": artefact_bins,
    "Late answers": status.missed_deadlines,
    Rejected: rejected,
    Malformed: status.malformed_messages,
    "At speed limit": limited_bins,
  };
  fillFigures("faults", Object.entries(faults).map(([name, count]) => [name, `${count}`, count ? "warn" : ""]));
}
