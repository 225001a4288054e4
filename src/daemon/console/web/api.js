// Requests to the daemon, its token, and how the operator hears of a failure.

import { byId, control, dialog, fill } from "./dom.js";

const POLL_PATIENCE_MS = 3000;
const ACTION_PATIENCE_MS = 60_000;

class Refused extends Error {}

/** @param {string} method @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function request(method, path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method,
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(body ? ACTION_PATIENCE_MS : POLL_PATIENCE_MS),
  });
  if (response.status === 401 && token === sessionStorage.getItem("token")) {
    if (token) fill("token-hint", "The daemon refused that token. It is the token in client.toml.");
    dialog("token-dialog").showModal();
  }
  const reply = await response.json();
  if (!response.ok) throw new Refused(reply.message);
  return reply;
}

/** @param {string} path */
export const get = (path) => request("GET", path);

/** Does what the operator asked, and says so if it failed. @param {string} name @param {() => Promise<unknown>} work */
export async function act(name, work) {
  byId("failure").hidden = true;
  try {
    await work();
  } catch (error) {
    const unanswered = "the daemon did not answer, so it may or may not have happened";
    fill("failure-text", `${name}: ${error instanceof Refused ? error.message : unanswered}`);
    byId("failure").hidden = false;
  }
  dispatchEvent(new Event("acted"));
}

byId("dismiss").onclick = () => (byId("failure").hidden = true);
byId("token-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", control("token").value.replace(/^[ "]+|[ "]+$/g, ""));
  control("token").value = "";
  dialog("token-dialog").close();
};
