//! `apply` at the moment of writing: order, rivals, read-back, signals and the record.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    fake::Refusal,
    support::{Run, World, eventually},
};

#[test]
fn a_write_that_deletes_goes_last_and_not_at_all_after_a_failure() {
    let w = World::new();
    w.table("d.a").ages([1, 200]);
    w.table("d.z").expires(5);
    w.policies([
        "table: d.a, partition_expiration_days: 30, cluster_by: id",
        "table: d.z, partition_expiration_days: 30",
    ]);
    w.fake.fail("tables.patch", 1, Refusal::denied());
    w.apply("--allow deletes-data").exits(1);
    assert_eq!((w.live("d.a").rows(), w.live("d.z").days()), (2, Some(30.0)));

    w.table("d.z").expires(5);
    w.fake.take_calls();
    w.apply("--allow deletes-data").exits(0);
    let writes: Vec<_> =
        w.fake.writes().iter().map(|call| (call.method.to_string(), format!("{call:?}").contains("d.z"))).collect();
    assert_eq!(writes, [("jobs.insert".into(), true), ("tables.patch".into(), false), ("jobs.insert".into(), false)]);
}

#[test]
fn a_rival_edit_is_judged_afresh() {
    for (via, moment) in [("api", "tables.patch"), ("ddl", "tables.get")] {
        let w = World::new();
        w.table("d.t").expires(300).ages([1, 200]);
        w.policy("table: 'd.*', partition_expiration_days: 400");
        w.fake.rival(moment, |catalog| {
            catalog.table("d.t").edit(&json!({"timePartitioning": {"expirationMs": null}}));
            let old = crate::fake::Partition {
                id: Some("20000101".into()),
                rows: 1,
                bytes: 1,
                modified: jiff::Timestamp::now(),
            };
            catalog.table("d.t").append([old]);
        });
        w.apply(&format!("--via {via}")).exits(2).says("deletes-data");
        assert_eq!((w.live("d.t").days(), w.live("d.t").rows()), (None, 3));
    }
}

#[test]
fn a_backfill_after_the_measure_is_measured_again() {
    let w = World::new();
    w.table("d.t").ages([1]);
    w.policy("table: 'd.*', partition_expiration_days: 30");
    w.fake.rival("tables.get", |catalog| {
        let old =
            crate::fake::Partition { id: Some("20000101".into()), rows: 5, bytes: 5, modified: jiff::Timestamp::now() };
        catalog.table("d.t").append([old]);
    });
    w.apply("").exits(2).says("5 rows");
    w.untouched();
}

#[test]
fn a_table_that_loses_its_label_meanwhile_is_left_alone() {
    let w = World::new();
    w.table("d.t").label("tier", "raw");
    w.policy("table: 'd.*', labels: {tier: raw}, partition_expiration_days: 30");
    w.fake.rival("tables.get", |catalog| catalog.table("d.t").edit(&json!({"labels": {"tier": "gold"}})));
    w.apply("").exits(0);
    w.untouched();
}

#[test]
fn a_spurious_412_is_tried_again() {
    let w = World::new();
    w.table("d.t");
    w.policy("table: d.t, cluster_by: id");
    w.fake.fail("tables.patch", 2, Refusal::stale_etag());
    w.apply("").exits(0);
    assert_eq!(w.live("d.t").clustering(), ["id"]);
}

#[test]
fn a_write_that_does_not_stick_is_an_error() {
    let w = World::new();
    w.table("d.t").ignoring_writes();
    w.table("d.fine");
    w.policy("table: 'd.*', partition_expiration_days: 30");
    let run = w.apply("--format json").exits(1);
    assert_eq!([&run.row("d.t")["result"], &run.row("d.fine")["result"]], ["failed", "applied"]);
}

#[test]
fn each_write_is_recorded_with_its_previous_value_and_job() {
    let w = World::new();
    w.table("d.t").expires(30);
    w.policy("table: d.t, partition_expiration_days: 60");
    let run = w.apply("--format json --log-format json").exits(0);
    let write = &run.row("d.t")["writes"][0];
    assert_eq!(write["changes"], json!([{"property": "partition_expiration_days", "from": 30, "to": 60}]));
    let log: Value = serde_json::from_str(&run.stderr).unwrap();
    assert_eq!([&log["table"], &log["from"], &log["to"]], ["acme-prod.d.t", "30", "60"]);
    assert!(write["job_id"].is_string() && log["job_id"] == write["job_id"], "{run}");
}

#[test]
fn a_signal_sees_the_writes_in_flight_through_and_starts_no_more() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let w = World::new();
        w.table("d.first").expires(5);
        w.table("d.later");
        w.policy("table: 'd.*', partition_expiration_days: 30");
        w.fake.settings(|settings| settings.job_latency = Duration::from_secs(2));
        let process = w.spawn("apply --auto-approve --format json");
        eventually(|| w.fake.count("jobs.insert ALTER") == 1);
        let run = process.stop(signal).exits(1);
        assert_eq!([&run.row("d.first")["result"], &run.row("d.later")["result"]], ["applied", "not-started"]);
        assert_eq!([w.live("d.first").days(), w.live("d.later").days()], [Some(30.0), None]);
    }
}

#[test]
fn without_a_terminal_apply_needs_a_flag() {
    let w = World::new();
    w.table("d.t");
    w.policy("table: d.t, cluster_by: id");
    w.run("apply").exits(1).says("--auto-approve");
    assert!(w.fake.calls().is_empty());
}

/// Runs `apply` on a pseudo-terminal at which `answer` is typed.
fn answering(w: &World, answer: &str) -> Run {
    use std::{fs::File, io::Write, os::fd::FromRawFd, ptr::null_mut};
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: `openpty` fills both descriptors, which nothing else owns.
    let [mut keyboard, terminal] = unsafe {
        assert_eq!(libc::openpty(&raw mut keyboard, &raw mut terminal, null_mut(), null_mut(), null_mut()), 0);
        [keyboard, terminal].map(|descriptor| File::from_raw_fd(descriptor))
    };
    writeln!(keyboard, "{answer}").unwrap();
    let output = w.command("apply").stdin(terminal.try_clone().unwrap()).stderr(terminal).output().unwrap();
    Run { code: output.status.code(), stdout: String::from_utf8(output.stdout).unwrap(), stderr: String::new() }
}

#[test]
fn on_a_terminal_only_yes_applies_and_it_allows_no_hazard() {
    let w = World::new();
    w.table("d.young").ages([1]);
    w.table("d.old").ages([200]);
    w.policy("table: 'd.*', partition_expiration_days: 30");
    answering(&w, "y").exits(1);
    w.untouched();
    answering(&w, "yes").exits(2).says("applied acme-prod.d.young");
    assert_eq!([w.live("d.young").days(), w.live("d.old").days()], [Some(30.0), None]);
}
