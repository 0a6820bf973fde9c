//! The model test: every pair of layouts, under kills, lost replies, a rival run and a writer that never rests.
//!
//! Whenever a table has the live name, it must hold every acknowledged row exactly once.

use std::{cell::Cell, time::Duration};

use bqpolicy::{
    migrate::{Strategy, is_labelled, is_unfinished},
    model::{Clustering, Expiration, Granularity, IntRange, Layout, Partitioning},
};
use fastrand::Rng;
use rayon::prelude::*;

use super::memory::{Ask, Cloud, DAY, Faults, HOUR, Row, START, Verb, by};

const SCHEDULES: u64 = 1000;

fn partitionings() -> Vec<Partitioning> {
    let range = Partitioning::Range { field: "id".into(), range: IntRange { start: -20, end: 300, interval: 7 } };
    let timed = |unit| [Partitioning::Ingestion { granularity: unit }, by("ts", unit), by("dt", unit), by("day", unit)];
    let mut all: Vec<_> = Granularity::ALL.into_iter().flat_map(timed).chain([Partitioning::None, range]).collect();
    all.retain(|partitioning| *partitioning != by("day", Granularity::Hour));
    all
}

/// Some keys are NULL, some outside the calendar or the range.
fn any_row(random: &mut Rng) -> Row {
    let mut time = |step| match random.u8(0..12) {
        0 => None,
        1 => Some(-2_208_988_800),
        _ => Some((START - random.i64(0..400 * DAY)) / step * step),
    };
    let (day, ts, dt) = (time(DAY), time(HOUR / 2), time(1));
    Row { id: random.i64(-50..350), day, ts, dt, kind: 0 }
}

/// Inserts, updates and deletes by name, and checks the table against its own ledger each time.
async fn write(cloud: &Cloud, ledger: &mut Vec<Row>, seed: u64, is_resting: &Cell<bool>) -> ! {
    let mut random = Rng::with_seed(seed);
    loop {
        cloud.delay(4000).await;
        cloud.with(|store| {
            let Ok(live) = store.find("t") else { return };
            ledger.sort_unstable();
            assert_eq!(live.sorted_rows(), *ledger, "schedule {seed}");
            let (chosen, new) = (random.choice(ledger.iter().copied()), any_row(&mut random));
            match (random.u8(0..5), chosen) {
                _ if is_resting.get() => {}
                (0, Some(gone)) => {
                    store.write("t", |rows| rows.retain(|row| row.0 != gone)).unwrap();
                    ledger.retain(|row| *row != gone);
                }
                // An update of twins moves neither a count nor an XOR; one of keys moves rows between partitions.
                (edit @ (1 | 2), Some(old)) => {
                    let new = if edit == 1 { Row { kind: old.kind + 1, ..old } } else { new };
                    let update = |row: &mut Row| *row = if *row == old { new } else { *row };
                    store.write("t", |rows| rows.iter_mut().for_each(|row| update(&mut row.0))).unwrap();
                    ledger.iter_mut().for_each(update);
                }
                (twins, _) => {
                    let rows = vec![new; 1 + usize::from(twins % 2)];
                    ledger.extend(&rows);
                    store.insert("t", rows).unwrap();
                }
            }
        });
    }
}

/// Two overlapping commands, each of which may die, stall or lose replies.
async fn race(cloud: &Cloud, verbs: [Verb; 2], ask: &Ask, random: &mut Rng) {
    let mut faults = || Faults {
        dies_at: (random.u8(0..3) > 0).then(|| random.usize(0..24)),
        loses_one_in: random.bool().then_some(5),
        stalls_one_in: random.bool().then_some(6),
    };
    let (first, second) = (faults(), faults());
    let late = async {
        cloud.delay(60_000).await;
        cloud.command(verbs[1], ask, second).await
    };
    futures::join!(cloud.command(verbs[0], ask, first), late);
}

async fn schedule(seed: u64) {
    let (mut random, all) = (Rng::with_seed(seed), partitionings());
    let pair = usize::try_from(seed).unwrap() % (all.len() * all.len());
    let (from, to) = (all[pair / all.len()].clone(), all[pair % all.len()].clone());
    let old = Layout {
        expiration: from
            .granularity()
            .filter(|_| random.bool())
            .map_or(Expiration::Never, |_| Expiration::from_days(900)),
        require_filter: !from.is_none() && random.bool(),
        clustering: Clustering::from_iter(["kind", "id"]),
        partitioning: from,
    };
    let ask = Ask {
        clustering: (old.partitioning == to).then(|| Clustering::from_iter(["id", "kind"])),
        strategy: (random.u8(0..4) == 0).then_some(Strategy::Rebuild),
        ..Ask::to(to)
    };
    let mut ledger: Vec<_> = (0..random.usize(0..12)).map(|_| any_row(&mut random)).collect();
    let cloud = Cloud::new(&old, ledger.clone());
    cloud.lock().random = random.fork();
    cloud.lock().job_millis = if random.u8(0..4) == 0 { 20_000 } else { 3000 };
    cloud.with(|store| {
        store.shows_writes = random.bool();
        if random.u8(0..4) == 0 {
            store.dataset.default_partition_expiration = Expiration::from_days(30);
        }
    });

    let is_resting = Cell::new(false);
    let commands = async {
        let rival = if random.u8(0..5) == 0 { Verb::Rollback } else { Verb::Run };
        race(&cloud, [Verb::Run, rival], &ask, &mut random).await;
        if rival == Verb::Rollback {
            // It may refuse, but it does not stay half done.
            let _ = cloud.rollback().await;
        }
        let result = cloud.run(&ask).await;
        assert!(result.is_ok(), "schedule {seed}: {result:?}");
        assert_eq!(cloud.layout(), ask.wanted(&old), "schedule {seed}");
        assert!(!cloud.with(|store| is_unfinished(store.table("t").table())), "schedule {seed}");

        is_resting.set(random.bool());
        let mut verb = || if random.bool() { Verb::Rollback } else { Verb::Finish };
        race(&cloud, [verb(), verb()], &ask, &mut random).await;
        let (back, finished) = (cloud.rollback().await, cloud.finish().await);
        assert!(finished.is_ok(), "schedule {seed}: {back:?}, then {finished:?}");
        assert!([&old, &ask.wanted(&old)].contains(&&cloud.layout()), "schedule {seed}");
        // Whatever job is still on its way has time to land.
        tokio::time::sleep(Duration::from_secs(25)).await;
    };
    tokio::select! {
        biased;
        () = commands => {}
        () = async { write(&cloud, &mut ledger, seed, &is_resting).await } => {}
    }
    ledger.sort_unstable();
    assert_eq!(cloud.rows("t"), ledger, "schedule {seed}");
    assert_eq!(cloud.names(), ["t"], "schedule {seed}");
    assert!(!cloud.with(|store| is_labelled(store.table("t").table())), "schedule {seed}");
}

/// `BQPOLICY_SCHEDULES=7..8` replays one schedule, and a wider range searches further.
#[test]
fn every_acknowledged_row_ends_up_exactly_once() {
    let range = std::env::var("BQPOLICY_SCHEDULES").ok().map(|range| {
        let (from, to) = range.split_once("..").expect("a range such as 0..5000");
        from.parse().unwrap()..to.parse().unwrap()
    });
    range.unwrap_or(0..SCHEDULES).into_par_iter().for_each(|seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(schedule(seed));
    });
}
