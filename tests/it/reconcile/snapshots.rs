//! `snapshot`, and a snapshot file in place of BigQuery.

use serde_json::{Value, json};

use crate::{fake::Refusal, support::World};

fn estate() -> World {
    let w = World::new();
    w.dataset("d").set(json!({"access": [{"userByEmail": "someone@example.com"}]}));
    w.table("d.t").fill([1, 100, 200], 2, 50).set(json!({"futureField": {"kept": true}}));
    w.table("d.v").view().set(json!({"view": {"query": "SELECT 'private'"}}));
    w.policy("table: 'd.*', partition_expiration_days: 30, cluster_by: id");
    w.run("snapshot d.* --out estate.jsonl").exits(0).says("2 tables");
    w
}

#[test]
fn an_offline_plan_is_the_live_plan() {
    let w = estate();
    let live = w.plan("").json();
    w.fake.take_calls();
    assert_eq!(w.plan("--snapshot estate.jsonl").json()["tables"], live["tables"]);
    assert!(w.fake.calls().is_empty());
}

#[test]
fn view_sql_and_access_lists_are_left_out() {
    let text = estate().read("estate.jsonl");
    assert!(!text.contains("private") && !text.contains("someone") && text.contains("futureField"), "{text}");
}

#[test]
fn apply_rehearses_on_the_file() {
    let w = estate();
    let before = w.read("estate.jsonl");
    w.apply("--snapshot estate.jsonl").exits(2);
    assert_eq!(w.read("estate.jsonl"), before);
    w.apply("--snapshot estate.jsonl --allow deletes-data").exits(0);
    w.run("drift --snapshot estate.jsonl").exits(0);
    let after = w.read("estate.jsonl");
    assert!(after.contains("futureField") && after.contains(r#""numRows":"2""#), "{after}");
    assert_eq!(after.lines().count(), before.lines().count());
    w.untouched();
}

#[test]
fn without_partition_sizes_a_deletion_is_held() {
    let w = estate();
    w.run("snapshot d.* --out estate.jsonl --no-partitions").exits(0);
    w.apply("--snapshot estate.jsonl").exits(2).says("not measured");
}

#[test]
fn every_way_of_saving_resources_reads_alike() {
    let w = estate();
    let (clean, expected) = (w.read("estate.jsonl"), w.plan("--snapshot estate.jsonl").stdout);
    let records: Vec<Value> = clean.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let pretty: String = records.iter().map(|record| format!("{record:#}\n")).collect();
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for bytes in [
        pretty.clone().into_bytes(),
        format!("\u{feff}{}\r\n\r\n", pretty.replace('\n', "\r\n")).into_bytes(),
        utf16(&pretty),
        format!("{:#}", Value::from(records)).into_bytes(),
        clean.replace(r#""numRows":"6""#, r#""numRows":6"#).into_bytes(),
        clean.repeat(2).into_bytes(),
    ] {
        w.write("estate.jsonl", bytes);
        assert_eq!(w.plan("--snapshot estate.jsonl").stdout, expected);
        w.apply("--snapshot estate.jsonl --allow deletes-data").exits(0);
        w.run("drift --snapshot estate.jsonl").exits(0);
    }
}

#[test]
fn numbers_read_alike_however_they_are_spelt() {
    let (w, clean) = (World::new(), include_str!("../../../examples/estate.jsonl"));
    w.write("policies/impact.yaml", include_str!("../../../examples/impact.yaml"));
    let read = |text: &str| {
        w.write("estate.jsonl", text);
        ["plan", "advise acme-prod.*.*", "forecast acme-prod.*.*"]
            .map(|command| w.run(&format!("{command} --snapshot estate.jsonl")).stdout)
    };
    let expected = read(clean);
    assert!(expected[0].contains("breaks-queries") && expected.iter().all(|text| !text.is_empty()), "{expected:?}");
    for (number, spelt) in [(r"([:,])(\d+(?:\.\d+)?)\b", r#"$1"$2""#), (r"([:,]\d+)([,}\]])", "$1.0$2")] {
        let (header, rest) = clean.split_once('\n').unwrap();
        let respelt = regex::Regex::new(number).unwrap().replace_all(rest, spelt);
        assert_ne!(respelt, rest);
        assert_eq!(read(&format!("{header}\n{respelt}")), expected, "{spelt}");
    }
}

#[test]
fn a_torn_or_ambiguous_file_is_refused_with_its_line() {
    let w = estate();
    let clean = w.read("estate.jsonl");
    let lines: Vec<_> = clean.lines().collect();
    for (text, cause) in [
        (format!("{}\n{}", lines[..2].join("\n"), &lines[2][..40]), "estate.jsonl:3: not valid JSON"),
        (lines[..4].join("\n"), "estate.jsonl:4: the snapshot is cut short"),
        (String::new(), "empty"),
        (format!("{clean}{}", lines[2].replace("DAY", "MONTH")), "estate.jsonl:7: line 3 describes the same"),
        (
            format!(r#"{clean}{{"kind": "bqpolicy#history", "table": "acme-prod.d.t", "days": "many"}}"#),
            "estate.jsonl:7: invalid value",
        ),
        (clean.replace("DAY", "WEEK"), "estate.jsonl:3: unknown variant `WEEK`"),
        (clean.replace("\"1.0\"", "\"2.0\""), "estate.jsonl:1: this bqpolicy reads snapshot format 1.0"),
        (format!("{clean}{{\"kind\": \"bigquery#job\"}}"), "estate.jsonl:7: a snapshot holds tables and datasets"),
    ] {
        w.write("estate.jsonl", &text);
        w.apply("--snapshot estate.jsonl --allow deletes-data").exits(1).says(cause);
        assert_eq!(w.read("estate.jsonl"), text);
    }
    w.run("plan --snapshot nowhere.jsonl").exits(1).says("nowhere.jsonl");
}

#[test]
fn an_estate_that_cannot_be_read_whole_leaves_the_old_file() {
    let w = estate();
    let before = w.read("estate.jsonl");
    w.fake.fail("tables.get d.v", 1, Refusal::denied());
    w.run("snapshot d.* --out estate.jsonl").exits(1).says("acme-prod.d.v");
    w.run("snapshot typo.* --out estate.jsonl").exits(1).says("matches no table");
    assert_eq!(w.read("estate.jsonl"), before);
}
