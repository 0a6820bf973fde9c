//! `migrate finish`: the only command that drops a backup.

use std::ops::ControlFlow::Continue;

use super::{Facts, Gate, Verdict, end, ensure, need, refuse, refuse_any, take, verify::current};
use crate::{
    migrate::{Axis, Digest, Ending, Phase, Seal, Seen, Side, State, Step, loss, obstacles},
    model::Partition,
};

impl Facts<'_> {
    pub(super) fn finish(&self, state: &State) -> Verdict {
        match *state {
            State::Stuck(ref why) => refuse(why),
            State::Orphaned { backup } => refuse(format!(
                "the table is gone, so its backup {} was kept; `bqpolicy migrate rollback` puts that in its place",
                backup.table.name,
            )),
            State::Swapped { live, backup: Some(backup) } if live.phase().is_none_or(|phase| phase == Phase::Done) => {
                self.is_unwritten(backup, live)?;
                self.claim_swapped(live, backup)?;
                take(Step::Drop { table: backup.table.name.clone() })
            }
            State::Swapped { live, backup: None } if live.phase() == Some(Phase::Done) => {
                self.clear_stray()?;
                self.close(live)
            }
            State::Idle { live } => self.close(live),
            State::Rewriting { .. } | State::Copying { .. } | State::Vacant { .. } | State::Swapped { .. } => refuse(
                "the migration is not complete, so nothing was dropped; `bqpolicy migrate run` completes it, and \
                 `bqpolicy migrate rollback` abandons it",
            ),
        }
    }

    fn close(&self, live: &Seen) -> Verdict {
        ensure(self.known.has_swept, || Step::Sweep)?;
        self.unlabel(live)?;
        end(if self.known.has_written { Ending::Finished } else { Ending::NothingToDo })
    }

    /// Whether expiry can explain rows missing from the backup: a partition has fallen due since the swap, or
    /// nothing has touched the backup since.
    fn can_have_aged(&self, backup: &Seen, live: &Seen, seal: &Seal) -> bool {
        let kept_from = |at| loss::kept_from(&backup.table.layout, at);
        kept_from(seal.at).is_some()
            && (kept_from(seal.at) < kept_from(self.sight.now) || backup.stamp().modified <= live.stamp().modified)
    }

    /// Goes on if the backup got no write since the swap. Its modification time is not known to move with every
    /// write, so its rows are read.
    fn is_unwritten(&self, backup: &Seen, live: &Seen) -> Gate {
        let name = &backup.table.name;
        let seal = Seal::read(&backup.table.labels)
            .filter(|seal| backup.size().rows <= seal.listed_rows && !backup.table.is_streaming());
        if let Some(seal) = seal {
            refuse_any(Vec::from_iter(obstacles::over_budget(backup.size().bytes, self.limits.max_bytes)))?;
            let census = current(self.known.old_print.as_ref(), backup, &Side::new(&backup.table, Axis::Whole))?;
            let digest: Digest = census.values().copied().sum();
            if digest == seal.digest {
                return Continue(());
            }
            // A backup keeps its expiration, and ageing is no write: it removes partitions and touches no other.
            if digest.rows < seal.digest.rows && self.can_have_aged(backup, live, &seal) {
                let partitions = need(self.known.measured.as_ref(), || Step::Measure { table: name.clone() })?;
                let is_untouched = |partition: &Partition| partition.modified.is_some_and(|at| at <= seal.at);
                let rows: u64 = partitions.iter().map(|partition| partition.rows).sum();
                if rows >= digest.rows && partitions.iter().all(is_untouched) {
                    return Continue(());
                }
            }
        }
        refuse(format!(
            "the backup {name} was written to since the swap, so it may hold rows that the live table lacks; copy \
             those over, drop the backup yourself, and run this again"
        ))
    }
}
