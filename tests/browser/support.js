// Runs bqpolicy on a snapshot in a scratch folder, and opens what it writes.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export const tool = createRequire(join(process.env.BQPOLICY_TOOLS, "package.json"));

/** Writes `files` and the snapshot of `records`, and returns the command's result with its folder. */
export function bqpolicy(args, { files, records }) {
  const folder = mkdtempSync(join(tmpdir(), "bqpolicy-browser-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  const snapshot = records.map((record) => JSON.stringify(record)).join("\n");
  for (const [path, text] of Object.entries({ ...files, "estate.jsonl": snapshot })) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  const options = { cwd: folder, env: { HOME: folder }, encoding: "utf8", maxBuffer: 1 << 28 };
  return { folder, ...spawnSync(process.env.BQPOLICY_BIN, [...args, "--snapshot", "estate.jsonl"], options) };
}

export function launch() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return tool("playwright-core").chromium.launch({ executablePath: process.env.CHROMIUM, args });
}

/** Opens an estate's report. `troubles` collects script errors, dialogs and any request beyond the page itself. */
export async function openReport(browser, estate, options = {}) {
  const { folder, status, stderr } = bqpolicy(["report", "--out", "report.html"], estate);
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true, ...options });
  const troubles = [];
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => troubles.push(message.text()));
  page.on("dialog", (dialog) => (troubles.push(dialog.message()), dialog.dismiss()));
  page.on("request", (request) => request.isNavigationRequest() || troubles.push(request.url()));
  await page.goto(`file://${folder}/report.html`).catch(() => Promise.reject(new Error(stderr)));
  return { page, troubles, status };
}
