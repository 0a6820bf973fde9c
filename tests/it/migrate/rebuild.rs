//! The five steps of a rebuild, and what it refuses.

use std::time::Duration;

use bqpolicy::{
    migrate::{Stop, Strategy},
    model::{Clustering, Expiration, Granularity, Layout, Partitioning, TableRef},
};
use serde_json::json;

use super::memory::*;

fn expiring(days: u32) -> Layout {
    Layout { expiration: Expiration::from_days(days), ..daily() }
}

fn position(calls: &[String], text: &str) -> usize {
    calls.iter().position(|call| call.contains(text)).unwrap_or_else(|| panic!("no {text} in {calls:#?}"))
}

#[tokio::test(start_paused = true)]
async fn the_definition_grants_and_omitted_properties_carry_over() {
    let old = Layout { require_filter: true, clustering: Clustering::from_iter(["kind"]), ..expiring(500) };
    let cloud = Cloud::new(&old, (0..90).map(Row::aged));
    let kept = json!({"description": "orders", "encryptionConfiguration": {"kmsKeyName": "k"}, "futureField": [1]});
    cloud.edit("t", &kept);
    cloud.edit("t", &json!({"labels": {"team": "web"}}));
    let bindings = json!([{"role": "roles/bigquery.dataViewer", "members": ["group:bi@example.com"]}]);
    cloud.with(|store| store.table("t").grants["bindings"] = bindings.clone());
    let before = cloud.rows("t");

    cloud.run(&Ask::monthly()).await.unwrap();
    assert_eq!((cloud.rows("t"), cloud.rows(BACKUP)), (before.clone(), before));
    assert_eq!(cloud.layout(), Layout { partitioning: by("day", Granularity::Month), ..old });
    let live = cloud.with(|store| store.table("t").clone());
    assert!(kept.as_object().unwrap().iter().all(|(key, value)| live.resource[key] == *value));
    assert_eq!((&live.resource["labels"]["team"], &live.grants["bindings"]), (&json!("web"), &bindings));
}

#[tokio::test(start_paused = true)]
async fn no_dml_writes_the_live_table_and_the_expiration_comes_last() {
    let cloud = Cloud::new(&expiring(500), (0..90).map(Row::aged));
    cloud.before(SET_ASIDE, |store| store.insert("t", [Row::aged(3)]).unwrap());
    cloud.run(&Ask::monthly()).await.unwrap();
    let writes = cloud.take_writes();
    let merges: Vec<_> = writes.iter().filter(|call| call.starts_with("MERGE")).collect();
    assert!(merges.iter().all(|merge| merge.starts_with("MERGE INTO `acme-prod.d.__bqpolicy_new_t`")));
    assert!(merges.len() == 2 && !merges[1].contains("`acme-prod.d.t`"), "{merges:#?}");
    assert_eq!(position(&writes, "expirationMs"), writes.len() - 1);
    assert_eq!(position(&writes, SWAP_IN), writes.len() - 2);
}

#[tokio::test(start_paused = true)]
async fn a_run_takes_the_steps_of_its_plan_and_scans_the_table_four_times() {
    let cloud = Cloud::new(&expiring(500), (0..90).map(Row::aged));
    let plan = cloud.plan(&Ask::monthly()).await;
    assert_eq!(cloud.take_writes(), [""; 0]);
    cloud.run(&Ask::monthly()).await.unwrap();
    let is_planned = |sql: &String| sql.contains("FINGERPRINT") || sql.starts_with("MERGE") || sql.contains("RENAME");
    let planned: Vec<_> = plan.steps.into_iter().filter_map(|step| step.sql).filter(is_planned).collect();
    let sent: Vec<_> = cloud.lock().calls.iter().filter(|call| is_planned(call)).cloned().collect();
    assert_eq!(sent, planned);
    assert_eq!((cloud.with(|store| store.scanned), plan.bytes), (4 * 90, Some(4 * 90 * ROW_BYTES)));
}

