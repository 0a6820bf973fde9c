//! The `rewrite` strategy: patch the cluster list, then write every row anew, in place.

use std::collections::BTreeSet;

use super::{Facts, Verdict, take};
use crate::{
    migrate::{Axis, Order, Phase, Purpose, Record, Seen, Side, Slice, Statement, Step, Strategy, outline, record},
    model::{Change, PartitionId},
};

impl Facts<'_> {
    /// One patch sets the list and the record, so the table never looks finished before it is.
    pub(super) fn begin_rewrite(&self, order: &Order, live: &Seen) -> Verdict {
        self.pass_checks(live, order, Strategy::Rewrite)?;
        let (from, to) = (live.table.layout.clustering.clone(), order.wanted.clustering.clone());
        let record = self.first_record(Phase::Rewriting { next: None }, &order.wanted, record::hash_columns(&from));
        take(Step::patch(&live.table.name, Purpose::Recluster, vec![Change::Clustering { from, to }], record.labels()))
    }

    pub(super) fn rewrite(&self, order: &Order, live: &Seen, next: Option<i64>) -> Verdict {
        if let Some((batch, record)) = self.known.rewritten.as_ref().zip(live.record.as_ref()) {
            let Some(next) = batch.end() else { return self.complete(order, live, &live.table) };
            let phase = Phase::Rewriting { next: Some(next) };
            return take(self.label(live, Purpose::Advance, &Record { phase, ..record.clone() }));
        }
        let partitions = self.pass_checks(live, order, Strategy::Rewrite)?;
        let mut ids: BTreeSet<_> = partitions.iter().map(|partition| partition.id).collect();
        if ids.is_empty() {
            ids.insert(PartitionId::Whole);
        }
        // The first batch takes the partitions that have no key.
        let due = |id| next.is_none_or(|next| matches!(id, PartitionId::Key(key) if key >= next));
        let most = outline::batch_limit(&live.table, &order.wanted, ids.len());
        let Some(slice) = Slice::batches(&ids, due, most).into_iter().next() else {
            return self.complete(order, live, &live.table);
        };
        let side = Side::new(&live.table, Axis::of(&live.table.layout.partitioning, &live.table));
        let column = outline::rewritten_column(&live.table, &order.wanted);
        take(Step::Query(Statement::Rewrite { side, slice, column }))
    }
}
