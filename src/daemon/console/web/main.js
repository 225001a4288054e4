// Polls the daemon for ever, and hands what it says to the panels.

import { get } from "./api.js";
import { showCalibration } from "./calibration.js";
import { showControls } from "./controls.js";
import { showCursor } from "./cursor.js";
import { showDirections } from "./directions.js";
import { showGlance, showOld } from "./glance.js";
import { showRaster } from "./raster.js";
import { Recent } from "./recent.js";
import { showTiming } from "./timing.js";
import { showTraces } from "./traces.js";
import { showTrials } from "./trials.js";

const STATUS_MS = 400;
const FEED_MS = 60;
const OLD_MS = 1500;

/** @type {Status | undefined} */
let status;
let recent = new Recent();
let hasScene = true;
/** Rises whenever the daemon may have been restarted, which makes every panel load afresh. */
let epoch = 0;
let [statusAt, feedAt, polls] = [Date.now(), Date.now(), 0];

async function pollStatus() {
  const poll = ++polls;
  /** @type {Status} */
  const fresh = await get("v1/status");
  if (poll !== polls) return;
  if (!status || fresh.uptime_s < status.uptime_s || Date.now() - statusAt > OLD_MS) {
    [recent, hasScene] = [new Recent(), true];
    epoch++;
  }
  [status, statusAt] = [fresh, Date.now()];
  showAge();
  showControls(fresh);
  showTiming(fresh);
  await Promise.all([showTrials(fresh, epoch), showCalibration(fresh, epoch)]);
}

async function pollFeed() {
  if (!status || document.hidden) return;
  // Bins that passed while this page was not looking must not show as lost.
  if (Date.now() - feedAt > OLD_MS) recent = new Recent();
  const polled = recent;
  const [feed, scene] = await Promise.all([get(`v1/live?after=${polled.cursor}`), hasScene ? get("console/scene") : null]);
  if (polled !== recent) return;
  const first = polled.cursor === 0;
  const added = recent.add(feed, status.bin_us);
  feedAt = Date.now();
  if (added === 0 && !first) return;
  // The demo has a scene from its first bins on; any other daemon is not asked again.
  hasScene = scene !== null || recent.bins.length < 10;
  showCursor(recent, status, scene);
  showTraces(recent);
  showRaster(recent, added, status);
  showDirections(recent);
}

function showAge() {
  const age = Date.now() - (document.hidden ? statusAt : Math.min(statusAt, feedAt));
  if (age > OLD_MS) showOld(age, status !== undefined);
  else if (status) showGlance(status);
}

/** A failure needs no handling here: the data grows old, and the page says so.
 * @param {() => Promise<void>} poll @param {number} pause */
async function repeat(poll, pause) {
  const wait = await poll().then(() => pause, (error) => (console.warn(error), 500));
  setTimeout(repeat, wait, poll, pause);
}

repeat(pollStatus, STATUS_MS);
repeat(pollFeed, FEED_MS);
setInterval(showAge, 250);
addEventListener("acted", () => pollStatus().catch(console.warn));
