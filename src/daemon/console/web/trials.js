// The trials in the history, those that the operator leaves out, and the request to calibrate.

import { act, get, request } from "./api.js";
import { present } from "./calibration.js";
import { showRose } from "./directions.js";
import { byId, control, degrees, fill, html, rove, set } from "./dom.js";

const ARROWS = [..."→↗↑↖←↙↓↘"];

/** Ids begin again with each session, so the go cue is part of a trial's key. @param {Trial} trial */
const keyOf = ({ id, go_seq }) => `${id}@${go_seq}`;
/** @param {Trial} trial */
const faultOf = ({ failed, complete }) => (failed ? "failed" : complete ? "" : "not all in the history");
/** @param {Trial} trial */
const sectorOf = ({ direction_rad }) => (direction_rad === null ? -1 : Math.round(degrees(direction_rad) / 45) % 8);

/** Oldest first. @type {Trial[]} */
let trials = [];
/** @type {Map<string, HTMLElement>} */
const cells = new Map();
/** @type {Set<string>} */
const excluded = new Set();
let [loaded, ignored, busy] = ["", "", false];

/** @param {Trial} trial */
function addCell(trial) {
  const key = keyOf(trial);
  const cell = html("button", {}, `${trial.id} ${ARROWS[sectorOf(trial)] ?? ""}`);
  cell.onclick = () => {
    if (!excluded.delete(key) && cell.ariaDisabled !== "true") excluded.add(key);
    draw();
  };
  cells.set(key, cell);
  byId("trials").prepend(cell);
  return cell;
}

function draw() {
  const keys = new Set(trials.map(keyOf));
  for (const [key, cell] of [...cells].filter(([old]) => !keys.has(old))) {
    cell.remove();
    cells.delete(key);
    excluded.delete(key);
  }
  const usable = trials.filter((trial) => !faultOf(trial) && !excluded.has(keyOf(trial)));
  const chosen = usable.slice(-control("last-trials").valueAsNumber);
  for (const trial of trials) {
    const [key, fault] = [keyOf(trial), faultOf(trial)];
    const direction = trial.direction_rad === null ? "no direction" : `${degrees(trial.direction_rad)}°`;
    const title = [`Trial ${trial.id}`, direction, fault, excluded.has(key) && "excluded"].filter(Boolean).join(", ");
    const state = { "aria-pressed": `${excluded.has(key)}`, "aria-disabled": `${fault !== ""}` };
    set(cells.get(key) ?? addCell(trial), { title, "aria-label": title, class: chosen.includes(trial) ? "chosen" : "", ...state });
  }
  const counts = ARROWS.map((_, sector) => chosen.filter((trial) => sectorOf(trial) === sector).length);
  showRose("coverage", counts.map((count) => count / (1 + Math.max(4, ...counts))), counts.map(String));
  fill("trial-count", `${chosen.length} chosen, of ${trials.length}`);
  const hint = trials.length ? "Press a trial to exclude it." : "No trials yet. The rig marks them; 8 to 32 are usual.";
  fill("trials-hint", hint, html("span", { class: "warn" }, ignored));
}

/** @param {Status} status @param {number} epoch */
export async function showTrials({ counters, history_trials, stream, last_ignored }, epoch) {
  const version = JSON.stringify([epoch, counters.trials, history_trials, stream?.layout, stream?.units, last_ignored]);
  if (version === loaded) return;
  trials = await get("v1/trials");
  // A trial may be marked before its last bins come, so an incomplete newest one is looked at again.
  loaded = trials.at(-1)?.complete === false ? "" : version;
  ignored = last_ignored ? ` Last ignored: ${last_ignored}.` : "";
  draw();
}

rove(byId("trials"));
control("last-trials").oninput = draw;
byId("calibrating").onsubmit = async (event) => {
  event.preventDefault();
  if (busy) return;
  const button = event.submitter ?? byId("calibrate");
  const [activate, name] = [button.id === "calibrate", button.textContent];
  const exclude = trials.filter((trial) => excluded.has(keyOf(trial))).map(({ id }) => id);
  const body = { last_trials: control("last-trials").valueAsNumber, exclude, activate };
  [busy, button.textContent] = [true, "Working…"];
  await act("Calibrate", async () => present(await request("POST", "v1/calibrations", body), activate));
  [busy, button.textContent] = [false, name];
};
