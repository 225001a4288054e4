// The real binary and a real browser, on loopback only.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

const PATIENCE_MS = 60_000;
const FLAGS = "gpu quic background-networking component-update sync".split(" ").map((name) => `--disable-${name}`);

export const BINARY = resolve(process.env.SPIKELINE ?? join(import.meta.dirname, "../../target/release/spikeline"));
export const MARKUP = `<img src=x onerror=alert(1)>&lt;"é`;
export const scratch = mkdtempSync(join(tmpdir(), "spikeline-console-"));

const children = new Set();
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: [...FLAGS, "--no-first-run"],
  chromiumSandbox: process.getuid() !== 0,
});

after(async () => {
  await browser.close();
  await Promise.all([...children].map((child) => stop(child)));
  rmSync(scratch, { recursive: true });
});

export async function stop(child, signal = "SIGKILL") {
  if (children.delete(child) && child.kill(signal)) await once(child, "exit");
}

/** Starts `serve` or `demo`, and returns once it has said where it listens. */
export async function start(...args) {
  const env = { ...process.env, RUST_LOG: "error", TMPDIR: scratch };
  const child = spawn(BINARY, [...args, "--json"], { env, stdio: ["ignore", "pipe", "inherit"] });
  children.add(child);
  const events = [];
  createInterface(child.stdout).on("line", (line) => events.push(JSON.parse(line)));
  const endpoints = await eventually(() => events[0]);
  const url = `http://${endpoints.http}/`;
  const call = async (path, method = "GET", body = undefined) => {
    const headers = { "content-type": "application/json" };
    return (await fetch(url + path, { method, headers, body: JSON.stringify(body) })).json();
  };
  return { ...endpoints, child, events, url, call, status: () => call("v1/status") };
}

export function serve(state, http = "127.0.0.1:0", ...args) {
  const anywhere = ["--inputs", "tcp://127.0.0.1:0", "--predictions", "tcp://127.0.0.1:0"];
  return start("serve", ...anywhere, "--http", http, "--state-dir", join(scratch, state), ...args);
}

export async function eventually(attempt) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
    const result = await attempt();
    if (result) return result;
    await new Promise((wake) => setTimeout(wake, 50));
  }
  assert.fail(`never true: ${attempt}`);
}

/** Runs `use` on a page, and fails on a script error, a breach of the policy or a request to anywhere else. */
export async function visit(url, use) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    // The console warns of each poll that fails, and a fault in its drawing would show there too.
    const text = message.text();
    if (!/Failed to (load resource|fetch)|TimeoutError|AbortError|send the token/.test(text)) faults.push(text);
  });
  await page.route((to) => !to.href.startsWith(url), (route) => route.abort() && faults.push(route.request().url()));
  try {
    await page.goto(url);
    await use(page, (selector, hasText) => page.locator(selector, { hasText }).first().waitFor());
    assert.deepEqual(faults, []);
  } finally {
    await page.close();
  }
}
