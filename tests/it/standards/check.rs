//! Which tables a check judges, what waivers do, and what is never clean.

use jiff::{Span, Timestamp};
use serde_json::json;

use super::*;

fn waiver(table: &str, days_left: i64) -> String {
    let until = bqpolicy::text::date(Timestamp::now()) + Span::new().days(days_left);
    format!("{{standard: pii, table: '{table}', owner: legal, reason: hold, until: {until}}}")
}

#[test]
fn a_standard_reaches_tables_that_no_policy_names_and_passes_over_the_rest() {
    let w = World::new();
    for name in ["d.forever", "d.excepted", "linked.t", "d.__bqpolicy_new_t"] {
        w.table(name).label("class", "pii");
    }
    w.table("d.ok").expires(400).label("class", "pii");
    w.table("d.flat").unpartitioned().label("class", "pii");
    w.table("d.view").view().label("class", "pii");
    w.table("d.public");
    w.dataset("linked").linked();
    standard(&w, "except: d.excepted, labels: {class: pii}, rule: max-retention, with: {days: 400}");
    assert_eq!(broken(&check(&w, "").exits(2)), ["d.flat s", "d.forever s"]);
    assert_eq!(broken(&check(&w, "d.fl*").exits(2)), ["d.flat s"]);
    check(&w, "d.ok").exits(0);
    assert_eq!((w.fake.count("jobs"), w.fake.writes().len()), (0, 0));
    standard(&w, "rule: expiration-required, severity: warning");
    w.run("check").exits(0).says("warning s").says("acme-prod.d.public: has no partition expiration");
}

#[test]
fn a_waiver_holds_until_its_date_and_idle_ones_are_reported() {
    let w = World::new();
    for name in ["d.held", "d.lapsed"] {
        w.table(name).label("class", "pii");
    }
    w.document(&format!(
        "standards: [{PII}]\nwaivers: [{}, {}, {}]",
        waiver("d.held", 2),
        waiver("d.lapsed", -1),
        waiver("d.gone", 9)
    ));
    let statuses =
        |run: &Run| run.json()["waivers"].as_array().unwrap().iter().map(|it| it["status"].clone()).collect::<Vec<_>>();
    let run = check(&w, "").exits(2);
    assert_eq!(broken(&run), ["d.lapsed pii"]);
    assert_eq!(statuses(&run), ["used", "expired", "unused"]);
    assert_eq!(statuses(&check(&w, "d.held").exits(0)), ["used", "expired", "not-checked"]);
    w.run("check").says("waived by legal until").says("waives nothing").says("is unused");
}

#[test]
fn a_waiver_counts_only_in_its_standards_folder() {
    for (file, code) in
        [("platform/waivers.yaml", 0), ("team/waivers.yaml", 2), ("platform/team/w.yaml", 2), ("w.yaml", 2)]
    {
        let w = World::new();
        w.table("d.t").label("class", "pii");
        w.write("policies/platform/pii.yaml", format!("project: acme-prod\nstandards: [{PII}]"));
        w.write(&format!("policies/{file}"), format!("waivers: [{}]", waiver("*.*", 30)));
        assert_eq!(w.run("check").exits(code).stderr.contains("outside its standard's folder"), code == 2, "{file}");
    }
}

#[test]
fn a_standard_without_a_project_holds_in_every_project_of_the_run() {
    let w = World::new();
    w.table("d.t").label("class", "pii");
    w.table("other-project.d.t").label("class", "pii");
    w.write("policies/pii.yaml", format!("standards: [{PII}]"));
    w.run("check").exits(1).says("--project");
    assert_eq!(broken(&check(&w, "--project acme-prod")), ["d.t pii"]);
    assert_eq!(broken(&check(&w, "other-project.*.*")), ["other-project.d.t pii"]);
    w.write_snapshot("estate.jsonl");
    assert_eq!(broken(&check(&w, "--snapshot estate.jsonl")), ["d.t pii", "other-project.d.t pii"]);
}

#[test]
fn an_unreadable_dataset_is_never_clean_and_stops_nothing_else() {
    let w = World::new();
    w.table("d.t").label("class", "pii");
    w.table("secret.t");
    w.dataset("secret").denied();
    w.document(&format!(
        "standards: [{}]\nwaivers: [{}]",
        PII.replace("'*.*'", "['d.*', 'secret.*']"),
        waiver("secret.t", 9)
    ));
    let run = check(&w, "").exits(1);
    assert_eq!(broken(&run), ["d.t pii"]);
    assert_eq!(run.json()["unknown"][0]["tables"], json!(["acme-prod.secret.*"]));
    assert_eq!(run.json()["waivers"][0]["status"], "not-checked");
    w.run("report --out r.html").exits(1);
    assert!(w.read("r.html").contains("acme-prod.secret.* could not be read"));
}