#[tokio::test(start_paused = true)]
async fn more_partitions_than_one_job_may_write_go_in_batches() {
    let rows = (0..8100).map(|hours| Row { ts: Some(START - hours * HOUR), ..Row::aged(1) });
    let cloud = Cloud::new(&daily(), rows.chain([Row { ts: None, ..Row::aged(1) }]));
    let (before, ask) = (cloud.rows("t"), Ask::to(by("ts", Granularity::Hour)));
    let plan = cloud.plan(&ask).await;
    assert_eq!((plan.partitions, plan.batches), (Some(8101), Some(3)));
    cloud.kill_after(Verb::Run, &ask, "MERGE").await;
    cloud.run(&ask).await.unwrap();
    assert_eq!(cloud.rows("t"), before);
    assert_eq!(cloud.take_writes().iter().filter(|call| call.starts_with("MERGE")).count(), 3, "none is repeated");
}

#[tokio::test(start_paused = true)]
async fn ingestion_times_are_kept_or_taken_from_the_old_column() {
    let monthly = Partitioning::Ingestion { granularity: Granularity::Month };
    for partitioning in [Partitioning::Ingestion { granularity: Granularity::Day }, by("day", Granularity::Day)] {
        let cloud = Cloud::new(&Layout { partitioning, ..daily() }, [0, 20, 50].map(Row::aged));
        assert!(cloud.plan(&Ask::to(monthly.clone())).await.warnings[1].contains("_PARTITIONTIME"));
        cloud.run(&Ask::to(monthly.clone())).await.unwrap();
        let ids = cloud.with(|store| Vec::from_iter(store.table("t").partitions().iter().map(|p| p.id.to_string())));
        assert_eq!(ids, ["202604", "202605", "202606"]);
    }
}

