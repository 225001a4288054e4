import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, before, after, test } from "node:test";
import { BINARY, MARKUP, eventually, scratch, serve, start, stop, visit } from "./harness.js";
import { rig } from "./rig.js";

/** How many of a canvas's pixels are near a colour. */
const pixels = (page, selector, colour) =>
  page.locator(selector).evaluate((canvas, wanted) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const near = (at) => wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 12);
    return data.filter((_, at) => at % 4 === 0 && near(at)).length;
  }, colour);
const [DECODED, LABEL, SPIKE, FAULT] = [[86, 182, 255], [242, 180, 92], [215, 228, 242], [245, 194, 66]];

const button = (page, name) => page.getByRole("button", { name });

describe("with the demo's subject in closed loop", () => {
  let demo;
  const until = (holds) => eventually(async () => holds(await demo.status()));
  before(async () => {
    demo = await start("demo", "--fast", "--stay");
    await eventually(() => demo.events.some(({ act }) => act === "encore"));
  });
  after(() => stop(demo.child));

  test("it shows the state, the loop, the spikes and the timing", () =>
    visit(demo.url, async (page, sees) => {
      for (const lamp of ["192 units, 20 ms", "Calibrated", "Low drift", "Recording", "Not paused"]) await sees("#lamps .good", lamp);
      await sees("#verdict.good", "Decoding");
      await sees("#caption", "The decoder steers");
      await sees("#likeliest", /\d+°, \d+% likely/);
      await sees("#timings", /Decoding[\d.]+ .s.*jitter/);
      assert.equal(await page.locator("#directions path").count(), 8);
      assert.equal(await page.locator("#units button").count(), 192);
      await eventually(() => page.evaluate(() => Math.abs(document.getElementById("cursor").cx.baseVal.value) > 0.3));
      await sees("#target.inside");
      const drawn = [["#trace-0 canvas", DECODED], ["#trace-1 canvas", LABEL], ["#raster", SPIKE], ["#latency canvas", DECODED]];
      for (const [canvas, colour] of drawn) await eventually(async () => (await pixels(page, canvas, colour)) > 3);

      const { profiles } = await demo.call(`v1/calibrations/${(await demo.status()).calibration_id}`);
      const unit = profiles.findIndex((profile) => profile.modulation_hz > 1);
      const onScreen = await page.locator("#units button").nth(unit).locator("path").evaluate((arrow) => {
        const { a, b } = arrow.getScreenCTM();
        return Math.atan2(-b, a);
      });
      assert.ok(Math.cos(onScreen - profiles[unit].preferred_direction_rad) > 0.999);
    }));

  test("a trial is excluded, and a preview activated and rolled back", () =>
    visit(demo.url, async (page, sees) => {
      const live = (await demo.status()).calibration_id;
      await page.getByLabel("Newest trials").fill("24");
      await sees("#trial-count", "24 chosen");
      const name = await page.locator("#trials .chosen").first().getAttribute("aria-label");
      await button(page, name).click();
      await sees("#trials [aria-pressed=true]");
      await button(page, "Preview").click();
      await sees("#evidence", "Live one, same trials");
      const preview = await demo.call(`v1/calibrations/${live + 1}`);
      assert.equal((await demo.status()).calibration_id, live);
      assert.equal(preview.trials, 24);
      assert.ok(!preview.trials_used.includes(Number(name.match(/\d+/))));
      const figures = [preview.r2, preview.live_r2, preview.linear_r2].map((r2) => r2.toFixed(2));
      assert.deepEqual(await page.locator("#evidence dd").allTextContents(), [...figures, "24"]);

      await button(page, "Activate").click();
      await until((status) => status.calibration_id === live + 1);
      await button(page, `Roll back to no. ${live}`).click();
      await until((status) => status.calibration_id === live);
      await sees("#lamps", `no. ${live},`);
    }));

  test("one button calibrates", () =>
    visit(demo.url, async (page, sees) => {
      await demo.call("v1/calibrations/active", "PUT", { id: null });
      await sees("#verdict", "Not calibrated");
      await button(page, "Calibrate").click();
      await sees("#evidence", "Cross-validated R², live");
      assert.equal((await demo.status()).calibration.trials, 32);
    }));

  test("the keyboard masks units, sets the output, pauses and resumes", () =>
    visit(demo.url, async (page, sees) => {
      const press = async (...keys) => {
        for (const key of keys) await page.keyboard.press(key);
      };
      const tabTo = (selector) => eventually(() => press("Tab").then(() => page.locator(`${selector}:focus`).count()));
      await sees("#units path");
      await tabTo("#gain");
      await page.keyboard.type("0.8");
      await press("Tab", "4", "0", "Enter");
      await until(({ output }) => output.gain === 0.8 && output.smoothing_ms === 40);
      await tabTo("#units button");
      await press("ArrowRight", "Space", "End", "Enter");
      await until((status) => `${status.masked_units}` === "1,191");
      await sees("#units [aria-pressed=true]:focus");
      await press("Enter");
      await until((status) => `${status.masked_units}` === "1");
      await press("p", "p");
      await sees("#verdict", "Paused");
      assert.ok((await demo.status()).paused);
      await tabTo("#resume");
      await press("Enter");
      await until((status) => !status.paused);
    }));
});