#[test]
fn a_misspelt_name_is_not_a_pass() {
    let w = World::new();
    w.table("marts.t");
    w.document("standards: [{name: s, table: ['marts.*', 'mrats.*'], assert: 'true'}]");
    w.run("check").exits(0).says("acme-prod.mrats.* of s matches no live table");
    w.run("check marts.u").exits(1).says("marts.u matches no live table");
}

#[test]
fn an_expression_that_fails_on_a_table_is_never_a_pass() {
    let w = World::new();
    w.table("d.tiered").label("tier", "raw");
    w.table("d.bare");
    for keys in [
        r#"assert: 'table.labels.tier != "gold"'"#,
        r#"assert: 'true', when: 'table.labels.tier == "raw"', severity: warning"#,
    ] {
        standard(&w, keys);
        let run = check(&w, "").exits(1).says("there is no key `tier`");
        assert_eq!(
            (broken(&run), &run.json()["findings"][0]["undecided"]),
            (vec!["d.bare s".to_owned()], &json!(true))
        );
    }
    standard(&w, "assert: 'table.lables.size() > 0'");
    w.run("validate").exits(1).says("did you mean `labels`?").says("main.yaml:3");
}

#[test]
fn a_rule_that_lacks_its_data_says_so() {
    let w = World::new();
    let table = json!({"kind": "bigquery#table", "tableReference": {"projectId": "acme-prod", "datasetId": "d", "tableId": "t"}});
    w.write("estate.jsonl", table.to_string());
    standard(&w, "rule: large-table-unpartitioned, severity: warning");
    w.run("check --snapshot estate.jsonl").exits(1).says("s could not judge 1 table: its size is not available");
}

#[test]
fn the_recommended_set_is_quiet_about_sound_tables_and_finds_each_unsound_one() {
    let w = World::new();
    w.document("");
    w.write("policies/standards/recommended.yaml", RECOMMENDED);
    w.table("d.small").ages(0..30);
    w.table("d.lookup").unpartitioned().ages([0]);
    w.table("d.sound").expires(400).filtered().cluster(&["user_id"]).fill(0..400, 1, 50 * GIB);
    assert_eq!(broken(&check(&w, "").exits(0)), [""; 0]);

    w.table("d.archive").cluster(&["kind"]).filtered().fill(0..9950, 1, 1 << 20);
    w.table("d.heap").unpartitioned().fill([0], 1, 200 * GIB);
    w.table("d.open").cluster(&["kind"]).fill(0..11, 1, 1024 * GIB);
    w.table("d.flagged").column("flag", "BOOLEAN").cluster(&["flag", "id"]);
    w.table("d.ranged").by_range("id", 0, 100, 10).partition("0", 9, 9).partition("__UNPARTITIONED__", 1, 1);
    (10..22).for_each(|day| drop(w.table(&format!("d.events_202401{day}")).unpartitioned().fill([0], 1, 200 * GIB)));
    let expected = [
        "d.archive partition-headroom",
        "d.archive partition-limit",
        "d.archive small-partitions",
        "d.events_* date-sharded",
        "d.flagged weak-cluster-column",
        "d.heap large-table-unclustered",
        "d.heap large-table-unpartitioned",
        "d.open expiration-required",
        "d.open filter-required",
        "d.ranged rows-outside-range",
    ];
    assert_eq!(broken(&check(&w, "").exits(2)), expected);
}

#[test]
fn a_backup_is_shown_with_its_age_even_when_its_table_is_got_by_name() {
    let w = World::new();
    let at = Timestamp::now() - jiff::SignedDuration::from_hours(24 * 20 + 1);
    w.table("d.t").label("bqpolicy-migration", "abc");
    w.table("d.__bqpolicy_backup_t")
        .label("bqpolicy-seal", &format!("{0}_{0}_0", at.as_millisecond()))
        .label("bqpolicy-rows", "0_0");
    w.policy("table: d.t, cluster_by: none");
    w.run("check").exits(0).says("is a backup, 20 days old");
    w.document("standards: [{name: tidy, table: d.t, rule: stale-backup, with: {days: 14}}]");
    assert_eq!(broken(&check(&w, "d.t").exits(2)), ["d.__bqpolicy_backup_t tidy"]);
}
