//! Policy files as people save and type them: the clean file's result, or a message that names the cause.

use serde_json::Value;

use crate::support::World;

const CLEAN: &str = "version: 1
project: acme-prod
policies:
  - table: d.t
    labels: {tier: raw, release: '1-10', paid: 'true'}
    partition_by: {field: ts, granularity: month}
    partition_expiration_days: 1095
    require_partition_filter: true
    cluster_by: [kind]
";

fn world() -> World {
    let w = World::new();
    w.table("d.t").label("tier", "raw").label("release", "1-10").label("paid", "true");
    w.write_snapshot("estate.jsonl");
    w
}

fn wanted(w: &World, file: impl AsRef<[u8]>) -> Vec<Value> {
    w.write("policies/main.yaml", file);
    let row = w.plan("--snapshot estate.jsonl").exits(0).row("d.t");
    row["changes"].as_array().unwrap().iter().map(|change| change["to"].clone()).collect()
}

#[test]
fn however_it_is_saved() {
    let w = world();
    let (clean, marked) = (wanted(&w, CLEAN), format!("\u{feff}# für 日本\n{CLEAN}").replace('\n', "\r\n"));
    assert_eq!(clean[1], 1095);
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        CLEAN.replace('\n', "\r").into_bytes(),
        format!("---\n---\n{}  \n...\n", CLEAN.replace('\n', "  \n\n")).into_bytes(),
    ] {
        assert_eq!(wanted(&w, bytes), clean);
    }
}

#[test]
fn however_it_is_typed() {
    let w = world();
    let clean = wanted(&w, CLEAN);
    for (from, to) in [
        ("1095", "\"1095\""),
        ("1095", "1095.0"),
        ("1095", "1_095"),
        ("1095", "01095"),
        ("1095", "&days +1095 # three years"),
        ("1095", "!!int 1095"),
        ("version: 1", "version: '1'"),
        ("version: 1\n", ""),
        ("month", "MONTH"),
        ("field: ts", "field: TS, data_type: Timestamp, copy_partitions: true"),
        ("filter: true", "filter: True"),
        ("filter: true", "filter: \"TRUE\""),
        ("tier: raw", "Tier: Raw"),
        ("'true'", "true"),
        ("[kind]", "Kind"),
        ("[kind]", "\"`kind`\""),
        ("cluster_by", "+cluster_by"),
        ("partition_expiration_days", "Partition_Expiration_Days"),
        ("d.t", "acme-prod:d.t"),
        ("d.t", "\"`acme-prod.d.t`\""),
        ("d.t", "['`acme-prod`.d.t']"),
        ("    cluster_by: [kind]\n", "    <<: {cluster_by: kind, partition_expiration_days: 1}\n"),
    ] {
        assert_eq!(wanted(&w, CLEAN.replace(from, to)), clean, "{to}");
    }
    let anchored = CLEAN.replace("policies:", "x-keep: &keep {partition_expiration_days: 1095}\npolicies:");
    assert_eq!(wanted(&w, anchored.replace("    partition_expiration_days: 1095", "    <<: *keep")), clean);
    assert_eq!(wanted(&w, CLEAN.replace("1095", "030"))[1], 30);
}

#[test]
fn what_is_ambiguous_is_refused_with_its_cause_and_line() {
    let w = world();
    for (to, cause) in [
        ("1,095", "comma"),
        ("1.095", "thousands separator"),
        ("3.650", "write 3650"),
        ("1 095", "separator"),
        ("90d", "unit"),
        ("3 years", "unit"),
        ("1e3", "exponent"),
        ("0x1E", "not a number"),
        (".inf", "never"),
        ("0", "never"),
        ("null", "never"),
        ("''", "never"),
        ("true", "never"),
        ("[30]", "a list"),
    ] {
        w.write("policies/main.yaml", CLEAN.replace("1095", to));
        w.run("validate").exits(1).says(cause).says("main.yaml:7");
    }
    for (from, to, cause) in [
        ("    cluster_by", "\tcluster_by", "tab"),
        ("d.t", "`d.t`", "put quotes around them"),
        ("days: 1095", "days:\u{a0}1095", "line 7 has a no-break space"),
        ("version: 1", "```yaml\nversion: 1", "line 1 is a Markdown fence"),
        ("[kind]", "kind, id", "[a, b]"),
        ("filter: true", "filter: yes", "true, false"),
        ("{field: ts, granularity: month}", "day", "{field: COLUMN}"),
        ("    cluster_by: [kind]", "    <<: {cluster_by: a, cluster_by: b}", "duplicate key"),
        ("    cluster_by: [kind]", "    PARTITION_EXPIRATION_DAYS: 1", "duplicate key"),
        ("project: acme-prod\n", "", "no project"),
    ] {
        w.write("policies/main.yaml", CLEAN.replace(from, to));
        w.run("validate").exits(1).says(cause).says("main.yaml:");
    }
    w.policy("table: d.t, partition_expiration_days: 1,095");
    w.run("validate").exits(1).says("comma");
    w.write("policies/main.yaml", [CLEAN.as_bytes(), b"# f\xfcr\n"].concat());
    w.run("validate").exits(1).says("line 10 is not UTF-8");
}
