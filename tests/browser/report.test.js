import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { company, estate, large, table } from "./estates.js";
import { launch, openReport } from "./support.js";

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

const names = (page) => page.$$eval("#tables tbody td:first-child", (cells) => cells.map((cell) => cell.firstChild.textContent));
const bars = (page, chart) => page.$$eval(`#${chart} .bar`, (bars) => bars.map((bar) => bar.title));
const total = async (page) => (await page.textContent("#count")).split(" of ")[1];

test("the charts show the estate, without a script too", async () => {
  const { page, status } = await openReport(browser, company(), { javaScriptEnabled: false });
  assert.equal(status, 0);
  assert.match(await page.textContent(".figures"), /141 of 198 tables/);
  assert.deepEqual((await bars(page, "coverage")).slice(0, 2), ["analytics: 46 of 76", "scratch: 0 of 14"]);
  assert.deepEqual(await bars(page, "drift"), ["migrate: 3", "update: 10", "in sync: 128"]);
  assert.ok((await bars(page, "findings")).includes("pii-retention: 1 error, 1 waived"));
  assert.equal((await bars(page, "headroom"))[0], "logs.edge_requests: 8,700, full 2027-02-24");
  assert.match((await bars(page, "retention")).join("\n"), /90 days → 30 days: 7 tables, .* back to 2026-12-02/);
  assert.deepEqual(await page.locator("#waivers .tag").allTextContents(), ["in use", "expired"]);

  const track = page.locator("#headroom .track").first();
  const share = (await track.locator("i").boundingBox()).width / (await track.boundingBox()).width;
  assert.equal(share.toFixed(2), "0.87");
});

test("a click on a bar lists the rows that it counts", async () => {
  const { page, troubles } = await openReport(browser, company());
  await page.click('#drift [title^="migrate"]');
  assert.deepEqual(await names(page), ["customers", "orders_17", "orders_18"].map((name) => `acme-prod.marts.${name}`));
  await page.click('#findings [title^="date-sharded"]');
  assert.deepEqual(await names(page), ["acme-prod.analytics.events_*"]);
  await page.click('#retention [title^="90 days → 30"]');
  assert.equal(await total(page), "7");
  await page.click('#retention [title^="400 days"]');
  assert.equal(await total(page), "43");
  await page.fill("#search", "CLASS=pii scratch");
  assert.equal(await total(page), "2");
  await page.check("#attention");
  assert.equal(await page.textContent("#count"), "No table matches");
  assert.deepEqual(troubles, []);
});

test("the page fits a phone", async () => {
  const { page } = await openReport(browser, company(), { viewport: { width: 390, height: 800 } });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});

test("10,000 rows sort and filter, with one page of them in the document", async (t) => {
  const { page, troubles } = await openReport(browser, large());
  assert.equal(await total(page), "10,000");
  assert.equal((await names(page)).length, 100);
  await page.click("#tables th:has-text('Size')");
  assert.deepEqual((await names(page)).slice(0, 2), ["acme-prod.d0.t10000", "acme-prod.d99.t9999"]);
  await page.click("#tables th:has-text('Size')");
  await page.click("#next");
  assert.equal((await names(page))[0], "acme-prod.d1.t101");
  await page.check("#attention");
  assert.equal(await page.textContent("#count"), "1–100 of 1,000");
  await page.fill("#search", "t9990");
  assert.deepEqual(await names(page), ["acme-prod.d90.t9990"]);
  assert.deepEqual(troubles, []);

  await page.fill("#search", "");
  await page.uncheck("#attention");
  const timings = await page.evaluate(() => {
    const start = performance.now();
    document.querySelector("#tables th").click();
    document.body.getBoundingClientRect();
    return [performance.getEntriesByType("navigation")[0].duration, performance.now() - start].map(Math.round);
  });
  t.diagnostic(`loaded in ${timings[0]} ms; sorted and laid out in ${timings[1]} ms`);
});

test("names, labels and messages stay text", async () => {
  const markup = `</script><!--<script><img src=x onerror=alert(1)>"'&amp;`;
  const policies = {
    project: "acme-prod",
    standards: [{ name: markup, table: "*.*", assert: "table.partitioned", message: markup }],
    waivers: [{ standard: markup, table: "d.other", owner: markup, reason: markup, until: "2099-01-01" }],
  };
  const tables = [table(`d.${markup}`, { unit: null, cluster: [markup], labels: { [markup]: markup } })];
  const { page, troubles } = await openReport(browser, estate({ "policies/main.yaml": JSON.stringify(policies) }, tables));
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.locator("script").count(), 2);
  assert.equal((await names(page))[0], `acme-prod.d.${markup}`);
  assert.equal((await page.textContent("#tables tbody tr")).split(markup).length - 1, 6);
  assert.equal((await page.textContent("#waivers tbody")).split(markup).length - 1, 3);
  await page.click("#findings .bar");
  assert.equal(await total(page), "1");
  assert.deepEqual(troubles, []);
});

test("what could not be judged is shown first, and fails the command", async () => {
  const [{ numRows, numBytes, ...unsized }] = table("d.t", { unit: null });
  const files = { "policies/main.yaml": "standards: [{name: big, table: '*.*', rule: large-table-unpartitioned}]" };
  const { page, status } = await openReport(browser, estate(files, [[unsized]]));
  assert.equal(status, 1);
  assert.match(await page.locator(".notes.bad").innerText(), /big could not judge 1 table: its size is not available/);
  assert.deepEqual(await bars(page, "findings"), ["big: 1 unknown"]);
});
