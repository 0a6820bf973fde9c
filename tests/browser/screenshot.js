// Draws the charts of a generated estate's report into the file that the argument names.
import { company } from "./estates.js";
import { launch, openReport } from "./support.js";

const browser = await launch();
const { page } = await openReport(browser, company());
await page.check("#attention");
const { y } = await page.evaluate(() => ({ y: document.querySelectorAll("#tables tbody tr")[4].getBoundingClientRect().top + scrollY }));
await page.screenshot({ path: process.argv[2], fullPage: true, clip: { x: 0, y: 0, width: 1280, height: y } });
await browser.close();
