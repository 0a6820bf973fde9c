//! UPDATE, DELETE and MERGE, which read the table that they write.
//!
//! MERGE follows <https://docs.cloud.google.com/bigquery/docs/using-dml-with-partitioned-tables>.

use sqlparser::ast::{Delete, FromTable, Merge, MergeClauseKind, ObjectName, TableFactor, Update, UpdateTableFromKind};

use super::{
    catalog::Resolved,
    condition::{Effects, is_false},
    from::parts,
    relation::{Scope, Source, Walk, Walker},
};
use crate::workload::{Verdict, record::WriteKind};

impl Walker<'_> {
    pub(super) fn write(&mut self, target: &ObjectName, how: WriteKind) -> Walk<()> {
        self.spend(self.job.referenced.len())?;
        if let Resolved::Judged(name, _) = self.catalog.resolve(&parts(target), self.job) {
            self.seen.named.insert(name.clone());
            let known = self.seen.written.entry(name).or_insert(how);
            *known = how.max(*known);
        }
        Ok(())
    }

    fn target(&mut self, target: &TableFactor) -> Walk<Vec<Source>> {
        if let TableFactor::Table { name, .. } = target {
            self.write(name, WriteKind::Dml)?;
        }
        let mut sources = Vec::new();
        self.factor(target, &mut sources, &Scope::default())?;
        Ok(sources)
    }

    pub(super) fn update(&mut self, update: &Update) -> Walk<()> {
        let (top, mut sources) = (Scope::default(), self.target(&update.table.relation)?);
        if let Some(UpdateTableFromKind::AfterSet(from) | UpdateTableFromKind::BeforeSet(from)) = &update.from {
            from.iter().try_for_each(|item| self.from(item, &mut sources, &top))?;
        }
        self.survey(&update.assignments, &top.within(&sources))?;
        self.filter(update.selection.as_ref(), Verdict::Filtered, &top.within(&sources))
    }

    pub(super) fn delete(&mut self, delete: &Delete) -> Walk<()> {
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        for item in from {
            let sources = self.target(&item.relation)?;
            self.filter(delete.selection.as_ref(), Verdict::Filtered, &Scope::default().within(&sources))?;
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, merge: &Merge) -> Walk<()> {
        let (top, first) = (Scope::default(), self.scans.len());
        let mut sources = self.target(&merge.table)?;
        let (target_scans, split) = (first..self.scans.len(), sources.len());
        self.factor(&merge.source, &mut sources, &top)?;
        let (both, target, source) =
            (top.within(&sources), top.within(&sources[..split]), top.within(&sources[split..]));

        let mut on = self.effects(&merge.on, &both)?;
        self.credit(on.clone().at_most(Verdict::OnlyInOn).split_off(target_scans.end));
        on.split_off(target_scans.end);
        // The rows that some clause of each kind can act on.
        let (mut matched, mut unmatched, mut inserts) = (None::<Effects>, None::<Effects>, false);
        for clause in &merge.clauses {
            let (scope, rows) = match clause.clause_kind {
                MergeClauseKind::Matched => (&both, Some(&mut matched)),
                MergeClauseKind::NotMatchedBySource => (&target, Some(&mut unmatched)),
                MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => (&source, None),
            };
            self.survey(&clause.action, scope)?;
            let mut effects = clause.predicate.as_ref().map_or(Ok(Effects::NONE), |when| self.effects(when, scope))?;
            let of_source = effects.split_off(target_scans.end);
            self.credit(of_source.at_most(Verdict::Pushdown));
            self.spend(target.width())?;
            match rows {
                Some(rows) => *rows = Some(rows.take().into_iter().fold(effects, Effects::or)),
                None => inserts = true,
            }
        }

        // To know that a source row is new, BigQuery must look at every target row that ON admits.
        let joined = match matched {
            Some(matched) if !inserts => on.and(matched),
            Some(matched) => on.and(matched.at_most(Verdict::Pushdown)),
            None => on,
        };
        let read = match unmatched {
            Some(unmatched) if is_false(&merge.on) => unmatched,
            // Both kinds of NOT MATCHED make a full outer join.
            Some(unmatched) if inserts => joined.or(unmatched).at_most(Verdict::OnlyInOn),
            Some(unmatched) if merge.clauses.iter().all(|c| c.clause_kind != MergeClauseKind::Matched) => unmatched,
            Some(unmatched) => joined.or(unmatched),
            None => {
                // It only inserts, and whether that counts as reading the target is not documented.
                for scan in self.scans[target_scans].iter_mut().filter(|_| is_false(&merge.on)) {
                    scan.otherwise = Verdict::OnlyInOn;
                }
                joined
            }
        };
        self.credit(read);
        Ok(())
    }
}
