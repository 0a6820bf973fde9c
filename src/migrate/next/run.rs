//! `migrate run`: what both strategies share, and which one goes on.

use std::ops::ControlFlow::Continue;

use super::{Facts, Gate, Verdict, end, need, refuse, stop, take};
use crate::{
    migrate::{
        Ending, Order, Phase, Purpose, Record, Seal, Seen, State, Step, Stop, Strategy, loss, obstacles, outline,
        record, resource,
    },
    model::{Change, Layout, Table},
};

/// A copy is begun again at most this often in one run, should the old table's columns keep changing.
const MOST_COPIES: u32 = 2;

impl Facts<'_> {
    pub(super) fn run(&self, order: &Order, state: &State) -> Verdict {
        let undoing = matches!(self.sight.record().map(|record| record.phase), Some(Phase::Undoing { .. }));
        match *state {
            State::Stuck(ref why) => refuse(why),
            State::Orphaned { backup } => refuse(format!(
                "the table is gone, and only its backup {} is left; `bqpolicy migrate rollback` puts that in its place",
                backup.table.name,
            )),
            State::Vacant { .. } | State::Swapped { .. } if undoing => {
                refuse("a rollback is under way; `bqpolicy migrate rollback` finishes it")
            }
            State::Idle { live } => self.begin(order, live),
            State::Rewriting { live, next } => {
                self.resume(order, live, live, Strategy::Rewrite)?;
                self.rewrite(order, live, next)
            }
            State::Copying { live, copy } => {
                if undoing || !copy.is_copy_of(live) || !resource::same_columns(&live.resource, &copy.resource) {
                    return self.start_over(copy);
                }
                self.resume(order, live, copy, Strategy::Rebuild)?;
                self.fill(order, live, copy)
            }
            State::Vacant { backup, copy } => {
                self.resume(order, backup, copy, Strategy::Rebuild)?;
                self.swap(order, backup, copy)
            }
            State::Swapped { live, backup } => {
                if live.phase() == Some(Phase::Rebuilding) {
                    self.check_target(order, live, Strategy::Rebuild)?;
                    self.claim()?;
                    return self.complete(order, live, backup.map_or(&order.subject, |backup| &backup.table));
                }
                self.after_rebuild(order, live, backup)
            }
        }
    }

    fn begin(&self, order: &Order, live: &Seen) -> Verdict {
        if self.known.has_completed {
            self.read_back(order, live)?;
            return end(Ending::Rewritten);
        }
        if !order.needs_migration(&live.table.layout) {
            self.unlabel(live)?;
            return end(Ending::NothingToDo);
        }
        self.is_as_judged(order, live)?;
        self.lengthen(order, live)?;
        match Strategy::choose(order.strategy, &live.table.layout, &order.wanted) {
            Strategy::Rewrite => self.begin_rewrite(order, live),
            Strategy::Rebuild => self.begin_rebuild(order, live),
        }
    }

    /// Picks a migration up, if it still leads where the policy does.
    fn resume(&self, order: &Order, old: &Seen, new: &Seen, strategy: Strategy) -> Gate {
        self.is_as_judged(order, old)?;
        self.lengthen(order, old)?;
        self.check_target(order, new, strategy)?;
        self.claim()
    }

    /// Drops a copy that no longer fits the live table, which has all the rows.
    fn start_over(&self, copy: &Seen) -> Verdict {
        self.claim()?;
        if self.known.created >= MOST_COPIES {
            return stop(Stop::Failed(
                "the new table's columns keep differing from the old one's: either these are being changed, or the \
                 dataset gives new columns a default collation or rounding mode, which must be cleared for now. \
                 `bqpolicy migrate rollback` abandons the migration"
                    .to_owned(),
            ));
        }
        take(Step::Drop { table: copy.table.name.clone() })
    }

    /// Stops if someone else has changed what the policy was judged against.
    fn is_as_judged(&self, order: &Order, old: &Seen) -> Gate {
        let is_expected = |change: &Change| match change {
            Change::Expiration { to, .. } => to.matches(order.wanted.expiration),
            Change::Clustering { to, .. } => old.record.is_some() && *to == order.wanted.clustering,
            Change::Partitioning { .. } | Change::RequireFilter { .. } | Change::DefaultExpiration { .. } => false,
        };
        let what = if old.table.created == order.subject.created {
            let Some(change) = order.subject.layout.diff(&old.table.layout).into_iter().find(|c| !is_expected(c))
            else {
                return Continue(());
            };
            format!("the table's {} was changed", change.property())
        } else {
            "the table was replaced".to_owned()
        };
        stop(Stop::Failed(format!("{what} during this run; run it again")))
    }

    /// Rows die while a longer expiration waits, so it goes out even if the migration is then held or refused.
    fn lengthen(&self, order: &Order, old: &Seen) -> Gate {
        let step = outline::lengthen(&old.table, order.wanted.expiration).filter(|_| order.states_expiration);
        step.map_or(Continue(()), take)
    }

    pub(in crate::migrate) fn changed_target(&self, order: &Order, new: &Seen, strategy: Strategy) -> Option<String> {
        let record = new.record.as_ref()?;
        if order.strategy.is_some_and(|asked| asked != strategy) {
            return Some(format!(
                "a {strategy} is under way; leave --strategy out to finish it, or abandon it with `bqpolicy migrate \
                 rollback`"
            ));
        }
        let target =
            Layout { expiration: record.expiration, require_filter: record.require_filter, ..new.table.layout.clone() };
        let mut changes = target.diff(&order.wanted);
        // Past the swap there may be no way back, and to insist on the shorter expiration would delete rows.
        changes.retain(|change| !(change.lengthens() && matches!(self.sight.state(), State::Swapped { .. })));
        let describe = |change: &Change| {
            let (was, now) = change.spelled();
            format!("{} was to be {was} and is now to be {now}", change.property())
        };
        (!changes.is_empty()).then(|| {
            format!(
                "the target changed since this migration began: {}. Restore the policy to finish it, or abandon it \
                 with `bqpolicy migrate rollback`",
                changes.iter().map(describe).collect::<Vec<_>>().join("; "),
            )
        })
    }

    fn check_target(&self, order: &Order, new: &Seen, strategy: Strategy) -> Gate {
        self.changed_target(order, new, strategy).map_or(Continue(()), refuse)
    }

    /// Sets the expiration and the filter, last of all, once the loss is measured on the live table itself.
    pub(super) fn complete(&self, order: &Order, live: &Seen, old: &Table) -> Verdict {
        let mut hazard = None;
        if loss::is_possible(&old.layout, &order.wanted) {
            let partitions = need(self.known.measured.as_deref(), || Step::Measure { table: live.table.name.clone() })?;
            let sized = Table { layout: old.layout.clone(), ..live.table.clone() };
            hazard = self.loss(&sized, &order.wanted, Some(partitions));
        }
        self.consent(order, hazard)?;
        let labels = match &live.record {
            Some(record) if record.phase == Phase::Rebuilding => {
                Record { phase: Phase::Done, ..record.clone() }.labels()
            }
            _ => record::erase(),
        };
        take(Step::patch(&live.table.name, Purpose::Complete, live.table.layout.diff(&order.wanted), labels))
    }

    fn read_back(&self, order: &Order, live: &Seen) -> Gate {
        live.table.layout.diff(&order.wanted).first().map_or(Continue(()), |change| {
            let (is, wanted) = change.spelled();
            stop(Stop::Failed(format!("a write did not stick: {} reads back as {is}, not {wanted}", change.property())))
        })
    }

    fn after_rebuild(&self, order: &Order, live: &Seen, backup: Option<&Seen>) -> Verdict {
        if self.known.has_completed {
            self.read_back(order, live)?;
        } else if order.needs_migration(&live.table.layout) {
            return refuse(obstacles::NOT_CLOSED);
        }
        if let Some(backup) = backup
            && Seal::read(&backup.table.labels)
                .is_some_and(|seal| backup.size().rows > seal.listed_rows || backup.table.is_streaming())
        {
            return stop(Stop::Failed(format!(
                "the new table is live, but rows have reached the backup {} since the swap, as streamed rows can; \
                 restart that writer and copy them over",
                backup.table.name,
            )));
        }
        end(Ending::Rebuilt { backup: backup.map(|backup| backup.table.name.clone()) })
    }
}
