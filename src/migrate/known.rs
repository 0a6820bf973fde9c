//! The answers that BigQuery has given to this run's reads. A new run starts with none and asks again.

use jiff::Timestamp;

use super::{Attachments, Census, Move, Phase, Purpose, Seen, Sight, Slice, Statement, Step, Stop, sight::Stamp};
use crate::model::{Dataset, Expiration, Partition};

/// What performing a step told.
#[derive(Clone, Debug)]
pub(super) enum Answer {
    Done,
    Inspection(Dataset, Attachments),
    /// What a rename was seen to do wrong.
    Harms(Vec<String>),
    Partitions(Vec<Partition>),
    Census(Census),
    Patched(Box<Seen>),
}

/// A table's fingerprints, and its metadata just before they were taken.
#[derive(Clone, Debug)]
pub(super) struct Print {
    pub census: Census,
    stamp: Stamp,
}

impl Print {
    pub fn is_current(&self, table: &Seen) -> bool {
        self.stamp == table.stamp()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Known {
    /// This run's name in the token.
    pub(super) runner: String,
    pub(super) has_claimed: bool,
    /// The last step, or a job that it waits for, may remove the record, so its absence is no sign of a rival.
    pub(super) is_releasing: bool,
    pub(super) has_fenced: bool,
    pub(super) has_written: bool,
    pub(super) has_swept: bool,
    pub(super) has_sealed: bool,
    pub(super) has_completed: bool,
    pub(super) created: u32,

    pub(super) inspection: Option<(Dataset, Attachments)>,
    /// Whether nothing long or decisive has happened since the inspection.
    pub(super) is_inspection_current: bool,
    pub(super) rename_harms: Option<Vec<String>>,
    pub(super) has_peeked: bool,
    pub(super) has_granted: bool,
    /// A table's own partitions, from metadata.
    pub(super) measured: Option<Vec<Partition>>,
    /// That metadata listed no partition of a table that has rows.
    pub(super) is_measure_blind: bool,

    /// The old table's rows, and those that the copy had at first, counted by new partition.
    pub(super) survey: Option<Census>,
    pub(super) present: Option<Census>,
    pub(super) copied: Vec<Slice>,
    /// The last batch of a rewrite, until its progress is recorded.
    pub(super) rewritten: Option<Slice>,

    pub(super) old_print: Option<Print>,
    pub(super) new_print: Option<Print>,
    /// The slices copied again in this round, of which the first `rechecked` have fresh fingerprints.
    pub(super) repaired: Vec<Slice>,
    pub(super) rechecked: usize,
    /// How often the old table has been fingerprinted under its present name.
    pub(super) rounds: u32,
    pub(super) has_seen_writes: bool,

    pub(super) is_vacant: bool,
    /// When this run made, or found, the live name vacant.
    pub(super) vacant_since: Option<Timestamp>,
    /// The last step failed; the failure stands if that step is still the one to take.
    pub(super) failed_step: Option<(String, String)>,
    pub(super) failures: u32,
    /// The run has given up, and only restores the live name.
    pub(super) stop: Option<Stop>,
}

impl Known {
    pub fn new(runner: &str) -> Self {
        Self { runner: runner.to_owned(), ..Self::default() }
    }

    pub(super) fn holds(&self, sight: &Sight) -> bool {
        sight.record().is_some_and(|record| record.token.runner == self.runner)
    }

    /// Whether a rename is known to delete or lose something.
    pub(super) fn forbids_renames(&self) -> bool {
        self.rename_harms.as_ref().is_some_and(|harms| !harms.is_empty())
            || self
                .inspection
                .as_ref()
                .is_some_and(|(dataset, _)| dataset.default_table_expiration != Expiration::Never)
    }

    /// Takes in a fresh look at the tables.
    pub(super) fn see(&mut self, sight: &Sight) {
        if self.holds(sight) {
            self.has_claimed = true;
        } else if self.is_releasing && sight.record().is_none() {
            (self.has_claimed, self.has_fenced) = (false, false);
        }
        let was_vacant = std::mem::replace(&mut self.is_vacant, sight.live.is_none());
        if self.is_vacant && !was_vacant {
            // Writers reached the live table until this very moment, whatever its metadata says.
            if matches!(sight.record().map(|record| record.phase), Some(Phase::Undoing { .. })) {
                self.new_print = None;
            } else {
                self.old_print = None;
            }
            (self.rounds, self.has_granted, self.is_inspection_current) = (0, false, false);
        }
        self.vacant_since = self.is_vacant.then(|| self.vacant_since.unwrap_or(sight.now));
    }

    /// Notes what a step may do, whether or not it is then seen to succeed.
    pub(super) fn attempt(&mut self, step: &Step, sight: &Sight) {
        self.is_releasing = matches!(
            step,
            Step::Drop { .. }
                | Step::Fence
                | Step::Patch {
                    purpose: Purpose::TakeOver | Purpose::Unlabel | Purpose::Complete | Purpose::Restore,
                    ..
                }
        );
        self.has_completed |= matches!(step, Step::Patch { purpose: Purpose::Complete, .. });
        self.has_sealed |= matches!(step, Step::Patch { purpose: Purpose::Seal, .. });
        if let Step::Rename { why: Move::SetAside, .. } = step {
            self.vacant_since = Some(sight.now);
        }
    }

    /// Takes in the answer to a step that was decided on `sight`.
    pub(super) fn learn(&mut self, step: &Step, sight: &Sight, answer: Answer) {
        self.has_written |= step.writes();
        match (step, answer) {
            (_, Answer::Inspection(dataset, attachments)) => {
                (self.inspection, self.is_inspection_current) = (Some((dataset, attachments)), true);
            }
            (_, Answer::Harms(harms)) => self.rename_harms = Some(harms),
            (Step::Measure { table }, Answer::Partitions(partitions)) => {
                self.is_measure_blind =
                    partitions.is_empty() && sight.find(table).is_some_and(|seen| seen.size().rows > 0);
                self.measured = Some(partitions);
            }
            (Step::Query(Statement::Count { side, slice, fingerprint }), Answer::Census(census)) => {
                if let Some(table) = sight.find(&side.table) {
                    self.count(
                        table,
                        sight.old().is_some_and(|old| old.table.name == side.table),
                        slice,
                        *fingerprint,
                        census,
                    );
                }
            }
            (Step::Patch { table, purpose, .. }, Answer::Patched(after)) => {
                self.has_claimed |= matches!(purpose, Purpose::TakeOver | Purpose::Recluster);
                if *purpose == Purpose::Advance {
                    self.rewritten = None;
                }
                // The patch moved the modification time, and `If-Match` says that nothing else did.
                let before = sight.find(table);
                let prints = [&mut self.old_print, &mut self.new_print].into_iter().flatten();
                for print in prints.filter(|print| before.is_some_and(|before| print.is_current(before))) {
                    print.stamp.modified = after.stamp().modified;
                }
            }
            (Step::Query(Statement::Peek { .. }), _) => self.has_peeked = true,
            (Step::Query(Statement::Copy { slice, .. }), _) if self.new_print.is_some() => {
                self.repaired.push(slice.clone());
            }
            (Step::Query(Statement::Copy { slice, .. }), _) => self.copied.push(slice.clone()),
            (Step::Query(Statement::Rewrite { slice, .. }), _) => {
                (self.rewritten, self.measured) = (Some(slice.clone()), None);
            }
            (Step::Fence, _) => self.has_fenced = true,
            (Step::Sweep, _) => self.has_swept = true,
            (Step::Grant { .. }, _) => self.has_granted = true,
            (Step::Create { .. }, _) => {
                (self.has_claimed, self.has_granted, self.created) = (true, false, self.created + 1);
                (self.present, self.old_print, self.rounds) = (Some(Census::new()), None, 0);
                self.copied.clear();
                self.forget_copy();
            }
            _ => {}
        }
    }

    /// After a write to the copy whose outcome is not known.
    pub(super) fn forget_copy(&mut self) {
        (self.new_print, self.rechecked) = (None, 0);
        self.repaired.clear();
    }

    fn count(&mut self, table: &Seen, is_old: bool, slice: &Slice, fingerprint: bool, census: Census) {
        let stamp = table.stamp();
        match (is_old, fingerprint, &mut self.new_print) {
            (true, false, _) => self.survey = Some(census),
            (false, false, _) => self.present = Some(census),
            (true, true, _) => {
                if self.rechecked < self.repaired.len() {
                    self.forget_copy();
                }
                self.has_seen_writes |= self.old_print.as_ref().is_some_and(|print| print.census != census);
                (self.old_print, self.rounds, self.rechecked) = (Some(Print { census, stamp }), self.rounds + 1, 0);
                self.repaired.clear();
                self.is_inspection_current &= self.vacant_since.is_some();
            }
            (false, true, Some(print)) if self.rechecked < self.repaired.len() => {
                print.census.retain(|&id, _| !slice.contains(id));
                print.census.extend(census);
                (print.stamp, self.rechecked) = (stamp, self.rechecked + 1);
                // The partitions that were not read again are taken on trust only while the total agrees.
                let rows: u64 = print.census.values().map(|digest| digest.rows).sum();
                if self.rechecked == self.repaired.len() && rows != table.size().rows {
                    self.new_print = None;
                }
            }
            (false, true, print) => *print = Some(Print { census, stamp }),
        }
    }
}