test("names stay text, and gaps, silence and refusals show", async () => {
  const daemon = await serve("names");
  await visit(daemon.url, async (page, sees) => {
    await sees("#verdict.bad", "No frames");
    await button(page, "Calibrate").click();
    await sees("#failure", "no frames have arrived");
    await button(page, "New session").click();
    await page.getByLabel("Subject").pressSequentially(`pip ${MARKUP}`);
    await page.keyboard.press("Enter");
    await sees("#who", `pip ${MARKUP}`);
    assert.equal((await daemon.status()).paused, false);

    const sender = await rig(daemon.inputs);
    for (let seq = 1; seq < 60; seq += seq === 30 ? 4 : 1) {
      sender.frame(seq, [0, 1, 2, 3], `${MARKUP} array`);
      sender.label(seq, [0, 0, Math.sin(seq)]);
    }
    await sees("#who", `${MARKUP} array`);
    await sees("#faults div:has(.warn)", "Gaps1");
    await sees("#silence", "no frames for");
    await eventually(async () => (await pixels(page, "#raster", FAULT)) >= 3 * 4);
    await sees("#pair:visible", "outputs 2 and 3");
    assert.equal(await page.locator("img").count(), 0);
    sender.close();
  });
});

test("old data is marked, and the page finds a restarted daemon by itself", async () => {
  const first = await serve("restart");
  await visit(first.url, async (page, sees) => {
    await sees("#verdict", "No frames");
    first.child.kill("SIGSTOP");
    await sees("body.old #offline:visible", /is \d+ s old/);
    assert.equal(await page.locator("#lamps .good").count(), 0);
    await stop(first.child);
    await button(page, "Pause").click();
    await sees("#failure", "did not answer");

    const second = await serve("restart", first.http);
    await second.call("v1/pause", "POST", {});
    await sees("body:not(.old) #verdict", "Paused");
  });
});

test("a daemon with keys asks for its token", async () => {
  const keys = join(scratch, "keys");
  execFileSync(BINARY, ["keygen", keys]);
  const [, token] = readFileSync(join(keys, "client.toml"), "utf8").match(/token = "(.*)"/);
  const daemon = await serve("token", undefined, "--keys", join(keys, "daemon.toml"));
  assert.match((await fetch(daemon.url)).headers.get("content-security-policy"), /^default-src 'none'; script-src 'self';/);
  await visit(daemon.url, async (page, sees) => {
    const offer = (text) => page.locator("#token").fill(text).then(() => page.keyboard.press("Enter"));
    await offer("not the token");
    await sees("#token-hint:visible", "refused");
    await offer(` "${token}"`);
    await sees("#verdict", "No frames");
    await page.reload();
    await button(page, "Pause").click();
    await sees("#verdict", "Paused");
  });
});