#[tokio::test(start_paused = true)]
async fn last_moment_inserts_updates_and_deletes_are_repaired_though_no_metadata_shows_them() {
    let cloud = Cloud::new(&daily(), [1, 1, 40, 80].map(Row::aged));
    cloud.with(|store| store.shows_writes = false);
    cloud.before(SET_ASIDE, |store| {
        let edit = |rows: &mut Vec<Stored>| {
            (rows[0].0.kind, rows[1].0.kind, rows[3].0) = (7, 7, Row::aged(200));
        };
        store.write("t", edit).unwrap();
    });
    cloud.run(&Ask::monthly()).await.unwrap();
    let twin = Row { kind: 7, ..Row::aged(1) };
    assert_eq!(cloud.rows("t"), [twin, twin, Row::aged(40), Row::aged(200)]);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_cannot_be_verified_never_takes_the_name() {
    let cloud = Cloud::ordinary();
    cloud.hook(|call, store| {
        if call.contains("FINGERPRINT") && call.contains(COPY) {
            store.table(COPY).rows.iter_mut().for_each(|row| row.0.kind += 1);
        }
        Ok(())
    });
    assert_stops(cloud.run(&Ask::monthly()).await, "cannot be verified");
    assert!(!cloud.take_writes().iter().any(|call| call.contains("RENAME")));
}

#[tokio::test(start_paused = true)]
async fn a_last_moment_description_label_and_revocation_carry_over() {
    let cloud = Cloud::ordinary();
    cloud.edit("t", &json!({"labels": {"gone": "soon"}}));
    cloud.with(|store| store.table("t").grants["bindings"] = json!([{"role": "r", "members": ["user:a@example.com"]}]));
    cloud.before(SET_ASIDE, |store| {
        store.edit("t", &json!({"description": "late", "labels": {"gone": null}})).unwrap();
        store.table("t").grants = json!({"etag": "1"});
    });
    cloud.run(&Ask::monthly()).await.unwrap();
    let live = cloud.with(|store| store.table("t").clone());
    assert_eq!((&live.resource["description"], live.table().labels.get("gone")), (&json!("late"), None));
    assert_eq!(live.grants["bindings"], json!([]));
}

fn add_column(store: &mut Store) {
    let mut schema = store.table("t").resource["schema"].clone();
    schema["fields"].as_array_mut().unwrap().push(json!({"name": "added", "type": "STRING"}));
    store.edit("t", &json!({"schema": schema})).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_new_column_starts_the_copy_again_or_undoes_the_swap() {
    for (moment, succeeds) in [("MERGE", true), (SET_ASIDE, false)] {
        let cloud = Cloud::ordinary();
        cloud.before(moment, add_column);
        assert_eq!(cloud.run(&Ask::monthly()).await.is_ok(), succeeds);
        assert_eq!(cloud.layout() == daily(), !succeeds);
        cloud.run(&Ask::monthly()).await.unwrap();
        assert!(cloud.with(|store| store.table("t").table().column("added").is_some()));
        assert_eq!(cloud.rows("t").len(), 20);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_policy_or_a_mask_that_appears_midway_stops_it() {
    let changes: [(Event, _); 2] = [
        (|store| store.table("t").attachments.row_policies = 1, "row access"),
        (|store| store.table("t").is_masked = true, "masked"),
    ];
    for (change, saying) in changes {
        for moment in ["MERGE", SET_ASIDE] {
            let cloud = Cloud::ordinary();
            cloud.before(moment, change);
            assert_stops(cloud.run(&Ask::monthly()).await, saying);
            assert_eq!(cloud.layout(), daily());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_the_swap_puts_the_old_table_back() {
    let in_the_gap = ["FROM `acme-prod.d.__bqpolicy_backup_t`", "patch __bqpolicy_backup_t", SWAP_IN];
    for denied in in_the_gap.into_iter().chain(["expirationMs"]) {
        let cloud = Cloud::new(&expiring(500), (0..90).map(Row::aged));
        cloud.deny(denied);
        assert_stops(cloud.run(&Ask::monthly()).await, "Access Denied");
        assert_eq!((cloud.layout(), cloud.rows("t").len()), (expiring(500), 90), "{denied}");
        cloud.clear_hooks();
        cloud.run(&Ask::monthly()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_first_rename_is_final_and_scans_nothing_again() {
    let cloud = Cloud::ordinary();
    cloud.deny(SET_ASIDE);
    assert_stops(cloud.run(&Ask::monthly()).await, "Access Denied");
    assert_eq!(cloud.take_writes().iter().filter(|call| call.contains(SET_ASIDE)).count(), 1);
    assert_eq!((cloud.layout(), cloud.with(|store| store.scanned)), (daily(), 3 * 20));
}

#[tokio::test(start_paused = true)]
async fn a_loss_that_cannot_be_measured_after_the_swap_puts_the_old_table_back() {
    let cloud = Cloud::ordinary();
    cloud.deny("get partitions");
    assert_stops(cloud.run(&Ask::monthly().expiring(500)).await, "Access Denied");
    assert_eq!((cloud.layout(), cloud.rows("t").len()), (daily(), 20));
}

#[tokio::test(start_paused = true)]
async fn a_patch_that_always_meets_another_ends_the_swap() {
    let cloud = Cloud::ordinary();
    cloud.hook(|call, store| {
        if call.starts_with("patch __bqpolicy_backup") { store.edit(BACKUP, &json!({})).map(drop) } else { Ok(()) }
    });
    assert!(cloud.run(&Ask::monthly()).await.is_err());
    assert_eq!(cloud.layout(), daily());
    assert!(cloud.take_writes().len() < 20);
}

#[tokio::test(start_paused = true)]
async fn the_old_table_goes_back_even_if_nothing_can_be_read() {
    let cloud = Cloud::ordinary();
    cloud.hook(|call, store| {
        let is_blind = call.starts_with("get") && !store.tables.contains_key("t");
        if is_blind { store.find("anything").map(drop) } else { Ok(()) }
    });
    assert!(cloud.run(&Ask::monthly()).await.is_err());
    assert_eq!(cloud.layout(), daily());
}

#[tokio::test(start_paused = true)]
async fn max_downtime_passing_cancels_the_job_and_puts_the_old_table_back() {
    let cloud = Cloud::ordinary();
    let ask = Ask { max_downtime: Some(Duration::from_secs(60)), ..Ask::monthly() };
    let slow_down = async {
        while cloud.names().contains(&"t".to_owned()) {
            cloud.delay(1).await;
        }
        cloud.lock().job_millis = u64::from(u32::MAX);
        tokio::time::sleep(Duration::from_secs(30)).await;
        cloud.lock().job_millis = 1;
    };
    let (outcome, ()) = futures::join!(cloud.command(Verb::Run, &ask, Faults::default()), slow_down);
    let outcome = outcome.unwrap();
    assert!((60..62).contains(&outcome.downtime.as_secs()), "{:?}", outcome.downtime);
    assert_stops(outcome.result, "--max-downtime");
    assert_eq!(cloud.layout(), daily());
    position(&cloud.take_writes(), "cancel");
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_takes_the_name_stops_every_command() {
    let cloud = Cloud::ordinary();
    let before = cloud.rows("t");
    cloud.before(SWAP_IN, |store| drop(store.create(&resource("t", &daily())).unwrap()));
    assert_stops(cloud.run(&Ask::monthly()).await, "a writer took the name");
    cloud.take_writes();
    assert!(cloud.run(&Ask::monthly()).await.is_err());
    assert_stops(cloud.rollback().await, "a writer took the name");
    assert_stops(cloud.finish().await, "a writer took the name");
    assert_eq!((cloud.take_writes(), cloud.rows(BACKUP)), (vec![], before.clone()));

    cloud.with(|store| store.rename("t", "theirs")).unwrap();
    cloud.run(&Ask::monthly()).await.unwrap();
    assert_eq!(cloud.rows("t"), before);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_carried_is_refused_before_any_write() {
    fn set(store: &mut Store, patch: serde_json::Value) {
        store.edit("t", &patch).unwrap();
    }
    let obstacles: [(Event, &str); 13] = [
        (|store| set(store, json!({"streamingBuffer": {}})), "streaming buffer"),
        (|store| set(store, json!({"tableConstraints": {"primaryKey": {"columns": ["id"]}}})), "primary key"),
        (|store| set(store, json!({"biglakeConfiguration": {}})), "Iceberg"),
        (
            |store| set(store, json!({"labels": serde_json::Value::from_iter((0..60).map(|n| (format!("k{n}"), "")))})),
            "remove 1 label",
        ),
        (|store| store.table("t").attachments.row_policies = 1, "row access policies"),
        (|store| store.table("t").attachments.search_indexes = vec!["i".into()], "search index i"),
        (|store| store.table("t").attachments.vector_indexes = vec!["v".into()], "vector index v"),
        (|store| store.table("t").attachments.materialized_views = vec![TableRef::new("p", "d", "m")], "p.d.m"),
        (|store| store.table("t").attachments.change_history = true, "change history"),
        (|store| store.dataset.default_table_expiration = Expiration::from_days(7), "default table expiration"),
        (
            |store| store.table("t").resource["schema"]["fields"][4]["generatedColumn"] = json!({"mode": "x"}),
            "generated",
        ),
        (
            |store| {
                store.table("t").resource["schema"]["fields"][4]["policyTags"] = json!({"names": ["pii"]});
                store.table("t").is_masked = true;
            },
            "masked",
        ),
        (
            |store| store.insert("t", (0..10_001).map(|n| Row { ts: Some(START - n * HOUR), ..Row::aged(1) })).unwrap(),
            "10,000",
        ),
    ];
    for (obstacle, saying) in obstacles {
        let (cloud, ask) = (Cloud::ordinary(), Ask::to(by("ts", Granularity::Hour)));
        cloud.with(obstacle);
        assert_stops(cloud.run(&ask).await, saying);
        let plan = cloud.plan(&ask).await;
        assert!(plan.refusals.len() == 1 && plan.refusals[0].contains(saying), "{:?}", plan.refusals);
        assert_eq!((cloud.take_writes(), plan.script.as_str()), (vec![], ""), "{saying}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_estimate_over_the_budget_and_the_wrong_strategy_are_refused_up_front() {
    let cloud = Cloud::ordinary();
    assert_stops(cloud.run(&Ask { max_bytes: Some(150 << 20), ..Ask::monthly() }).await, "--max-bytes-billed");
    assert!(cloud.lock().jobs.is_empty());
    assert_stops(cloud.run(&Ask { strategy: Some(Strategy::Rewrite), ..Ask::monthly() }).await, "--strategy rebuild");
    assert_eq!(cloud.take_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_dataset_default_expiration_is_cleared_and_a_rename_is_tried_first() {
    for (ask, rename_inherits) in [(Ask::monthly(), false), (Ask::monthly(), true), (Ask::to(Partitioning::None), true)]
    {
        let cloud = Cloud::ordinary();
        let before = cloud.rows("t");
        cloud.with(|store| {
            (store.dataset.default_partition_expiration, store.rename_inherits) =
                (Expiration::from_days(9), rename_inherits);
        });
        let result = cloud.run(&ask).await;
        if rename_inherits {
            assert_stops(result, "brings the dataset's default partition expiration back");
            assert_eq!(cloud.names(), ["t"]);
        } else {
            assert_eq!((result.is_ok(), cloud.layout().expiration), (true, Expiration::Never));
        }
        assert_eq!(cloud.rows("t"), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_default_table_expiration_set_during_the_copy_prevents_the_rename() {
    let cloud = Cloud::ordinary();
    cloud.before("MERGE", |store| store.dataset.default_table_expiration = Expiration::from_days(7));
    assert_stops(cloud.run(&Ask::monthly()).await, "default table expiration");
    assert_eq!(cloud.rows("t").len(), 20);
}

#[tokio::test(start_paused = true)]
async fn the_same_days_on_another_column_are_a_loss_whenever_the_row_arrives() {
    fn add_old_row(store: &mut Store) {
        store.insert("t", [Row { ts: Some(START - 200 * DAY), ..Row::aged(1) }]).unwrap();
    }
    for moment in ["get t", "MERGE", SET_ASIDE, "get partitions"] {
        let (cloud, ask) = (Cloud::new(&expiring(90), [Row::aged(1)]), Ask::to(by("ts", Granularity::Day)));
        cloud.before(moment, add_old_row);
        let Err(Stop::Held(hazards)) = cloud.run(&ask).await else { panic!("not held at {moment}") };
        assert_eq!((hazards[0].loss.unwrap().rows, cloud.rows("t").len()), (1, 2));
        assert_stops(cloud.run(&Ask { allow: Some("deletes-data=d.other"), ..ask.clone() }).await, "Held");
        cloud.run(&Ask { allow: Some("deletes-data=d.t"), ..ask }).await.unwrap();
        assert_eq!((cloud.rows("t"), cloud.layout().expiration), (vec![Row::aged(1)], Expiration::from_days(90)));
    }
}

#[tokio::test(start_paused = true)]
async fn coarser_partitions_of_a_full_table_lose_nothing_and_finer_ones_do() {
    let cloud = Cloud::new(&expiring(90), (0..200).map(Row::aged));
    let before = cloud.rows("t");
    cloud.run(&Ask::monthly()).await.unwrap();
    assert_eq!(cloud.rows("t"), before);
    cloud.finish().await.unwrap();
    assert_stops(cloud.run(&Ask::to(by("day", Granularity::Day))).await, "Held");
}

#[tokio::test(start_paused = true)]
async fn a_longer_expiration_goes_out_first_even_when_the_rest_is_refused() {
    let cloud = Cloud::new(&expiring(30), (0..20).map(Row::aged));
    cloud.with(|store| store.table("t").attachments.change_history = true);
    assert_stops(cloud.run(&Ask::monthly().expiring(400)).await, "change history");
    assert_eq!(cloud.layout(), expiring(400));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_follows_the_backup_is_reported_and_the_name_is_filled() {
    let cloud = Cloud::ordinary();
    cloud.before("patch __bqpolicy_backup_t", |store| store.table(BACKUP).resource["streamingBuffer"] = json!({}));
    assert_stops(cloud.run(&Ask::monthly()).await, "rows have reached the backup");
    assert_eq!(cloud.rows("t").len(), 20);
    assert_stops(cloud.finish().await, "written to since");
}
