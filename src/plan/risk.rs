//! Adds to a row what its changes endanger, and its migration plan.

use jiff::Timestamp;

use super::{Action, Consent, Expiry, Prices, Risk, Row, Status};
use crate::{
    migrate,
    model::{Change, Hazard, Table},
    workload::{self, History, Subject},
};

impl Row {
    fn add_risk(&mut self, hazard: Hazard, binding: bool) {
        if !self.risks.iter().any(|risk| risk.hazard.kind == hazard.kind) {
            self.risks.push(Risk { hazard, consent: Consent::Needed(None), binding });
        }
    }

    fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

pub fn add_expiry(row: &mut Row, expiry: Expiry, now: Timestamp) {
    let binding = row.changes_with(Status::Ready).any(|change| change.shortens_to().is_some());
    if let Some(mut hazard) = row.live.as_deref().and_then(|live| expiry.hazard(live, now)) {
        // New partitioning expires other rows than the present one would; `migrate plan` archives the right ones.
        hazard.remedy.take_if(|_| row.changes().any(|change| matches!(change, Change::Partitioning { .. })));
        row.add_risk(hazard, binding);
    }
    row.notes.extend(expiry.note());
    row.expiry = Some(expiry);
}

/// Hazards of the changes that `apply` would make are binding. Those of the rest are only shown.
pub fn add_workload(row: &mut Row, history: &History) {
    let Some((live, table)) = row.live.as_deref().zip(row.table()) else { return };
    let layouts =
        [(table.layout.after(row.changes_with(Status::Ready)), true), (table.layout.after(row.changes()), false)];
    let distinct = if layouts[0].0 == layouts[1].0 { &layouts[..1] } else { &layouts[..] };
    let assess = |wanted| workload::assess(&Subject { table, dataset: &live.dataset, wanted }, history);
    let found: Vec<_> = distinct
        .iter()
        .filter(|(wanted, _)| *wanted != table.layout)
        .map(|(wanted, binding)| (assess(wanted), *binding))
        .collect();
    for (assessment, binding) in found {
        assessment.hazards.into_iter().for_each(|hazard| row.add_risk(hazard, binding));
        assessment.notes.into_iter().for_each(|note| row.add_note(note));
    }
    row.risks.sort_by_key(|risk| risk.hazard.kind);
}

pub fn add_remedy(row: &mut Row, prices: Prices) {
    if row.action == Action::Migrate {
        let Some(((live, table), wanted)) = row.live.as_deref().zip(row.table()).zip(row.wanted()) else { return };
        // The migration is left with what `apply` does not do.
        let table = Table { layout: table.layout.after(row.changes_with(Status::Ready)), ..table.clone() };
        let outline = || Box::new(migrate::outline(&table, &live.dataset, &wanted, None, prices.per_tib_scanned));
        row.migration = (!migrate::is_unfinished(&table)).then(outline);
    }
    if row.changes_with(Status::Ready).any(|change| matches!(change, Change::Clustering { .. })) {
        row.add_note("existing rows keep their old layout; only new rows follow the new clustering".to_owned());
    }
}
