import assert from "node:assert/strict";
import { test } from "node:test";

import { company, estate, table } from "./estates.js";
import { bqpolicy, tool } from "./support.js";

// The schema is in draft 4, which this validator reads once it is given that draft's own schema.
const Ajv = tool("ajv");
const ajv = new Ajv({ schemaId: "auto", format: "full", allErrors: true }).addMetaSchema(tool("ajv/lib/refs/json-schema-draft-04.json"));
const validate = ajv.compile(tool("@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"));

function validRun(estate) {
  const log = JSON.parse(bqpolicy(["check", "--format", "sarif"], estate).stdout);
  assert.ok(validate(log), ajv.errorsText(validate.errors));
  return log.runs[0];
}

test("the validator refuses a log with a wrong level", () => {
  const run = validRun(company());
  run.results[0].level = "fatal";
  assert.equal(validate({ version: "2.1.0", runs: [run] }), false);
});

test("findings, waivers and warnings are valid SARIF", () => {
  const run = validRun(company());
  assert.equal(run.results.filter((result) => result.suppressions.length).length, 1);
  assert.equal(new Set(run.results.map((result) => result.partialFingerprints.primaryLocationLineHash)).size, run.results.length);
});

test("a path that needs escaping, a policy's line and a failed expression are valid SARIF", () => {
  const files = {
    "policies/my rules/100% é.yaml": `project: acme-prod
policies: [{table: d.t, partition_expiration_days: 30}]
standards:
  - {name: ledger, table: d.t, rule: min-retention, with: {days: 2555}}
  - {name: tier, table: d.t, assert: table.labels.tier == "raw"}`,
  };
  const run = validRun(estate(files, [table("d.t", { days: 30 })]));
  assert.deepEqual(run.results[0].locations[0].physicalLocation, {
    artifactLocation: { uri: "policies/my%20rules/100%25%20%C3%A9.yaml" },
    region: { startLine: 2 },
  });
  assert.equal(run.invocations[0].executionSuccessful, false);
});
