// A line chart in the page's colours, which fills its element.

import { byId } from "./dom.js";

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** @param {string} id @param {string[]} lines Their colours' names.
 * @param {import("uplot").Scales} scales @param {import("uplot").Axis[]} axes */
export function chart(id, lines, scales, axes) {
  const element = byId(id);
  const style = { stroke: colour("dim"), font: "11px system-ui, sans-serif", ticks: { show: false }, gap: 4 };
  const grid = { stroke: colour("raised"), width: 1 };
  const plot = new uPlot(
    {
      width: element.clientWidth,
      height: element.clientHeight,
      padding: [6, 10, 4, 0],
      legend: { show: false },
      cursor: { show: false },
      scales,
      axes: axes.map((axis) => ({ ...style, grid, ...axis })),
      series: [{}, ...lines.map((name) => ({ stroke: colour(name), width: 1.5, points: { show: false } }))],
    },
    [[], ...lines.map(() => [])],
    element,
  );
  new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: element.clientHeight })).observe(element);
  return plot;
}
