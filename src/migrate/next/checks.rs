//! What must be read, and found in order, before rows are copied or a table is renamed.

use std::{
    collections::BTreeSet,
    ops::ControlFlow::{Break, Continue},
};

use serde_json::Map;

use super::{Decision, Facts, Gate, ensure, need, refuse_any, stop};
use crate::{
    migrate::{
        Attachments, Axis, Order, Route, Seen, Side, Slice, Statement, Step, Stop, Strategy, loss, obstacles, outline,
        resource,
    },
    model::{
        Dataset, Expiration, Granularity, Hazard, HazardKind, Layout, Partition, PartitionId, Partitioning, Table,
    },
};

/// The findings on a table that is about to be migrated, as far as this run has read.
#[derive(Debug, Default)]
pub struct Checks {
    /// The reads that are still open, in order.
    pub pending: Vec<Step>,
    pub refusals: Vec<String>,
    /// The partitions that the table will have, once they are counted.
    pub partitions: Option<Vec<Partition>>,
    pub batches: Vec<Slice>,
}

impl Facts<'_> {
    pub fn checks(&self, old: &Seen, wanted: &Layout, strategy: Strategy) -> Checks {
        let (known, mut checks) = (self.known, Checks::default());
        let is_rebuild = strategy == Strategy::Rebuild;
        match &known.inspection {
            Some((dataset, attachments)) if known.is_inspection_current => {
                checks.refusals = obstacles::refusals(&old.table, dataset, wanted, strategy);
                if is_rebuild {
                    checks.refusals.extend(obstacles::uncarried(&old.resource, attachments));
                }
            }
            _ => checks.pending.push(self.inspect(old, is_rebuild)),
        }

        let mut protected = resource::protected_columns(&old.resource);
        protected.retain(|column| is_rebuild || *column == outline::rewritten_column(&old.table, wanted));
        if !protected.is_empty() && !known.has_peeked {
            let side = Side::new(&old.table, Axis::Whole);
            checks.pending.push(Step::Query(Statement::Peek { side, columns: protected }));
        }

        let count = if is_rebuild {
            checks.partitions = known.survey.as_ref().map(|census| loss::sized(census, &old.table));
            let side = Side::new(&old.table, self.route(old, wanted).old);
            Step::Query(Statement::Count { side, slice: Slice::All, fingerprint: false })
        } else {
            checks.partitions.clone_from(&known.measured);
            Step::Measure { table: old.table.name.clone() }
        };
        let Some(partitions) = &checks.partitions else {
            checks.pending.push(count);
            return checks;
        };
        let ids: BTreeSet<_> = partitions.iter().map(|partition| partition.id).collect();
        checks.batches = Slice::batches(&ids, |_| true, outline::batch_limit(&old.table, wanted, ids.len()));
        if is_rebuild && wanted.partitioning.granularity().is_some() {
            let keys = ids.iter().filter(|id| matches!(id, PartitionId::Key(_))).count();
            checks.refusals.extend(obstacles::too_many_partitions(keys as u64));
        }
        checks
    }

    /// Goes on, with the partitions to come, once every check is read and in order.
    pub(super) fn pass_checks(&self, old: &Seen, order: &Order, strategy: Strategy) -> Gate<Vec<Partition>> {
        let checks = self.checks(old, &order.wanted, strategy);
        refuse_any(checks.refusals)?;
        if !self.known.has_claimed || self.known.copied.is_empty() && self.known.old_print.is_none() {
            refuse_any(Vec::from_iter(self.over_budget(old, &order.wanted, strategy, checks.batches.len())))?;
        }
        if let Some(step) = checks.pending.into_iter().next() {
            return Break(Decision::Do(Box::new(step)));
        }
        let partitions = checks.partitions.unwrap_or_default();
        self.consent(order, self.loss(&old.table, &order.wanted, Some(&partitions)))?;
        Continue(partitions)
    }

    /// What is left to scan, as a refusal if the budget does not cover it.
    fn over_budget(&self, old: &Seen, wanted: &Layout, strategy: Strategy, batches: usize) -> Option<String> {
        let whole = outline::scan(&old.table, old.size(), wanted, strategy, batches);
        let done = match (strategy, self.sight.record()) {
            (Strategy::Rebuild, _) => {
                self.sight.copy.as_ref().map_or(0, |copy| copy.size().bytes.min(old.size().bytes))
            }
            // How much of a rewrite is left is not known up front; each job is still held to the budget.
            (Strategy::Rewrite, Some(_)) => whole,
            (Strategy::Rewrite, None) => 0,
        };
        obstacles::over_budget(whole - done, self.limits.max_bytes)
    }

    /// The `deletes-data` hazard of giving these partitions the wanted expiration.
    pub fn loss(&self, old: &Table, wanted: &Layout, partitions: Option<&[Partition]>) -> Option<Hazard> {
        let partitions = partitions.filter(|_| !self.known.is_measure_blind);
        let dataset = self.known.inspection.as_ref().map(|(dataset, _)| dataset);
        let table = || Table { name: self.sight.names.live.clone(), ..old.clone() };
        loss::is_possible(&old.layout, wanted)
            .then(|| loss::hazard(&table(), dataset, wanted, partitions, self.sight.now))?
    }

    pub(super) fn consent(&self, order: &Order, loss: Option<Hazard>) -> Gate {
        let loss = loss.filter(|_| !order.allows(HazardKind::DeletesData));
        let others = order.hazards.iter().filter(|hazard| !order.allows(hazard.kind)).cloned();
        let held: Vec<_> = loss.into_iter().chain(others).collect();
        if held.is_empty() { Continue(()) } else { stop(Stop::Held(held)) }
    }

    pub fn route(&self, old: &Seen, wanted: &Layout) -> Route {
        let begun = self.sight.holder().and_then(|new| new.table.created).unwrap_or(self.sight.now);
        Route::new(&old.table, &wanted.partitioning, Some(begun))
    }

    fn inspect(&self, table: &Seen, thorough: bool) -> Step {
        // While the name is vacant every second counts, and indexes went with the rename.
        Step::Inspect { table: table.table.name.clone(), thorough: thorough && self.sight.live.is_some() }
    }

    pub(super) fn inspection(&self, table: &Seen) -> Gate<&(Dataset, Attachments)> {
        need(self.known.inspection.as_ref().filter(|_| self.known.is_inspection_current), || self.inspect(table, true))
    }

    /// Goes on if renaming this migration's tables deletes nothing. Google does not say whether a rename brings a
    /// dataset's default partition expiration back, nor what it does to foreign keys and policy tags, so an empty
    /// table tries it first.
    pub(super) fn rename_is_safe(&self, table: &Seen) -> Gate {
        self.rename_is_safe_for(table, &Partitioning::None)
    }

    pub(super) fn rename_is_safe_for(&self, table: &Seen, to_come: &Partitioning) -> Gate {
        let Facts { sight, known, .. } = self;
        let (dataset, _) = need(known.inspection.as_ref(), || self.inspect(table, false))?;
        refuse_any(Vec::from_iter(obstacles::default_table_expiration(dataset)))?;
        let present = [&sight.live, &sight.copy, &sight.backup].into_iter().flatten();
        let mut partitionings = present.map(|seen| &seen.table.layout.partitioning).chain([to_come]);
        let can_inherit = dataset.default_partition_expiration != Expiration::Never
            && partitionings.any(|partitioning| partitioning.granularity().is_some());
        let in_doubt = can_inherit
            || resource::has_foreign_keys(&table.resource)
            || !resource::protected_columns(&table.resource).is_empty();
        ensure(!in_doubt || known.rename_harms.is_some(), || {
            let timed = Partitioning::Ingestion { granularity: Granularity::Day };
            let layout =
                Layout { partitioning: if can_inherit { timed } else { Partitioning::None }, ..Layout::default() };
            Step::TryRename {
                resource: resource::successor(&table.resource, &sight.names.probes[0], &layout, Map::new()),
            }
        })?;
        refuse_any(known.rename_harms.clone().unwrap_or_default())
    }
}
