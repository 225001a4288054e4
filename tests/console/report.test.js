import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { BINARY, MARKUP, eventually, scratch, start, stop, visit } from "./harness.js";

const evaluate = (...args) => spawnSync(BINARY, ["evaluate", ...args], { cwd: scratch, encoding: "utf8" });

/** A real recording, made by the demo's daemon. */
const name = `${MARKUP}.mcap`;
const demo = await start("demo", "--fast", "--stay");
await eventually(() => demo.events.some(({ act }) => act === "encore"));
const { path } = (await demo.status()).recording;
await demo.call("v1/sessions", "POST", {});
copyFileSync(path, join(scratch, name));
await stop(demo.child);

test("a report holds the scores and the plots, and needs no other file", async () => {
  const run = evaluate(name, "--simulated", "1", "--budgets", "16,8", "--score-from", "17", "--json", "--report", "out.html");
  assert.equal(run.status, 0, run.stderr);
  const { scores } = JSON.parse(run.stdout);
  await visit(pathToFileURL(join(scratch, "out.html")).href, async (page) => {
    assert.deepEqual(await page.locator("h2").allTextContents(), ["Mean of 2 recordings", scores[0].recording, "simulated-0"]);
    assert.ok(scores[0].recording.includes(MARKUP));
    assert.equal(await page.locator("img, script, link").count(), 0);
    assert.doesNotMatch(await page.content(), /NaN|inf\b/);

    const section = page.locator("section").nth(1);
    const r2s = [scores[1], scores[0]].flatMap(({ decoder, wiener }) => [decoder.r2, wiener.r2]);
    const shown = await section.locator("td:first-of-type").allTextContents();
    r2s.forEach((r2, row) => assert.ok(Math.abs(shown[row] - r2) < 0.0006, `${shown} against ${r2s}`));
    const lengths = await section.locator(".traces path[class]").evaluateAll((all) => all.map((line) => line.getTotalLength()));
    assert.deepEqual(lengths.map((length) => length > 1000), Array(6).fill(true));
    assert.equal(await section.locator(".summary circle").count(), 4);
    assert.equal(await section.locator(".tuning circle.truth").count(), 8 * 8);
  });
  assert.equal(evaluate("--simulated", "1", "--budgets", "8", "--report", "out.html").status, 0);
  assert.doesNotMatch(readFileSync(join(scratch, "out.html"), "utf8"), /Mean of 2/);
});

test("a report replaces nothing but a report, and says so before it scores", () => {
  const before = readFileSync(join(scratch, name));
  symlinkSync(name, join(scratch, "link.html"));
  for (const destination of [name, "link.html", ".", "absent/out.html"]) {
    const { status, stdout, stderr } = evaluate(name, "--report", destination);
    assert.deepEqual([status, stdout], [1, ""]);
    assert.match(stderr, /cannot write the report to/);
  }
  assert.ok(before.equals(readFileSync(join(scratch, name))));
});
