//! The `rebuild` strategy: build beside the old table, verify, and swap the names.

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use super::{Facts, Gate, Verdict, ensure, need, refuse, refuse_any, take};
use crate::{
    migrate::{
        Move, Order, Phase, Purpose, Seal, Seen, Side, Slice, Statement, Step, Strategy, loss, obstacles, outline,
        record, resource,
    },
    model::{Layout, PartitionId},
};

impl Facts<'_> {
    /// Creating the new table is the claim: of two runs, one gets "already exists".
    pub(super) fn begin_rebuild(&self, order: &Order, live: &Seen) -> Verdict {
        self.pass_checks(live, order, Strategy::Rebuild)?;
        self.rename_is_safe_for(live, &order.wanted.partitioning)?;
        let (table, layout) = (self.sight.names.copy.clone(), outline::bare(&order.wanted));
        let record = self.first_record(Phase::Rebuilding, &order.wanted, live.identity());
        let resource = resource::successor(&live.resource, &table, &layout, record.labels());
        take(Step::Create { table, layout, resource })
    }

    /// Everything up to the first rename, while writers go on.
    pub(super) fn fill(&self, order: &Order, live: &Seen, copy: &Seen) -> Verdict {
        let partitions = self.pass_checks(live, order, Strategy::Rebuild)?;
        self.rename_is_safe(live)?;
        let id = record::id_of(&copy.table).unwrap_or_default();
        ensure(record::id_of(&live.table) == Some(id), || {
            Step::patch(&live.table.name, Purpose::Mark, Vec::new(), record::mark(id))
        })?;
        self.carry(live, copy, &outline::bare(&order.wanted))?;

        let (from, to) = self.sides(live, copy, &order.wanted);
        if self.known.old_print.is_none() {
            let count = || Step::Query(Statement::Count { side: to.clone(), slice: Slice::All, fingerprint: false });
            let present = need(self.known.present.as_ref(), count)?;
            let ids: BTreeSet<_> = partitions.iter().map(|partition| partition.id).collect();
            let due =
                |id: PartitionId| !present.contains_key(&id) && !self.known.copied.iter().any(|done| done.contains(id));
            let most = outline::batch_limit(&live.table, &order.wanted, ids.len());
            if let Some(slice) = Slice::batches(&ids, due, most).into_iter().next() {
                return take(Step::Query(Statement::Copy { from, to, slice }));
            }
        }
        let census = self.verify(live, copy, &order.wanted)?;
        self.consent(order, self.loss(&live.table, &order.wanted, Some(&loss::sized(census, &live.table))))?;
        take(Step::Rename { why: Move::SetAside, from: from.table, to: self.sight.names.backup.clone() })
    }

    /// Between the renames, when writers cannot reach either table by name.
    pub(super) fn swap(&self, order: &Order, backup: &Seen, copy: &Seen) -> Verdict {
        // A stream that has reached the backup would block putting it back, so that is no reason to stop here.
        let (_, attachments) = self.inspection(backup)?;
        refuse_any(obstacles::uncarried(&backup.resource, attachments))?;
        if !resource::same_columns(&backup.resource, &copy.resource) {
            return refuse("the table's columns changed just before the swap; run it again to copy them");
        }
        self.rename_is_safe(backup)?;
        self.carry(backup, copy, &outline::bare(&order.wanted))?;
        let census = self.verify(backup, copy, &order.wanted)?;
        self.consent(order, self.loss(&backup.table, &order.wanted, Some(&loss::sized(census, &backup.table))))?;

        let successor = copy.table.created.unwrap_or_default();
        let seal = Seal {
            at: self.sight.now,
            successor,
            digest: census.values().copied().sum(),
            listed_rows: backup.size().rows,
        };
        let is_sealed = Seal::read(&backup.table.labels).is_some_and(|own| own == Seal { at: own.at, ..seal });
        ensure(is_sealed && self.known.has_sealed, || {
            let mut labels = record::mark(record::id_of(&copy.table).unwrap_or_default());
            labels.extend(seal.labels());
            Step::patch(&backup.table.name, Purpose::Seal, Vec::new(), labels)
        })?;
        take(Step::Rename { why: Move::SwapIn, from: copy.table.name.clone(), to: self.sight.names.live.clone() })
    }

    /// Gives `to` this layout, and the definition and grants of `from`.
    pub(super) fn carry(&self, from: &Seen, to: &Seen, layout: &Layout) -> Gate {
        let (changes, fields) = (to.table.layout.diff(layout), resource::catch_up(&from.resource, &to.resource));
        if !changes.is_empty() || !fields.is_empty() {
            return take(Step::Patch { table: to.table.name.clone(), purpose: Purpose::Carry, changes, fields });
        }
        ensure(self.known.has_granted, || Step::Grant { from: from.table.name.clone(), to: to.table.name.clone() })?;
        Continue(())
    }

    /// The old table and the new one, both cut into the new one's partitions.
    pub(super) fn sides(&self, old: &Seen, new: &Seen, layout: &Layout) -> (Side, Side) {
        let route = self.route(old, layout);
        (Side::new(&old.table, route.old), Side::new(&new.table, route.new))
    }
}
