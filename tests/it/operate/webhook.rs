//! What the webhook is told, and when.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::json;

use super::operator::{Operator, SECRET, messages, webhook};
use crate::{
    fake::Reply,
    support::{Run, World, eventually},
};

fn drifted() -> World {
    let w = World::new();
    w.table("d.t").expires(100);
    w.policy("table: d.t, partition_expiration_days: 200");
    w
}

fn headlines(w: &World) -> Vec<String> {
    messages(w).iter().map(|message| message["text"].as_str().unwrap().lines().next().unwrap().to_owned()).collect()
}

#[test]
fn drift_posts_only_when_there_is_something_to_say() {
    let w = drifted();
    let flag = webhook(&w);
    w.run(&format!("drift {flag}")).exits(2);
    w.run(&format!("drift {flag} --webhook-format json")).exits(2);
    w.live("d.t").expires(200);
    w.run(&format!("drift {flag}")).exits(0);

    let [slack, data] = messages(&w).try_into().unwrap();
    let text = "bqpolicy drift: 1 new; 1 outstanding\n• update `acme-prod.d.t`: partition_expiration_days 100 → 200";
    assert_eq!(slack, json!({"text": text}));
    let changes = json!([{"property": "partition_expiration_days", "from": 100, "to": 200}]);
    assert_eq!(data["appeared"], json!([{"table": "acme-prod.d.t", "state": "update", "changes": changes}]));
}

#[test]
fn a_failure_is_an_error_that_never_shows_the_url() {
    let w = drifted();
    let url = format!("{}{SECRET}", w.fake.url());
    let run = |url: &str, args: &str| Run::of(w.command(args).env("BQPOLICY_WEBHOOK", url)).never_says("s3cr3t");
    run(&url, "drift -vv").exits(1).says("the webhook answered 404").says("acme-prod.d.t");
    w.fake.fail("other", 3, Reply::reset());
    run(&url, "drift -vv").exits(1).says("cannot reach the webhook");
    run("hooks.example.com/s3cr3t", "drift").exits(1).says("is not an https://");
    run(&url, "watch --help").exits(0).says("BQPOLICY_WEBHOOK");
    run("", "drift").exits(2);
}

#[test]
fn watch_posts_when_drift_appears_and_when_it_clears() {
    let w = drifted();
    let operator = Operator::start(&w, &webhook(&w));
    operator.wait(3);
    w.write("policies/broken.yaml", "policies: [");
    operator.wait(3);
    std::fs::remove_file(w.path("policies/broken.yaml")).unwrap();
    operator.wait(1);
    w.live("d.t").expires(200);
    operator.wait(3);
    operator.stop().never_says("s3cr3t");
    let told = ["1 new; 1 outstanding", "1 new; 2 outstanding", "1 cleared; 1 outstanding", "1 cleared; 0 outstanding"];
    assert_eq!(headlines(&w), told.map(|news| format!("bqpolicy drift: {news}")));
}

#[test]
fn what_the_webhook_missed_is_posted_once_it_is_back() {
    let w = drifted();
    let down = Arc::new(AtomicBool::new(true));
    let is_down = Arc::clone(&down);
    w.fake.before(move |call, _| (call.path == SECRET && is_down.load(Relaxed)).then(|| Reply::html(403)));
    let operator = Operator::start(&w, &format!("--apply {}", webhook(&w)));
    eventually(|| operator.metric("webhook_failures_total") >= 2.0);
    down.store(false, Relaxed);
    operator.wait(3);
    assert_eq!(headlines(&w), ["bqpolicy drift: 1 healed; 0 outstanding"]);
}
