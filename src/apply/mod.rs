//! Sends a plan's writes and reads each one back.
//!
//! Guarantees: no table is created, dropped, renamed or rewritten; a table is got again just before each
//! write, and judged afresh if it has moved; writes that can delete rows go last, within a table and across
//! the run. An interruption leaves each table with some prefix of its writes, and the same command goes on from there.

mod read_back;
mod send;

use std::collections::HashMap;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use crate::{
    model::{Change, Write},
    observe::CONCURRENCY,
    plan::{Outcome, Plan, Planner, Row, Status},
};
use send::{Attempt, send};

/// How often a table that keeps moving is judged afresh before giving up on it.
const ROUNDS: usize = 8;

/// Makes the writes of `plan`, and records in its rows what was sent and how it ended.
/// Once `stop` is cancelled no further table is started.
pub async fn apply(planner: &mut Planner<'_>, plan: &mut Plan, stop: &CancellationToken, progress: &ProgressBar) {
    let warehouse = planner.warehouse;
    let (mut pending, mut done): (Vec<_>, Vec<_>) = plan.rows.drain(..).partition(|row| !row.writes.is_empty());
    progress.set_length(pending.len() as u64);
    for round in 0..ROUNDS {
        let (last, first): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|row| row.writes.iter().any(Write::deletes));
        let (mut moved, mut before) = (Vec::new(), HashMap::new());
        for batch in [first, last] {
            let attempts: Vec<_> = batch.into_iter().map(|row| send(warehouse, row, round == 0, stop)).collect();
            let mut attempts = stream::iter(attempts).buffer_unordered(CONCURRENCY);
            while let Some((row, attempt)) = attempts.next().await {
                match attempt {
                    Attempt::Moved(live) => {
                        moved.push(*live);
                        before.insert(row.name.clone(), row);
                    }
                    Attempt::Ended(outcome) => {
                        progress.inc(1);
                        done.push(Row { outcome: Some(outcome), ..row });
                    }
                }
            }
        }
        pending = Vec::new();
        let replanned = if moved.is_empty() { Vec::new() } else { planner.replan(moved).await };
        for mut row in replanned {
            if let Some(old) = before.remove(&row.name) {
                // The caller may have held more than the gate does, as the operator's brake can.
                let was_held =
                    |change: &Change| old.changes_with(Status::Held).any(|held| held.property() == change.property());
                row.hold(was_held, plan.options.via);
                row.sent = old.sent;
            }
            if row.writes.is_empty() { &mut done } else { &mut pending }.push(row);
        }
        // What is left has come into sync, by a write whose reply was lost or by another hand.
        let settled = |row: Row| Row {
            outcome: Some(if row.sent.is_empty() { Outcome::Unneeded } else { Outcome::Applied }),
            ..row
        };
        done.extend(before.into_values().map(settled));
        progress.set_position(progress.length().unwrap_or(0) - pending.len() as u64);
    }
    let gave_up = Outcome::Failed("something else keeps changing it; run `bqpolicy apply` again".to_owned());
    done.extend(pending.into_iter().map(|row| Row { outcome: Some(gave_up.clone()), ..row }));

    read_back::verify(warehouse, &mut done).await;
    if let Err(error) = warehouse.commit().await {
        let written = done.iter_mut().filter(|row| !row.sent.is_empty());
        written.for_each(|row| row.outcome = Some(Outcome::Failed(error.to_string())));
    }
    progress.finish_and_clear();
    plan.rows = done;
    planner.settle(plan);
}
