// Pause, resume, gain and smoothing, and a new session.

import { act, request } from "./api.js";
import { byId, control, dialog, fill } from "./dom.js";

const FIELDS = /** @type {const} */ ([["gain", control("gain")], ["smoothing_ms", control("smoothing")]]);

/** Fields that the operator has typed in. Only they are sent, and only the others follow the daemon.
 * @type {Set<HTMLInputElement>} */
const edited = new Set();
let subject = "";

/** @param {Status} status */
export function showControls(status) {
  subject = status.subject;
  control("resume").disabled = !status.paused;
  for (const [name, input] of FIELDS) {
    if (!edited.has(input) && input.value !== String(status.output[name])) input.value = String(status.output[name]);
  }
  control("apply").disabled = edited.size === 0;
  fill("limit", status.speed_limit === null ? "" : `speed limit ${Number(status.speed_limit.toPrecision(3))}`);
}

// Pause and resume are two buttons, so that a double click or a held key can never undo a pause.
const pause = () => act("Pause", () => request("POST", "v1/pause", {}));
byId("pause").onclick = pause;
byId("resume").onclick = () => act("Resume", () => request("POST", "v1/resume", {}));
addEventListener("keydown", (event) => {
  const typing = event.target instanceof HTMLInputElement && event.target.type !== "number";
  if (event.key?.toLowerCase() !== "p" || typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  pause();
});

for (const [, input] of FIELDS) {
  input.oninput = () => {
    edited.add(input);
    control("apply").disabled = false;
  };
  input.onkeydown = (event) => void (event.key === "Escape" && edited.delete(input));
}
byId("output").onsubmit = (event) => {
  event.preventDefault();
  const patch = FIELDS.filter(([, input]) => edited.has(input)).map(([name, input]) => [name, input.valueAsNumber]);
  act("Output", () => request("PATCH", "v1/output", Object.fromEntries(patch)).finally(() => edited.clear()));
};

byId("new-session").onclick = () => {
  control("subject").value = subject;
  dialog("session-dialog").showModal();
};
byId("session-cancel").onclick = () => dialog("session-dialog").close();
byId("session-form").onsubmit = (event) => {
  event.preventDefault();
  dialog("session-dialog").close();
  act("New session", () => request("POST", "v1/sessions", { subject: control("subject").value }));
};
