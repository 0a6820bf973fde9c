//! Kills, takeovers and changes of mind, under both strategies.

use std::time::Duration;

use bqpolicy::{
    migrate::{Ending, Stop, Strategy, is_labelled, is_unfinished},
    model::{Clustering, Expiration, Granularity, Layout},
};
use serde_json::json;

use super::memory::*;

fn clustered() -> Layout {
    let (clustering, expiration) = (Clustering::from_iter(["kind", "id"]), Expiration::from_days(9000));
    Layout { clustering, expiration, require_filter: true, ..daily() }
}

fn reorder() -> Ask {
    Ask { clustering: Some(Clustering::from_iter(["id", "kind"])), ..Ask::default() }
}

#[tokio::test(start_paused = true)]
async fn killed_at_any_moment_the_same_command_finishes_the_job() {
    let rebuild = Ask { strategy: Some(Strategy::Rebuild), ..reorder() };
    let commands = [
        (Verb::Run, reorder()),
        (Verb::Run, rebuild.clone()),
        (Verb::Rollback, rebuild.clone()),
        (Verb::Finish, rebuild),
    ];
    for (verb, ask) in commands {
        for moment in 0.. {
            let cloud = Cloud::new(&clustered(), (0..60).step_by(7).map(Row::aged));
            cloud.with(|store| store.dataset.default_partition_expiration = Expiration::from_days(9));
            let before = cloud.rows("t");
            if verb != Verb::Run {
                cloud.run(&ask).await.unwrap();
            }
            if cloud.command(verb, &ask, Faults { dies_at: Some(moment), ..Faults::default() }).await.is_some() {
                assert!(moment >= 6, "{verb:?} ended after {moment} moments");
                break;
            }
            let wanted = if verb == Verb::Rollback { clustered() } else { ask.wanted(&clustered()) };
            if let (Verb::Run, Ok(live)) = (verb, cloud.with(|store| store.find("t").map(|live| live.table().clone())))
            {
                assert!(is_unfinished(&live) || live.layout == wanted || live.layout == clustered());
            }
            let result = cloud.command(verb, &ask, Faults::default()).await.unwrap().result;
            assert!(result.is_ok(), "{verb:?} killed at {moment}: {result:?}");
            assert_eq!((cloud.rows("t"), cloud.layout()), (before, wanted), "{verb:?} killed at {moment}");
            assert_eq!(cloud.names().len(), if verb == Verb::Run && ask.strategy.is_some() { 2 } else { 1 });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_resumes_an_old_gap_has_its_own_max_downtime() {
    let cloud = Cloud::ordinary();
    cloud.kill_after(Verb::Run, &Ask::monthly(), SET_ASIDE).await;
    tokio::time::sleep(Duration::from_secs(3600)).await;
    cloud.run(&Ask::monthly()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_second_run_takes_over_and_the_first_stops() {
    for (layout, ask, statement) in [(daily(), Ask::monthly(), "MERGE"), (clustered(), reorder(), "UPDATE")] {
        let cloud = Cloud::new(&layout, (0..60).map(Row::aged));
        cloud.lock().job_millis = 60_000;
        let second = async {
            while !cloud.lock().calls.iter().any(|call| call.starts_with(statement)) {
                cloud.delay(10).await;
            }
            cloud.run(&ask).await
        };
        let (first, second) = futures::join!(cloud.run(&ask), second);
        assert_eq!((first, second.is_ok(), cloud.rows("t").len()), (Err(Stop::TakenOver), true, 60));
    }
}

#[tokio::test(start_paused = true)]
async fn no_job_id_is_used_by_two_attempts_or_two_migrations() {
    let cloud = Cloud::ordinary();
    for _ in 0..2 {
        cloud.kill_after(Verb::Run, &Ask::monthly(), "MERGE").await;
        cloud.run(&Ask::monthly()).await.unwrap();
        cloud.rollback().await.unwrap();
    }
    // A job under a used ID would have been adopted, not sent.
    assert_eq!(cloud.take_writes().iter().filter(|call| call.contains("RENAME")).count(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_changed_midway_is_refused_until_it_is_restored_or_abandoned() {
    let yearly = Ask::to(by("day", Granularity::Year));
    for moment in ["MERGE", SET_ASIDE, SWAP_IN] {
        for changed in [yearly.clone(), Ask::monthly().expiring(400), Ask::default()] {
            let cloud = Cloud::ordinary();
            cloud.kill_after(Verb::Run, &Ask::monthly(), moment).await;
            assert_stops(cloud.run(&changed).await, "the target changed");
            assert_eq!(cloud.rows("t").len(), 20);
            cloud.run(&Ask::monthly()).await.unwrap();
        }
        let cloud = Cloud::ordinary();
        cloud.kill_after(Verb::Run, &Ask::monthly(), moment).await;
        assert_eq!((cloud.rollback().await, cloud.names()), (Ok(Ending::RolledBack), vec!["t".to_owned()]));
        cloud.run(&yearly).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_swap_a_longer_expiration_replaces_the_recorded_one() {
    let cloud = Cloud::ordinary();
    cloud.kill_after(Verb::Run, &Ask { allow: Some("deletes-data"), ..Ask::monthly().expiring(10) }, SWAP_IN).await;
    cloud.run(&Ask::monthly().expiring(900)).await.unwrap();
    assert_eq!((cloud.rows("t").len(), cloud.layout().expiration), (20, Expiration::from_days(900)));
}

#[tokio::test(start_paused = true)]
async fn an_expiration_lengthened_during_the_run_is_not_overwritten() {
    let cloud = Cloud::new(&Layout { expiration: Expiration::from_days(200), ..daily() }, [Row::aged(1)]);
    cloud.before(SET_ASIDE, |store| drop(store.edit("t", &json!({"timePartitioning": {"expirationMs": null}}))));
    assert_stops(cloud.run(&Ask::monthly()).await, "partition_expiration_days was changed");
    assert_eq!(cloud.layout(), daily());
}

#[tokio::test(start_paused = true)]
async fn a_table_that_its_writer_recreated_is_copied_afresh() {
    let cloud = Cloud::ordinary();
    cloud.kill_after(Verb::Run, &Ask::monthly(), "MERGE").await;
    cloud.with(|store| {
        store.tables.remove("t");
        store.create(&resource("t", &daily())).unwrap();
        store.insert("t", [Row::aged(7)]).unwrap();
    });
    cloud.run(&Ask::monthly()).await.unwrap();
    assert_eq!(cloud.rows("t"), [Row::aged(7)]);
}

#[tokio::test(start_paused = true)]
async fn a_table_with_a_work_name_that_is_not_ours_is_left_alone() {
    for name in [COPY, BACKUP] {
        let cloud = Cloud::ordinary();
        cloud.with(|store| store.create(&resource(name, &daily()))).unwrap();
        assert!(
            cloud.run(&Ask::monthly()).await.is_err()
                && cloud.rollback().await.is_err()
                && cloud.finish().await.is_err()
        );
        assert_eq!(cloud.take_writes(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rewrite_covers_every_partition_once_and_keeps_the_table() {
    let strays = [Row { day: None, ..Row::aged(1) }, Row::aged(40_000)];
    let cloud = Cloud::new(&clustered(), (0..4300).map(Row::aged).chain(strays));
    let before = cloud.with(|store| {
        store.table("t").attachments.change_history = true;
        store.table("t").clone()
    });
    cloud.kill_after(Verb::Run, &reorder(), "rewriting_").await;
    assert!(cloud.with(|store| is_unfinished(store.table("t").table())));
    assert_eq!(cloud.run(&reorder()).await, Ok(Ending::Rewritten));

    let after = cloud.with(|store| store.table("t").clone());
    assert_eq!((after.table().created, after.sorted_rows()), (before.table().created, before.sorted_rows()));
    assert_eq!(cloud.with(|store| (store.rewritten.len(), store.scanned)), (4302, 4302));
    assert!(!is_labelled(after.table()));
    assert!(cloud.take_writes()[0].contains(r#""clustering":{"fields":["id","kind"]}"#));
}

#[tokio::test(start_paused = true)]
async fn a_rewrite_needs_consent_to_a_shorter_expiration_and_can_be_abandoned() {
    let cloud = Cloud::new(&clustered(), [1, 100].map(Row::aged));
    assert_stops(cloud.run(&reorder().expiring(50)).await, "Held");
    assert_eq!(cloud.take_writes(), [""; 0]);
    let allowed = Ask { allow: Some("deletes-data"), ..reorder().expiring(50) };
    cloud.kill_after(Verb::Run, &allowed, "UPDATE").await;
    assert_stops(
        cloud.run(&Ask { strategy: Some(Strategy::Rebuild), ..allowed.clone() }).await,
        "a rewrite is under way",
    );
    assert_eq!((cloud.rollback().await, cloud.layout()), (Ok(Ending::RolledBack), clustered()));
    cloud.run(&allowed).await.unwrap();
    assert_eq!(cloud.rows("t"), [Row::aged(1)]);
}
