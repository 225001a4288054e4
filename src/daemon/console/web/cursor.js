// The demo's screen, or for any other rig the path that the decoded velocity draws.

import { byId, fill, set } from "./dom.js";

const SCREEN_CM = 15;
const TRAIL_S = 1.5;
const RETURN_S = 2;

/** @type {Point[]} */
let trail = [];

/** Positions on a screen from -1 to 1. The wire carries none, so the sum leaks back to the centre.
 * @param {(number[] | undefined)[]} velocities @param {number} binS @param {number} peakSpeed @returns {Point[]} */
function integrate(velocities, binS, peakSpeed) {
  let position = [0, 0];
  const path = velocities.map((velocity) => {
    const step = position.map((_, axis) => (2 * (velocity?.[axis] ?? 0) * binS) / peakSpeed);
    position = position.map((at, axis) => at * (1 - binS / RETURN_S) + step[axis]);
    return onScreen(position, 1);
  });
  return path.slice(-Math.round(TRAIL_S / binS));
}

/** @param {number[]} position @param {number} edge @returns {Point} */
function onScreen([x, y], edge) {
  const scale = Math.max(edge, Math.abs(x) / 0.96, Math.abs(y) / 0.96);
  return [x / scale, y / scale];
}

/** @param {import("./recent.js").Recent} recent @param {Status} status @param {Scene | null} scene */
export function showCursor(recent, status, scene) {
  const peakSpeed = status.calibration?.peak_speed ?? Infinity;
  trail = scene
    ? [...trail.slice(-15), onScreen(scene.cursor, SCREEN_CM)]
    : integrate(recent.decoded(), recent.binS, peakSpeed);
  const [cx, cy] = trail.at(-1) ?? [0, 0];
  set(byId("cursor"), { cx, cy });
  set(byId("cursor-path"), { points: trail.join(" ") });
  set(byId("label-path"), { points: scene ? "" : integrate(recent.labelled(), recent.binS, peakSpeed).join(" ") });
  const [x, y] = onScreen(scene?.goal ?? [0, 0], SCREEN_CM);
  const r = (scene?.radius ?? 0) / SCREEN_CM;
  set(byId("target"), { cx: x, cy: y, r, class: Math.hypot(x - cx, y - cy) < r ? "inside" : "" });
  fill("score", scene ? `${scene.hits} of ${scene.trials} targets hit` : "");
  fill("caption", scene?.caption ?? "The decoded velocity and the label, summed and drifting back to the centre");
}
