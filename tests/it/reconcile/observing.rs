//! How few calls an estate takes, and that what cannot be read is never clean.

use crate::{fake::Refusal, support::World};

fn many(w: &World, dataset: &str, count: usize) {
    (0..count).for_each(|n| drop(w.table(&format!("{dataset}.t{n:04}")).expires(30).filtered()));
}

fn reads(w: &World) -> [usize; 2] {
    let counts = [w.fake.count("tables.list"), w.fake.count("tables.get")];
    w.fake.take_calls();
    counts
}

#[test]
fn gets_and_listings_are_chosen_by_what_is_cheaper() {
    let w = World::new();
    many(&w, "d", 300);
    w.fake.settings(|settings| settings.list_page = 10);
    let named = |range: std::ops::Range<usize>| {
        w.policies(range.map(|n| format!("table: d.t{n:04}, partition_expiration_days: 30")));
        w.converged();
        reads(&w)
    };
    assert_eq!(named(298..300), [0, 2]);
    assert_eq!(named(290..300), [1, 10]);
    assert_eq!(named(0..300), [30, 0]);
    w.policy("table: '*.*', partition_expiration_days: 30, require_partition_filter: true");
    w.converged();
    assert_eq!(reads(&w), [30, 0]);
}

#[test]
fn apply_gets_each_table_once_and_reads_back_by_listing() {
    let w = World::new();
    many(&w, "d", 20);
    w.policy("table: 'd.*', partition_expiration_days: 60");
    w.apply("").exits(0);
    assert_eq!(reads(&w), [2, 20]);
}

#[test]
fn drift_runs_no_job() {
    let w = World::new();
    w.table("d.t").ages([500]);
    w.policy("table: d.t, partition_expiration_days: 30, require_partition_filter: true");
    w.run("drift").exits(2).says("deletes-data").never_says("--allow");
    assert_eq!(w.fake.count("jobs"), 0);
}

#[test]
fn a_listing_that_omits_the_filter_flag_causes_no_false_drift() {
    let w = World::new();
    many(&w, "d", 120);
    w.fake.settings(|settings| settings.lists_filter_flag = false);
    w.run("import acme-prod.d.* --out policies").exits(0);
    assert!(!w.read("policies/acme-prod/d.yaml").contains("false"));
    w.converged();
}

#[test]
fn a_hidden_dataset_is_unknown_when_named_and_absent_from_those_seen_when_not() {
    let w = World::new();
    w.table("open.t");
    w.table("secret.t");
    w.dataset("secret").denied();
    w.policy("table: '*.*', cluster_by: none");
    assert_eq!(w.plan("").exits(0).json()["datasets_seen"], serde_json::json!(["acme-prod.open"]));
    w.policy("table: [open.t, 'secret.*'], cluster_by: id, optional: true");
    assert_eq!(w.apply("--format json").exits(1).row("secret.*")["action"], "unknown");
    assert_eq!(w.live("open.t").clustering(), ["id"]);
}

#[test]
fn a_failed_page_spoils_its_dataset() {
    let w = World::new();
    many(&w, "d", 30);
    w.fake.settings(|settings| settings.list_page = 10);
    w.policy("table: 'd.*', partition_expiration_days: 60");
    let mut pages = 0;
    w.fake.before(move |call, _| {
        pages += usize::from(call.method == "tables.list");
        (pages == 2 && call.method == "tables.list").then(|| Refusal::denied().into())
    });
    w.apply("").exits(1).never_says("missing");
    w.untouched();
}

#[test]
fn an_unreachable_region_is_never_clean() {
    let w = World::new();
    w.table("d.t");
    w.dataset("far").location("europe-west1");
    w.fake.catalog(|catalog| catalog.unreachable.push("europe-west1".into()));
    w.policy("table: '*.*', cluster_by: none");
    w.run("drift --retry-for 0s").exits(1).says("europe-west1");
}

#[test]
fn projects_and_locations_mix_in_one_run() {
    let w = World::new();
    w.dataset("example.com:legacy.eu").location("europe-west1");
    let names = ["d.t", "example.com:legacy.eu.日本 語-x"];
    names.iter().for_each(|name| drop(w.table(name).ages([1, 99])));
    w.policy(&format!("table: {names:?}, partition_expiration_days: 30"));
    w.apply("--allow deletes-data").exits(0);
    assert_eq!(names.map(|name| w.live(name).rows()), [1, 1]);
}
