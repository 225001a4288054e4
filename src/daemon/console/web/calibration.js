// One stored calibration with its evidence, and the choice of which is live.

import { act, get, request } from "./api.js";
import { byId, control, fill, fillFigures, html } from "./dom.js";
import { showUnits } from "./tuning.js";

/** @type {Calibration | undefined} */
let shown;
/** @type {Summary[]} */
let stored = [];
/** @type {Status} */
let status;
/** The id to show. It follows the live calibration whenever that changes. */
let wanted = 0;
/** The last preview, and the calibration that it was measured against. */
let previewed = [0, 0];
let followed = "";

/** Shows the result of the operator's own request. @param {Calibration} calibration @param {boolean} activated */
export function present(calibration, activated) {
  [shown, wanted] = [calibration, calibration.id];
  stored = [calibration, ...stored.filter(({ id }) => id !== wanted)];
  if (!activated) previewed = [wanted, status.calibration_id];
}

/** @param {Status} fresh @param {number} epoch */
export async function showCalibration(fresh, epoch) {
  status = fresh;
  const live = status.calibration_id || status.offered_calibration_id || 0;
  if (followed !== `${epoch} ${live}`) {
    stored = await get("v1/calibrations");
    [followed, wanted, shown] = [`${epoch} ${live}`, live, undefined];
  }
  if (wanted && shown?.id !== wanted) {
    const loaded = await get(`v1/calibrations/${wanted}`).catch(() => undefined);
    if (loaded?.id === wanted || shown?.id !== wanted) shown = loaded;
  }
  draw(shown?.id === wanted ? shown : undefined);
}

/** @param {Summary} summary */
function option({ id, created, subject, r2 }) {
  const time = new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const parts = [`No. ${id}`, id === status.calibration_id && "live", `R² ${r2.toFixed(2)}`, time, subject];
  return html("option", { value: id }, parts.filter(Boolean).join(" · "));
}

/** @param {Calibration | undefined} calibration */
function draw(calibration) {
  const { calibration_id: live, previous_calibration_id: previous } = status;
  fill("stored", ...(live ? [] : [html("option", { value: 0 }, "None is live")]), ...stored.map(option));
  if (control("stored").value !== `${wanted}`) control("stored").value = `${wanted}`;
  control("activate").disabled = !calibration || calibration.id === live;
  control("roll-back").disabled = !previous || previous === live;
  fill("roll-back", control("roll-back").disabled ? "Roll back" : `Roll back to no. ${previous}`);
  showUnits(status, calibration);
  if (!calibration) {
    fillFigures("evidence", []);
    const advice = wanted ? `calibration ${wanted} cannot be read` : "run cued trials, then press Calibrate";
    return fill("remarks", html("li", {}, advice));
  }
  const { id, r2, live_r2, linear_r2, trials, trials_dropped, warnings } = calibration;
  const rival = previewed[0] === id && previewed[1] === live ? "Live one" : "The one before";
  fillFigures("evidence", [
    [id === live ? "Cross-validated R², live" : "Cross-validated R², not live", r2.toFixed(2)],
    [`${rival}, same trials`, live_r2?.toFixed(2) ?? "none"],
    ["Wiener filter", linear_r2.toFixed(2)],
    ["Trials", `${trials}`],
  ]);
  const dropped = [...new Set(trials_dropped.map(({ reason }) => reason))].map((reason) => {
    const ids = trials_dropped.filter((trial) => trial.reason === reason).map((trial) => trial.id);
    return html("li", {}, `trials left out (${reason}): ${ids.join(", ")}`);
  });
  fill("remarks", ...warnings.map((warning) => html("li", { class: "warn" }, warning)), ...dropped);
}

/** @param {string} name @param {number | null} id */
const activate = (name, id) => id && act(name, () => request("PUT", "v1/calibrations/active", { id }));
byId("activate").onclick = () => activate("Activate", wanted);
byId("roll-back").onclick = () => activate("Roll back", status.previous_calibration_id);
byId("stored").onchange = () => {
  wanted = Number(control("stored").value);
  dispatchEvent(new Event("acted"));
};
