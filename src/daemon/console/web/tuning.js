// An arrow for each unit's preferred direction. Pressing a unit masks it.

import { act, get, request } from "./api.js";
import { byId, degrees, fill, html, rove, set, svg } from "./dom.js";

const grid = byId("units");
let drawn = "";
let masking = Promise.resolve();

/** The request replaces the whole mask, so presses take turns, and each starts from the daemon's.
 * @param {number} unit @param {boolean} mask */
function setMasked(unit, mask) {
  const change = async () => {
    const /** @type {Status} */ { masked_units } = await get("v1/status");
    await request("PUT", "v1/mask", { units: [...masked_units.filter((other) => other !== unit), ...(mask ? [unit] : [])] });
  };
  masking = masking.then(() => act("Mask", change));
}

/** @param {number} radians @param {number} share Of the deepest tuning. */
function arrow(radians, share) {
  const tip = 0.08 + 0.6 * Math.sqrt(Math.min(1, share));
  const barb = Math.min(0.28, tip);
  return svg("path", {
    d: `M${-tip} 0H${tip}m${-barb} ${-0.7 * barb}L${tip} 0l${-barb} ${0.7 * barb}`,
    transform: `translate(.08 .14) rotate(${-degrees(radians)})`,
    stroke: `oklch(0.78 0.14 ${degrees(radians)})`,
  });
}

/** @param {Status} status @param {Calibration | undefined} calibration */
export function showUnits({ stream, masked_units, drift }, calibration) {
  const units = stream?.units ?? calibration?.units ?? 0;
  const fits = !stream || (calibration?.units === units && calibration.layout === stream.layout);
  const { profiles = [], masked_units: leftOut = [], created = "" } = (fits && calibration) || {};
  const flags = new Map(leftOut.map(({ unit, reason }) => [unit, `left out of the calibration (${reason})`]));
  drift?.dead_units.forEach((unit) => flags.set(unit, "has died"));
  drift?.runaway_units.forEach((unit) => flags.set(unit, "has run away"));
  const hint = profiles.length ? "Arrows show tuning; outlined units are left out, dead or running away. " : "";
  const foreign = calibration && !fits ? "This calibration is for other units than these. " : "";
  fill("units-hint", units ? `${hint}${foreign}Press a unit to mask it.` : "");
  const version = JSON.stringify([units, created, masked_units, [...flags]]);
  if (version === drawn) return;
  drawn = version;

  if (grid.children.length !== units) grid.replaceChildren(...Array.from({ length: units }, () => html("button", {})));
  const depths = profiles.map((profile) => profile.modulation_hz).sort((a, b) => a - b);
  const deep = depths[Math.floor(0.9 * depths.length)] || 1;
  grid.querySelectorAll("button").forEach((cell, unit) => {
    const [profile, masked] = [profiles[unit], masked_units.includes(unit)];
    const { baseline_hz = 0, modulation_hz: depth = 0, preferred_direction_rad: radians = 0 } = profile ?? {};
    const tuning = profile && `${baseline_hz.toFixed(1)} Hz ± ${depth.toFixed(1)} Hz towards ${degrees(radians)}°`;
    const title = [`Unit ${unit}`, tuning, flags.get(unit), masked && "masked"].filter(Boolean).join(", ");
    set(cell, { title, "aria-label": title, "aria-pressed": `${masked}`, class: flags.has(unit) ? "flagged" : "" });
    const marks = [svg("text", { x: -0.95, y: -0.52 }, `${unit}`), ...(depth ? [arrow(radians, depth / deep)] : [])];
    cell.replaceChildren(svg("svg", { viewBox: "-1 -1 2 2" }, ...marks));
    cell.onclick = () => setMasked(unit, !masked);
  });
}

rove(grid);
