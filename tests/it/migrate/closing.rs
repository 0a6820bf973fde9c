//! `rollback` and `finish`.

use std::time::Duration;

use bqpolicy::{
    migrate::{Ending, is_labelled, is_unfinished},
    model::{Expiration, Granularity, Layout},
};
use serde_json::json;

use super::memory::*;

/// The three kinds of write, none of which shows in the etag or the modification time.
const WRITES: [fn(&mut Vec<Stored>); 3] =
    [|rows| rows.push((Row::aged(2), 0)), |rows| rows[0].0.kind = 9, |rows| rows.truncate(rows.len() - 1)];

async fn rebuilt() -> Cloud {
    let cloud = Cloud::ordinary();
    cloud.with(|store| store.shows_writes = false);
    cloud.edit("t", &json!({"labels": {"team": "web"}}));
    cloud.run(&Ask::monthly()).await.unwrap();
    cloud.take_writes();
    cloud
}

#[tokio::test(start_paused = true)]
async fn only_finish_drops_the_backup_and_it_leaves_no_trace() {
    let cloud = rebuilt().await;
    cloud.run(&Ask::monthly()).await.unwrap();
    assert_stops(cloud.run(&Ask::to(by("day", Granularity::Year))).await, "migrate finish");
    assert_eq!(cloud.take_writes(), [""; 0]);
    cloud.with(|store| store.insert("t", [Row::aged(1)])).unwrap();
    assert_eq!((cloud.finish().await, cloud.names()), (Ok(Ending::Finished), vec!["t".to_owned()]));
    assert_eq!(cloud.with(|store| store.table("t").resource["labels"].clone()), json!({"team": "web"}));
    assert_eq!((cloud.finish().await, cloud.rollback().await), (Ok(Ending::NothingToDo), Ok(Ending::NothingToDo)));
}

#[tokio::test(start_paused = true)]
async fn finish_drops_nothing_before_the_migration_is_complete() {
    for moment in ["MERGE", SET_ASIDE, SWAP_IN] {
        let cloud = Cloud::ordinary();
        cloud.kill_after(Verb::Run, &Ask::monthly(), moment).await;
        cloud.take_writes();
        assert_stops(cloud.finish().await, "not complete");
        assert_eq!(cloud.take_writes(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn finish_keeps_the_backup_unless_the_live_table_is_the_one_we_made() {
    let cloud = rebuilt().await;
    let made = cloud.with(|store| store.tables.remove("t")).unwrap();
    assert_stops(cloud.finish().await, "the table is gone");
    cloud.with(|store| store.create(&made.resource)).unwrap();
    assert_stops(cloud.finish().await, "not the table that the migration made");
    assert_eq!(cloud.rows(BACKUP).len(), 20);
}

#[tokio::test(start_paused = true)]
async fn any_write_to_the_backup_blocks_finish_and_any_to_the_new_table_blocks_rollback() {
    for write in WRITES {
        let cloud = rebuilt().await;
        cloud.with(|store| store.write("t", write)).unwrap();
        assert_stops(cloud.rollback().await, "new table was written to since");
        cloud.with(|store| store.write(BACKUP, write)).unwrap();
        assert_stops(cloud.finish().await, "written to since");
        assert_eq!(cloud.take_writes(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_at_the_last_moment_of_a_rollback_brings_the_new_table_back() {
    for write in WRITES {
        let cloud = rebuilt().await;
        cloud.before("RENAME TO `__bqpolicy_new_t`", move |store| store.write("t", write).unwrap());
        assert_stops(cloud.rollback().await, "written to since");
        assert_eq!(cloud.layout().partitioning, by("day", Granularity::Month));
        assert!(!cloud.with(|store| is_unfinished(store.table("t").table())));
        cloud.finish().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_does_not_mistake_half_a_rollback_for_half_a_swap() {
    let cloud = rebuilt().await;
    cloud.before("RENAME TO `__bqpolicy_new_t`", |store| store.insert("t", [Row::aged(2)]).unwrap());
    cloud.kill_after(Verb::Rollback, &Ask::default(), "RENAME TO `__bqpolicy_new_t`").await;
    assert_stops(cloud.run(&Ask::monthly()).await, "a rollback is under way");
    assert_stops(cloud.rollback().await, "written to since");
    assert_eq!(cloud.rows("t").len(), 21);
}

#[tokio::test(start_paused = true)]
async fn rollback_restores_the_old_table_without_reviving_a_revoked_grant() {
    let cloud = Cloud::ordinary();
    cloud.with(|store| store.table("t").grants["bindings"] = json!([{"role": "r", "members": ["user:a@example.com"]}]));
    let before = cloud.with(|store| store.table("t").clone());
    cloud.run(&Ask { allow: Some("deletes-data"), ..Ask::monthly().expiring(20) }).await.unwrap();
    cloud.with(|store| store.table("t").grants = json!({"etag": "1"}));
    assert!(cloud.rows("t").len() < 20);

    assert_eq!(cloud.rollback().await, Ok(Ending::RolledBack));
    let after = cloud.with(|store| store.table("t").clone());
    assert_eq!((after.table().created, after.sorted_rows()), (before.table().created, before.sorted_rows()));
    assert_eq!((after.layout(), &after.grants["bindings"], cloud.names().len()), (&daily(), &json!([]), 1));
    assert!(!is_labelled(after.table()));
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_only_aged_can_be_dropped_but_not_swapped_back() {
    for is_written in [false, true] {
        let cloud = Cloud::new(&Layout { expiration: Expiration::from_days(90), ..daily() }, (0..90).map(Row::aged));
        cloud.run(&Ask::monthly()).await.unwrap();
        tokio::time::sleep(Duration::from_secs(5 * 86_400)).await;
        cloud
            .with(|store| {
                if is_written {
                    store.insert(BACKUP, [Row::aged(0); 1].map(|row| Row { kind: 1, ..row }))
                } else {
                    Ok(())
                }
            })
            .unwrap();
        cloud.with(Store::expire);
        assert!(cloud.rows(BACKUP).len() < 90);
        assert_stops(cloud.rollback().await, "lost rows to its expiration");
        assert_eq!(cloud.finish().await.is_err(), is_written);
    }
}

#[tokio::test(start_paused = true)]
async fn a_partition_deleted_from_the_backup_does_not_pass_for_ageing() {
    let cloud = Cloud::new(&Layout { expiration: Expiration::from_days(500), ..daily() }, (0..9).map(Row::aged));
    cloud.run(&Ask::monthly()).await.unwrap();
    cloud.with(|store| store.write(BACKUP, WRITES[2])).unwrap();
    assert_stops(cloud.finish().await, "written to since");
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_replaces_the_labels_blocks_neither() {
    for verb in [Verb::Rollback, Verb::Finish] {
        let cloud = rebuilt().await;
        cloud.edit("t", &json!({"labels": null}));
        cloud.command(verb, &Ask::default(), Faults::default()).await.unwrap().result.unwrap();
        assert_eq!((cloud.names().len(), cloud.rows("t").len()), (1, 20));
    }
}
