// Generated estates, each as policy files and snapshot records.
import { readFileSync } from "node:fs";

const TAKEN = Date.UTC(2027, 0, 1, 6);
const DAY = 86_400_000;
const GIB = 2 ** 30;
const COLUMNS = { event_date: "DATE", ts: "TIMESTAMP", user_id: "STRING", kind: "STRING", active: "BOOLEAN" };
const recommended = readFileSync(new URL("../../policies/standards/recommended.yaml", import.meta.url), "utf8");

/** A table's records. `unit` is HOUR, DAY or null; `count` is how many partitions it has, up to today's. */
export function table(name, { unit = "DAY", days, count = days ? days + 1 : 40, gib = 2, cluster = ["user_id"], filter = true, labels } = {}) {
  const [datasetId, tableId] = name.split(".");
  const resource = {
    kind: "bigquery#table",
    tableReference: { projectId: "acme-prod", datasetId, tableId },
    creationTime: String(TAKEN - 900 * DAY),
    schema: { fields: Object.entries(COLUMNS).map(([name, type]) => ({ name, type })) },
    clustering: cluster.length ? { fields: cluster } : undefined,
    labels,
    numRows: "1000000",
    numBytes: String(Math.round(gib * GIB)),
  };
  if (!unit) return [resource];
  const [step, digits] = unit === "HOUR" ? [DAY / 24, 10] : [DAY, 8];
  const id = (age) => new Date(TAKEN - age * step).toISOString().replace(/\D/g, "").slice(0, digits);
  const partitions = Array.from({ length: count }, (_, age) => [id(age), 1000, Math.round((gib * GIB) / count)]).reverse();
  const timePartitioning = { type: unit, field: unit === "HOUR" ? "ts" : "event_date", expirationMs: days && String(days * DAY) };
  return [
    { ...resource, timePartitioning, requirePartitionFilter: filter, numPartitions: String(count) },
    { kind: "bqpolicy#partitions", table: `acme-prod.${name}`, partitions },
  ];
}

export function estate(files, tables) {
  const header = { kind: "bqpolicy#snapshot", format_version: "1.0", taken: new Date(TAKEN).toISOString() };
  return { files, records: [header, ...tables.flat(), { kind: "bqpolicy#end" }] };
}

const many = (count, make) => Array.from({ length: count }, (_, at) => make(at + 1));

/** A little of everything. */
export const company = () =>
  estate(
    {
      "policies/teams.yaml": `project: acme-prod
policies:
  - {table: "analytics.*", except: "analytics.events_2*", partition_expiration_days: 400, cluster_by: user_id}
  - {table: "logs.*", labels: {tier: raw}, partition_expiration_days: 30, require_partition_filter: true}
  - {table: "finance.ledger_*", partition_expiration_days: never}
  - {table: "marts.orders_*", partition_by: {field: event_date}}
  - {table: marts.customers, cluster_by: [kind, user_id]}
`,
      "policies/standards/recommended.yaml": recommended,
      "policies/standards/privacy.yaml": `standards:
  - {name: pii-retention, table: "*.*", labels: {class: pii}, rule: max-retention, with: {days: 400}}
waivers:
  - {standard: pii-retention, table: legal.holds, owner: legal, reason: litigation hold, until: 2099-06-30}
  - {standard: pii-retention, table: marts.customers, owner: growth, reason: until the backfill is done, until: 2025-11-30}
`,
    },
    [
      ...many(46, (n) => table(`analytics.stream_${n}`, { days: n > 43 ? 180 : 400, gib: 90 * n, labels: { owner: "web" } })),
      ...many(30, (n) => table(`analytics.events_202612${String(n).padStart(2, "0")}`, { unit: null })),
      ...many(64, (n) => table(`logs.service_${n}`, { days: n > 57 ? 90 : 30, gib: 11 * n, labels: { tier: "raw" } })),
      table("logs.edge_requests", { unit: "HOUR", count: 8700, gib: 5200 }),
      table("logs.audit_trail", { unit: "HOUR", count: 4100, gib: 640 }),
      ...many(12, (n) => table(`finance.ledger_${n}`, { count: 2900 - 200 * n, gib: 400 })),
      table("finance.exchange_rates", { count: 9400, gib: 3 }),
      ...many(18, (n) => table(`marts.orders_${n}`, { unit: n > 16 ? null : "DAY", days: 1095, gib: 20 * n })),
      ...many(9, (n) => table(`marts.rollup_${n}`, { unit: null, gib: 24 * n, cluster: [] })),
      table("marts.customers", { unit: null, cluster: ["active", "kind"], labels: { class: "pii" } }),
      table("legal.holds", { count: 1500, gib: 300, labels: { class: "pii" } }),
      ...many(14, (n) => table(`scratch.export_${n}`, { days: 7, labels: n > 12 ? { class: "pii" } : undefined })),
    ],
  );

/** 10,000 tables, of which every tenth is off policy. Table n holds n GiB. */
export const large = () =>
  estate(
    { "policies/main.yaml": `project: acme-prod\npolicies: [{table: "*.*", partition_expiration_days: 90}]\n` },
    many(10_000, (n) => table(`d${n % 100}.t${n}`, { days: n % 10 ? 90 : 365, count: 2, gib: n })),
  );
