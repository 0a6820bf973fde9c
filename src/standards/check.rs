//! Does the reading that a check needs: the tables first, then only the facts that rules ask for.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use jiff::civil::Date;
use rayon::prelude::*;

use super::{
    Audit, Standards,
    gather::{Dossier, gather},
    verdicts::{Case, Run},
};
use crate::{
    migrate,
    model::{Property, Selector, SelectorIndex, TableRef, WORK_TABLE_PREFIX},
    observe::{self, CONCURRENCY, Estate, Failure, Request},
    policy::{PolicySet, Scope},
    warehouse::Warehouse,
};

/// What a check looks at.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub policies: &'a PolicySet,
    /// Each has its project.
    pub selectors: &'a [Selector],
    /// Whether `selectors` leave nothing out, so that what matches no table here matches none at all.
    pub is_whole: bool,
    /// By the real clock, also for a snapshot: waivers expire by it.
    pub today: Date,
}

impl Standards {
    /// Asks for the tables that the standards select among `reach`.
    pub fn request<'a>(&'a self, reach: &Reach<'a>) -> Request<'a> {
        let own = self.standards.iter().map(|standard| &standard.scope);
        // With no standard there are still the backups of governed tables to show.
        let governed =
            reach.policies.tables.all().iter().map(|entry| &entry.scope).filter(|_| self.standards.is_empty());
        let mut request = Request::default();
        for Scope { tables, except, .. } in own.chain(governed) {
            let narrowed = tables
                .iter()
                .flat_map(|name| reach.selectors.iter().filter_map(|selector| name.value.narrow(selector)));
            narrowed.for_each(|name| request.tables(&name, except));
        }
        request
    }

    /// Readies an estate that holds at least [`Self::request`]'s tables, and leaves in it those that `reach` selects.
    pub async fn prepare(&self, warehouse: &dyn Warehouse, estate: &mut Estate, reach: Reach<'_>) {
        let selected = SelectorIndex::new(reach.selectors.iter().map(|selector| (selector.clone(), ())));
        add_work_tables(warehouse, estate).await;
        for observed in &mut estate.datasets {
            let is_selected = |name: &TableRef| !selected.positions(name, observed.dataset.case).is_empty();
            observed.tables.retain(|table| {
                is_selected(&table.name) || migrate::work_table(table).is_some_and(|work| is_selected(&work.origin))
            });
        }
        if self.standards.iter().any(|standard| standard.reads(Property::RequireFilter)) {
            confirm_filter_flags(warehouse, estate).await;
        }
    }

    /// Judges an estate that [`Self::prepare`] has readied.
    pub async fn check(&self, warehouse: &dyn Warehouse, estate: &Estate, reach: Reach<'_>) -> Audit {
        let run = Run { standards: self, reach, now: warehouse.now() };
        let tables: Vec<_> = estate.tables().collect();
        let mut cases: Vec<Case<'_>> =
            tables.into_par_iter().filter_map(|(table, dataset)| run.open(Dossier::new(table, dataset))).collect();
        // Each round settles at least one need of every waiting table, and a table has few.
        loop {
            let mut waiting: Vec<_> = cases.iter_mut().filter(|case| !case.dossier.wanted.is_empty()).collect();
            if waiting.is_empty() {
                return run.conclude(cases, estate, warehouse.source(), warehouse.bytes_billed());
            }
            gather(warehouse, &mut waiting.iter_mut().map(|case| &mut case.dossier).collect::<Vec<_>>()).await;
            waiting.into_par_iter().for_each(|case| run.judge(case));
        }
    }
}

/// Finds the backups of tables that were got by name, which no listing showed.
async fn add_work_tables(warehouse: &dyn Warehouse, estate: &mut Estate) {
    let mut asks = Vec::new();
    for (at, observed) in estate.datasets.iter().enumerate().filter(|(_, observed)| !observed.complete) {
        let labelled =
            observed.tables.iter().filter(|table| !table.name.is_work_table() && migrate::is_labelled(table));
        let ask = |name: TableRef| async move { (at, migrate::work_tables(warehouse, &name).await, name) };
        asks.extend(labelled.map(|table| table.name.clone()).map(ask));
    }
    for (at, found, name) in stream::iter(asks).buffered(CONCURRENCY).collect::<Vec<_>>().await {
        match found {
            Ok(found) => {
                let tables = &mut estate.datasets[at].tables;
                for table in found {
                    if let Err(place) = tables.binary_search_by(|seen| seen.name.cmp(&table.name)) {
                        tables.insert(place, table);
                    }
                }
            }
            Err(error) => estate
                .failures
                .push(Failure { scope: Selector::from(&name.sibling(&format!("{WORK_TABLE_PREFIX}*"))), error }),
        }
    }
}

/// A table whose flag stays in doubt is unknown, not in breach.
async fn confirm_filter_flags(warehouse: &dyn Warehouse, estate: &mut Estate) {
    let tables = estate.datasets.iter_mut().flat_map(|observed| &mut observed.tables).collect();
    let failures = observe::confirm_filter_flags(warehouse, tables).await;
    let doubtful: HashSet<_> = failures.iter().filter_map(|failure| failure.scope.as_table()).collect();
    estate.datasets.iter_mut().for_each(|observed| observed.tables.retain(|table| !doubtful.contains(&table.name)));
    estate.failures.extend(failures);
}
