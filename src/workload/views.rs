//! Looks up the other names in queries, since any of them may be a view of a table being judged.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use super::{
    Class, Verdict,
    pruning::{Catalog, Findings, Job, Lookup, analyse},
};
use crate::{
    model::{TableRef, Target},
    warehouse::{ErrorKind, Warehouse},
};

/// Twenty seconds' worth of BigQuery's quota. A name beyond it counts as unreadable.
const MAX_LOOKUPS: usize = 2000;
const LOOKUPS_AT_ONCE: usize = 32;

/// Analyses the jobs, and follows the views of those for which `matters` says so.
pub(super) async fn analyse_through_views(
    warehouse: &dyn Warehouse,
    catalog: &mut Catalog,
    jobs: &[Job<'_>],
    matters: &[bool],
) -> Vec<Findings> {
    let mut findings = analyse(jobs, catalog);
    let open: Vec<_> = (0..jobs.len()).filter(|&at| matters[at] && !findings[at].unknown.is_empty()).collect();

    // What BigQuery lists among a job's tables is least likely to be a view, so it goes last.
    let mut listed = BTreeMap::<TableRef, bool>::new();
    for &at in &open {
        for name in &findings[at].unknown {
            *listed.entry(name.clone()).or_default() |= jobs[at].referenced.contains(name);
        }
    }
    let mut names: Vec<_> = listed.keys().cloned().collect();
    names.sort_by_key(|name| listed[name]);

    let mut allowance = MAX_LOOKUPS;
    while !names.is_empty() {
        let beyond = names.split_off(names.len().min(allowance));
        allowance -= names.len();
        let fetch = |name: TableRef| async move { (name.clone(), look_up(warehouse, name).await) };
        let lookups: Vec<_> = stream::iter(names).map(fetch).buffer_unordered(LOOKUPS_AT_ONCE).collect().await;
        let views: Vec<_> = (lookups.iter())
            .filter_map(
                |(name, lookup)| if let Lookup::View(sql) = lookup { Some((name.clone(), sql.clone())) } else { None },
            )
            .collect();
        catalog.learn(lookups.into_iter().chain(beyond.into_iter().map(|name| (name, Lookup::Unreadable))));
        let at = warehouse.now();
        let views: Vec<_> =
            views.iter().map(|(name, sql)| Job { sql, project: name.project(), referenced: &[], at }).collect();
        let next: BTreeSet<_> = analyse(&views, catalog).into_iter().flat_map(|findings| findings.unknown).collect();
        names = next.into_iter().collect();
    }

    // Parsing is most of the work, so a query is read again only if what was learnt can change its verdict.
    let mut again = Vec::new();
    for at in open {
        let found = &mut findings[at];
        if found.unknown.iter().all(|name| catalog.is_no_view(name, &jobs[at])) && !has_uncertainty(found) {
            found.unknown = Vec::new();
        } else {
            *found = Findings::default();
            again.push(at);
        }
    }
    let repeated: Vec<_> = again.iter().map(|&at| jobs[at]).collect();
    for (at, found) in again.into_iter().zip(analyse(&repeated, catalog)) {
        findings[at] = found;
    }
    findings
}

fn has_uncertainty(findings: &Findings) -> bool {
    let filters = findings.readings.iter().flat_map(|(_, reading)| reading.columns.values());
    filters.map(|filter| filter.verdict).map(Verdict::class).any(|class| class == Class::Uncertain)
}

async fn look_up(warehouse: &dyn Warehouse, name: TableRef) -> Lookup {
    // The name comes from someone's SQL, and only a legal one may go into a request.
    if TableRef::try_from(name.to_string()).ok().as_ref() != Some(&name) {
        return Lookup::Unreadable;
    }
    match warehouse.resource(&Target::Table(name)).await {
        Ok(resource) => Lookup::of(&resource),
        Err(error) if error.kind == ErrorKind::NotFound => Lookup::Absent,
        Err(_) => Lookup::Unreadable,
    }
}
