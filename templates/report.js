// Sorts, filters and pages the list of tables. One page at a time is in the document, and every value enters it as text.
"use strict";

const PAGE = 100;
const TONES = { error: "bad", unknown: "bad", warning: "warn", waived: "plain" };
const URGENCY = { bad: 0, warn: 1, good: 2, plain: 3 };

const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en-US").format;
const word = (text) => String(text).toLowerCase().replace(/\s/g, "-");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child != null));
  return made;
}

const note = (text) => element("small", "", text);
const tag = (tone, text) => element("span", `tag ${tone}`, text);
const labels = (row) => Object.entries(row.labels ?? {}).map(([key, value]) => `${key}=${value}`);

function size(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

const retention = (row) => [row.expiration, row.wanted_expiration].filter(Boolean).join("-to-");
const worstFinding = (row) => Math.min(...row.findings.map(([label]) => URGENCY[TONES[label]]));

// A key of null sorts last in both directions.
const COLUMNS = [
  { title: "Table", style: "wide", key: (row) => row.name, cell: (row) => [row.name, note(labels(row).join(" "))] },
  {
    title: "Policy",
    style: "wide",
    key: (row) => URGENCY[row.tone] + row.drift,
    // A family of shards is no one table, so it has no policy to speak of.
    cell: (row) => (row.labels || row.drift !== "no policy" ? [tag(row.tone, row.drift), ...row.changes.map(note)] : []),
  },
  {
    title: "Layout",
    style: "layout",
    key: (row) => row.partitioning,
    cell: (row) => [row.partitioning, row.filter ? note("filter required") : null, row.clustering && note(`clustered on ${row.clustering}`)],
  },
  {
    title: "Expires",
    style: "number",
    key: (row) => (row.expiration === "never" ? Infinity : row.expiration && Number(row.expiration)),
    cell: (row) => [row.expiration === "never" ? "never" : row.expiration && `${row.expiration} d`],
  },
  { title: "Size", style: "number", largestFirst: true, key: (row) => row.bytes, cell: (row) => [row.bytes == null ? null : size(row.bytes)] },
  {
    title: "Partitions",
    style: "number",
    largestFirst: true,
    key: (row) => row.partitions,
    cell: (row) => [row.partitions == null ? null : number(row.partitions)],
  },
  { title: "Full on", style: "whole", key: (row) => row.days_left, cell: (row) => [row.limit_on] },
  {
    title: "Findings",
    style: "wide",
    key: (row) => (row.findings.length ? worstFinding(row) * 1000 - row.findings.length : null),
    cell: (row) => row.findings.flatMap(([label, standard, message]) => [tag(TONES[label], label), " ", standard, note(message)]),
  },
];

const rows = JSON.parse(byId("rows").textContent).map((row) => ({
  ...row,
  text: [row.name, row.drift, row.partitioning, row.clustering, ...labels(row), ...row.changes, ...row.findings.flat()].join("\n").toLowerCase(),
  facets: [`policy:${row.drift}`, `retention:${retention(row)}`, ...row.findings.map(([, standard]) => `standard:${standard}`)].map(word),
  needsAttention: Math.min(URGENCY[row.tone], worstFinding(row)) <= URGENCY.warn || (row.days_left ?? Infinity) <= 365,
}));

const view = { sorted: rows, shown: rows, first: 0 };

function draw() {
  const page = view.shown.slice(view.first, view.first + PAGE);
  const line = (row) => element("tr", "", ...COLUMNS.map((column) => element("td", column.style, ...column.cell(row))));
  document.querySelector("#tables tbody").replaceChildren(...page.map(line));
  const last = view.first + page.length;
  byId("count").textContent = page.length ? `${number(view.first + 1)}–${number(last)} of ${number(view.shown.length)}` : "No table matches";
  byId("previous").disabled = view.first === 0;
  byId("next").disabled = last === view.shown.length;
}

function filter() {
  const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const tests = terms.map((term) => (/^(policy|standard|retention):./.test(term) ? (row) => row.facets.includes(term) : (row) => row.text.includes(term)));
  if (byId("attention").checked) tests.push((row) => row.needsAttention);
  view.shown = view.sorted.filter((row) => tests.every((test) => test(row)));
  view.first = 0;
  draw();
}

function sort(column, heading) {
  const was = heading.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : Boolean(column.largestFirst);
  document.querySelector("#tables [aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const compare = ([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : ((a > b) - (a < b)) * (descending ? -1 : 1));
  view.sorted = rows.map((row) => [column.key(row), row]).sort(compare).map(([, row]) => row);
  filter();
}

function turn(pages) {
  view.first += pages * PAGE;
  draw();
}

const headings = COLUMNS.map((column) => {
  const heading = element("th", column.style, element("button", "", column.title));
  heading.addEventListener("click", () => sort(column, heading));
  return heading;
});
document.querySelector("#tables thead tr").append(...headings);
byId("search").addEventListener("input", filter);
byId("attention").addEventListener("change", filter);
byId("previous").addEventListener("click", () => turn(-1));
byId("next").addEventListener("click", () => turn(1));
for (const bar of document.querySelectorAll("[data-search]")) {
  bar.addEventListener("click", () => {
    byId("search").value = bar.dataset.search;
    byId("attention").checked = false;
    filter();
    byId("tables").scrollIntoView();
  });
}
sort(COLUMNS[0], headings[0]);
