//! A large apply through a bad network.

use std::collections::HashSet;

use crate::{
    fake::{Refusal, Reply},
    support::World,
};

const TABLES: usize = 1000;

fn fault(dice: &mut fastrand::Rng) -> Reply {
    match dice.u8(..5) {
        0 => Refusal::rate_limited().into(),
        1 => Refusal::backend().into(),
        2 => Refusal::new(500, "internalError", "An internal error occurred").into(),
        3 => Reply::html(502),
        _ => Reply::reset(),
    }
}

#[test]
fn a_thousand_tables_converge_while_a_fifth_of_all_calls_fail() {
    let w = World::new();
    // Of ten datasets, five take a job for each table, four a patch, and one both.
    let kinds = ["job", "job", "job", "job", "job", "patch", "patch", "patch", "patch", "job_patch"];
    let names: Vec<_> = (0..TABLES).map(|n| format!("{}{}.t{n}", kinds[n % 10], n % 10)).collect();
    for (n, name) in names.iter().enumerate() {
        // Half get a longer expiration, and half a shorter one, whose loss has to be measured.
        w.table(name).expires(if n % 4 < 2 { 30 } else { 400 }).ages([1]);
    }
    w.policies(["table: 'job*.*', partition_expiration_days: 90", "table: '*patch*.*', cluster_by: id"]);

    // One call in ten fails unhandled, and one in nine of the rest is handled and loses its reply.
    let (mut early, mut late) = (fastrand::Rng::with_seed(3), fastrand::Rng::with_seed(5));
    w.fake.before(move |_, _| (early.u8(..10) == 0).then(|| fault(&mut early)));
    w.fake.after(move |_, _, reply| {
        if late.u8(..9) == 0 {
            *reply = fault(&mut late);
        }
    });
    w.apply("").exits(0);

    let calls = w.fake.calls();
    let failed = calls.iter().filter(|call| ![200, 409, 412].contains(&call.status)).count();
    assert!((17..=23).contains(&(failed * 100 / calls.len())), "{failed} of {} calls failed", calls.len());
    let writes = w.fake.writes();
    let distinct: HashSet<_> = writes.iter().map(|call| call.sql().unwrap_or(&call.path)).collect();
    assert_eq!((writes.len(), distinct.len()), (1100, 1100));
    for name in &names {
        let table = w.live(name);
        let changed = (table.days() == Some(90.0), table.clustering() == ["id"]);
        assert_eq!((changed, table.rows()), ((name.contains("job"), name.contains("patch")), 1), "{name}");
    }
    w.converged();
}
