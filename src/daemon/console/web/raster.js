// Spike counts, a row for each unit. Only the new columns are drawn.

import { byId, fill } from "./dom.js";

const SPIKE = [215, 228, 242];
const MASKED = [255, 123, 114];
const FAULT = [245, 194, 66];

const canvas = /** @type {HTMLCanvasElement} */ (byId("raster"));
const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @param {import("./recent.js").Recent} recent @param {number} added @param {Status} status */
export function showRaster({ bins, capacity }, added, status) {
  const units = bins.at(-1)?.counts.length;
  if (!units) return context.clearRect(0, 0, canvas.width, canvas.height);
  const afresh = canvas.width !== capacity || canvas.height !== units || added >= bins.length;
  if (afresh) [canvas.width, canvas.height] = [capacity, units];
  const columns = afresh ? bins : bins.slice(bins.length - added);
  const image = new ImageData(columns.length, units);
  const masked = new Set(status.masked_units);
  columns.forEach((bin, column) => {
    const faulty = !bin || bin.status === "degraded" || bin.status === "stale";
    for (let unit = 0; unit < units; unit++) {
      const opacity = Math.min(255, 85 * (bin?.counts[unit] ?? 0) + (faulty ? 110 : 0));
      const tint = faulty ? FAULT : masked.has(unit) ? MASKED : SPIKE;
      if (opacity) image.data.set([...tint, opacity], 4 * (unit * columns.length + column));
    }
  });
  context.globalCompositeOperation = "copy";
  context.drawImage(canvas, -columns.length, 0);
  context.putImageData(image, capacity - columns.length, 0);
  fill("raster-units", `${units} units`);
}
