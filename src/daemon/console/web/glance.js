// Whether it is safe to run: five lamps, one verdict, and the daemon's warnings.

import { byId, fill, html } from "./dom.js";

/** @typedef {[level: Level, headline: string, detail: string]} Lamp */

const MARKS = { good: "✓", warn: "!", bad: "✕", unknown: "?" };
const NAMES = ["Frames", "Calibration", "Drift", "Recording", "Output"];

let flowedAt = Date.now();

/** @param {Status} status @returns {Lamp} */
function frames({ flowing, state, cause, stream, bin_us }) {
  if (!flowing) return ["bad", "No frames", "is the rig sending?"];
  if (state === "rejected" || state === "stale") return ["bad", `Frames ${state}`, cause];
  if (state === "degraded") return ["warn", "Degraded", cause];
  return ["good", "Frames", `${stream?.units} units, ${bin_us / 1000} ms`];
}

/** @param {Status} status @returns {Lamp} */
function calibration({ calibrated, calibration: live }) {
  if (live && calibrated) return ["good", "Calibrated", `no. ${live.id}, R² ${live.r2.toFixed(2)}`];
  return ["bad", "Not calibrated", live ? "it is for other units" : "run cued trials"];
}

/** @param {Status} status @returns {Lamp} */
function drift({ drift: report, calibrated }) {
  if (!report || !calibrated) return ["unknown", "Drift", "needs a calibration"];
  const detail = `${report.score.toFixed(2)}, limit ${report.threshold.toFixed(2)}`;
  return report.recalibrate ? ["warn", "Recalibrate", `drift ${detail}`] : ["good", "Low drift", detail];
}

/** @param {Status} status @returns {Lamp} */
function recording({ recording: { enabled, error, path, bytes, lost_messages } }) {
  if (!enabled) return ["warn", "Not recording", "it is turned off"];
  if (error) return ["bad", "Not recording", error];
  if (lost_messages > 0) return ["warn", "Messages lost", `${lost_messages} not recorded`];
  return ["good", "Recording", path ? `${(bytes / 1e6).toFixed(1)} MB` : "ready"];
}

/** @param {Status} status @returns {Lamp} */
function output({ paused, output: { gain } }) {
  if (paused) return ["warn", "Paused", "the output is zero"];
  return [gain > 0 ? "good" : "warn", gain > 0 ? "Not paused" : "Gain is zero", `gain ${gain}`];
}

/** @param {Lamp[]} lamps @param {Lamp} verdict */
function show(lamps, [level, headline]) {
  const items = lamps.map(([state, name, detail]) =>
    html("li", { class: state, title: detail }, html("b", {}, `${MARKS[state]} ${name}`), html("span", {}, detail)),
  );
  fill("lamps", ...items);
  fill("verdict", headline);
  byId("verdict").className = level;
  document.title = `${headline} · spikeline`;
}

/** @param {Status} status */
export function showGlance(status) {
  const lamps = [frames, calibration, drift, recording, output].map((lamp) => lamp(status));
  const worst = lamps.find(([level]) => level === "bad") ?? lamps.find(([level]) => level === "warn");
  show(lamps, status.paused ? output(status) : (worst ?? ["good", "Decoding", ""]));
  const who = [status.subject || "no subject named", status.stream?.layout].filter(Boolean).join(" · ");
  fill("who", html("span", { title: who }, who));
  fill("warnings", ...status.warnings.map((warning) => html("li", {}, warning)));
  if (status.flowing) flowedAt = Date.now();
  fill("silence", status.flowing ? "" : `no frames for ${Math.round((Date.now() - flowedAt) / 1000)} s or more`);
  byId("offline").hidden = true;
  document.body.className = status.flowing ? "" : "silent";
}

/** @param {number} ageMs @param {boolean} everAnswered */
export function showOld(ageMs, everAnswered) {
  show(NAMES.map((name) => ["unknown", name, "unknown"]), ["bad", "No connection", ""]);
  const age = everAnswered ? `Everything below is ${Math.round(ageMs / 1000)} s old, and the rig may still be moving. ` : "";
  fill("offline", `The daemon does not answer. ${age}Trying again…`);
  byId("offline").hidden = false;
  document.body.className = "old";
}
