//! The three promises, over seeded random estates and policy sets.

use proptest::{
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::support::World;

const NAMES: [&str; 8] = ["a.t", "a.u", "a.raw_1", "a.raw 2", "b.t", "b.日本", "b.2024", "b_c.true"];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..Config::default() }
}

fn columns() -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(vec!["id", "kind", "user_id"], 0..=3).prop_shuffle()
}

/// A patch that turns the harness's ordinary table into any legal one.
fn table() -> impl Strategy<Value = Value> {
    let millis = prop::option::of(prop_oneof![
        (1..500_i64).prop_map(|days| days * 86_400_000),
        1..i64::MAX,
        1..9_000_000_000_i64
    ]);
    (0..6, millis, any::<bool>(), columns(), select(vec!["raw", "gold"])).prop_map(|(kind, millis, filtered, columns, tier)| {
        let timed = |field: Option<&str>, unit| json!({"type": unit, "field": field, "expirationMs": millis.map(|ms| ms.to_string())});
        let mut patch = match kind {
            0 => json!({"timePartitioning": null}),
            1 => json!({"timePartitioning": null, "rangePartitioning": {"field": "id", "range": {"start": "-5", "end": "99", "interval": "7"}}}),
            2 => json!({"timePartitioning": timed(None, "HOUR")}),
            3 => json!({"timePartitioning": timed(Some("ts"), "MONTH")}),
            _ => json!({"timePartitioning": timed(Some("day"), "DAY")}),
        };
        patch["requirePartitionFilter"] = json!((kind > 0 && filtered).then_some(true));
        patch["clustering"] = json!((!columns.is_empty()).then(|| json!({"fields": columns})));
        patch["labels"] = json!({"tier": tier});
        patch
    })
}

fn estate() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(table(), NAMES.len())
}

fn entry() -> impl Strategy<Value = String> {
    let table = select(vec!["*.*", "a.*", "*.t", "?.raw*", "b*.*", "a.t", "b.t", "a.raw 2"]);
    let settings = [
        select(vec!["never", "7", "30.5", "400"]).prop_map(|days| format!("partition_expiration_days: {days}")).boxed(),
        any::<bool>().prop_map(|required| format!("require_partition_filter: {required}")).boxed(),
        columns().prop_map(|columns| format!("cluster_by: {columns:?}")).boxed(),
    ];
    let settings = settings.prop_flat_map(|settings| subsequence(settings.to_vec(), 1..=3));
    let terms = subsequence(vec!["labels: {tier: raw}", "except: '*.u'", "may_delete_older_than_days: 30"], 0..=2);
    (table, settings, terms, 0..4).prop_map(|(table, settings, terms, priority)| {
        let keys: Vec<_> = settings.iter().map(String::as_str).chain(terms).collect();
        format!("table: '{table}', optional: true, priority: {priority}, {}", keys.join(", "))
    })
}

fn world(tables: Vec<Value>) -> World {
    let w = World::new();
    for (name, patch) in NAMES.iter().zip(tables) {
        let table = w.table(name).set(patch);
        if table.resource().get("timePartitioning").is_some() {
            table.ages([0, 3, 20, 100]);
        }
    }
    w
}

fn rows(w: &World) -> Vec<Value> {
    w.plan("").json()["tables"].as_array().unwrap().clone()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn import_then_plan_is_empty(tables in estate()) {
        let w = world(tables);
        w.run("import acme-prod.*.* --out policies").exits(0);
        prop_assert_eq!(&w.plan("--detailed-exitcode").exits(0).json()["summary"]["in_sync"], NAMES.len());
    }

    #[test]
    fn apply_deletes_nothing_unasked_and_then_leaves_nothing_to_apply(
        tables in estate(),
        entries in prop::collection::vec(entry(), 1..5),
        via in select(vec!["ddl", "api"]),
        saved in any::<bool>(),
    ) {
        let w = world(tables);
        w.policies(entries.iter().map(|entry| entry.replace(", may_delete_older_than_days: 30", "")));
        let before = NAMES.map(|name| w.live(name).rows());
        w.apply(&format!("--via {via}"));
        prop_assert_eq!(NAMES.map(|name| w.live(name).rows()), before);

        w.run("plan --out plan.json");
        w.apply(&format!("--via {via} --allow deletes-data {}", if saved { "--plan plan.json" } else { "" }));
        for row in rows(&w) {
            let pending = |change: &Value| change["status"] == "ready" || change["status"] == "held";
            prop_assert!(row["action"] != "update" && !row["changes"].as_array().unwrap().iter().any(pending), "{}", row);
        }
    }

    #[test]
    fn the_order_of_files_and_entries_never_changes_a_plan(
        tables in estate(),
        (entries, shuffled) in prop::collection::vec(entry(), 2..7).prop_flat_map(|entries| (Just(entries.clone()), Just(entries).prop_shuffle())),
    ) {
        let w = world(tables);
        let decisions = |w: &World| -> Vec<Value> {
            let decision = |row: &Value| {
                let changes: Vec<_> = row["changes"].as_array().unwrap().iter().map(|c| json!([c["to"], c["status"]])).collect();
                json!([row["table"], row["action"], changes, row["hazards"]])
            };
            rows(w).iter().map(decision).collect()
        };
        w.policies(&entries);
        let first = decisions(&w);
        w.write("policies/main.yaml", "");
        for (at, entry) in shuffled.iter().enumerate() {
            w.write(&format!("policies/{at}/x.yml"), format!("project: acme-prod\npolicies: [{{{entry}}}]"));
        }
        prop_assert_eq!(decisions(&w), first);
    }
}
