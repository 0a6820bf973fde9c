//! `migrate rollback`: abandon an unfinished migration, or swap a finished one back.

use std::ops::ControlFlow::Continue;

use super::{Facts, Gate, Verdict, end, ensure, refuse, refuse_any, take, verify::current};
use crate::{
    migrate::{Ending, Move, Phase, Purpose, Record, Seal, Seen, State, Step, loss, obstacles, record},
    model::{Change, Expiration},
};

impl Facts<'_> {
    pub(super) fn rollback(&self, state: &State) -> Verdict {
        match *state {
            State::Stuck(ref why) => refuse(why),
            State::Idle { live } => {
                self.unlabel(live)?;
                ensure(self.known.has_swept, || Step::Sweep)?;
                end(if self.known.has_written { Ending::RolledBack } else { Ending::NothingToDo })
            }
            State::Rewriting { live, .. } => {
                self.claim()?;
                let from = live.table.layout.clustering.clone();
                let was = live.record.as_ref().and_then(|record| record::find_columns(&record.origin, &live.table));
                let changes = Vec::from_iter(was.map(|to| Change::Clustering { from, to }));
                take(Step::patch(&live.table.name, Purpose::Restore, changes, record::erase()))
            }
            State::Copying { copy, .. } => {
                self.claim()?;
                take(Step::Drop { table: copy.table.name.clone() })
            }
            State::Vacant { backup, copy } if matches!(copy.phase(), Some(Phase::Undoing { .. })) => {
                self.claim()?;
                let (_, attachments) = self.inspection(copy)?;
                refuse_any(obstacles::uncarried(&copy.resource, attachments))?;
                self.rename_is_safe(backup)?;
                self.discards_nothing(copy, backup)?;
                // Grants revoked and descriptions edited since the swap stay so.
                self.carry(copy, backup, &backup.table.layout)?;
                take(Step::Rename {
                    why: Move::SwapIn,
                    from: backup.table.name.clone(),
                    to: self.sight.names.live.clone(),
                })
            }
            State::Vacant { backup, .. } | State::Orphaned { backup } => {
                self.claim()?;
                self.rename_is_safe(backup)?;
                take(self.put_back(backup))
            }
            State::Swapped { backup: None, .. } => refuse(format!(
                "the backup {} is gone, so there is nothing to swap back; run `bqpolicy migrate finish`, change the \
                 policy, and migrate again",
                self.sight.names.backup,
            )),
            State::Swapped { live, backup: Some(backup) } => self.withdraw(live, backup),
        }
    }

    /// Takes the new table out of service, having checked first so that a refusal touches nothing.
    fn withdraw(&self, live: &Seen, backup: &Seen) -> Verdict {
        refuse_any(Vec::from_iter(obstacles::over_budget(live.size().bytes.saturating_mul(3), self.limits.max_bytes)))?;
        let (_, attachments) = self.inspection(live)?;
        let streams = [live, backup].into_iter().find_map(|seen| obstacles::streaming(&seen.table));
        refuse_any(streams.into_iter().chain(obstacles::uncarried(&live.resource, attachments)).collect())?;
        self.discards_nothing(live, backup)?;
        let record = self.claim_swapped(live, backup)?;
        self.rename_is_safe(backup)?;
        self.clear_stray()?;
        ensure(matches!(record.phase, Phase::Undoing { .. }), || {
            let phase = Phase::Undoing { was_done: record.phase == Phase::Done };
            self.label(live, Purpose::Advance, &Record { phase, ..record.clone() })
        })?;
        take(Step::Rename { why: Move::SetAside, from: live.table.name.clone(), to: self.sight.names.copy.clone() })
    }

    /// Goes on if the backup has every row of the new table, and none that was deleted from it.
    fn discards_nothing(&self, new: &Seen, backup: &Seen) -> Gate {
        let (old_side, new_side) = self.sides(backup, new, &new.table.layout);
        let theirs = current(self.known.new_print.as_ref(), new, &new_side)?;
        let is_as_sealed =
            Seal::read(&backup.table.labels).is_some_and(|seal| seal.digest == theirs.values().copied().sum());
        let ours = current(self.known.old_print.as_ref(), backup, &old_side)?;
        let has_expired = |id| !theirs.contains_key(&id) && loss::is_due(id, &new.table.layout, self.sight.now);
        if ours.keys().chain(theirs.keys()).all(|&id| ours.get(&id) == theirs.get(&id) || has_expired(id)) {
            return Continue(());
        }
        let cause = if !is_as_sealed {
            "the new table was written to since the swap"
        } else if backup.table.layout.expiration == Expiration::Never {
            "the backup was written to since the swap"
        } else {
            "the backup has lost rows to its expiration, or was written to, since the swap"
        };
        refuse(format!(
            "{cause}, so swapping back would discard changes. To return to the old layout with every row, run \
             `bqpolicy migrate finish`, change the policy, and migrate again"
        ))
    }
}
