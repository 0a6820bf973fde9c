//! Consent: which hazards are covered, which changes are held, and which writes are left.
//! A whole plan is gated at once, before its first write.

use std::collections::HashSet;

use super::{Consent, Live, Row, SavedPlan, Status, lapse::Lapse};
use crate::model::{Allow, Change, HazardKind, Partitioning, Target, Via, Write};

/// The most tables that lose rows in one run on standing consent alone.
const STANDING_LIMIT: usize = 10;

pub struct Gate<'a> {
    pub allows: &'a [Allow],
    pub via: Via,
    pub lapses: &'a [Lapse],
    pub review: Option<&'a SavedPlan>,
    /// Tables that standing consent has covered earlier in this run.
    pub covered: &'a mut HashSet<String>,
}

/// Whether `may_delete_older_than_days` covers what `apply` would delete of this row, lapses and the limit aside.
pub fn has_standing_consent(row: &Row) -> bool {
    let deletes = row.risks.iter().any(|risk| risk.binding && risk.hazard.kind == HazardKind::DeletesData);
    let covers = |change: &Change| {
        let wish = row.wishes.iter().find(|wish| wish.setting.property() == change.property());
        let consent = wish.and_then(|wish| wish.may_delete_older_than);
        change.shortens_to().zip(consent).is_some_and(|(expiration, consent)| expiration >= consent)
    };
    deletes && row.changes_with(Status::Ready).any(covers)
}

impl Gate<'_> {
    pub fn pass(&mut self, rows: &mut [Row]) {
        let ambiguous = self.ambiguous_allows(rows);
        for row in rows.iter_mut() {
            let consents: Vec<_> =
                row.risks.iter().map(|risk| self.consent(row, risk.hazard.kind, risk.binding, &ambiguous)).collect();
            row.risks.iter_mut().zip(consents).for_each(|(risk, consent)| risk.consent = consent);
        }
        self.limit_standing_consent(rows);
        for row in rows {
            let held = is_held(row);
            row.hold(|_| held, self.via);
        }
    }

    /// For each `--allow`, whether its pattern has no project and meets hazards in several.
    fn ambiguous_allows(&self, rows: &[Row]) -> Vec<bool> {
        let is_ambiguous = |allow: &Allow| {
            let risky = rows.iter().filter(|row| row.risks.iter().any(|risk| risk.hazard.kind == allow.kind));
            let met = risky.filter_map(|row| row.live.as_deref()).filter(|live| covers(allow, allow.kind, live));
            met.map(|live| live.dataset.name.project()).collect::<HashSet<_>>().len() > 1
        };
        let open = |allow: &Allow| allow.pattern.as_ref().is_some_and(|pattern| pattern.project.is_none());
        self.allows.iter().map(|allow| open(allow) && is_ambiguous(allow)).collect()
    }

    fn consent(&self, row: &Row, kind: HazardKind, binding: bool, ambiguous: &[bool]) -> Consent {
        let Some(live) = row.live.as_deref() else { return Consent::Needed(None) };
        let deletes = kind == HazardKind::DeletesData && binding;
        if let Some(why) = self.review.filter(|_| deletes).and_then(|review| review.excess(row)) {
            return Consent::Refused(why);
        }
        let mut note = None;
        for (at, _) in self.allows.iter().enumerate().filter(|(_, allow)| covers(allow, kind, live)) {
            if !ambiguous[at] {
                return Consent::Allowed;
            }
            note = Some("the --allow pattern matches in several projects, so it needs the project".to_owned());
        }
        if !(deletes && has_standing_consent(row)) {
            return Consent::Needed(note);
        }
        match self.lapses.iter().find(|lapse| lapse.covers(live)) {
            Some(lapse) => Consent::Needed(Some(format!("standing consent has lapsed: {}", lapse.why))),
            None => Consent::Standing,
        }
    }

    /// Past the limit it covers none, because which ten would be arbitrary.
    fn limit_standing_consent(&mut self, rows: &mut [Row]) {
        let relies = |row: &&mut Row| {
            !row.is_dataset() && !is_held(row) && row.risks.iter().any(|risk| risk.consent == Consent::Standing)
        };
        let new: Vec<_> = rows.iter_mut().filter(relies).filter(|row| !self.covered.contains(&row.name)).collect();
        let total = self.covered.len() + new.len();
        if total <= STANDING_LIMIT {
            return self.covered.extend(new.iter().map(|row| row.name.clone()));
        }
        let note = format!(
            "standing consent covers at most {STANDING_LIMIT} tables that lose rows in one run, and this has {total}"
        );
        for risk in new.into_iter().flat_map(|row| &mut row.risks).filter(|risk| risk.consent == Consent::Standing) {
            risk.consent = Consent::Needed(Some(note.clone()));
        }
    }
}

fn covers(allow: &Allow, kind: HazardKind, live: &Live) -> bool {
    allow.covers(kind, &live.target(), live.dataset.case)
}

fn is_held(row: &Row) -> bool {
    row.risks.iter().any(|risk| risk.binding && !risk.consent.is_given())
}

impl Row {
    /// Holds the ready changes that `waits` picks, and works out the writes that are left.
    /// Rows die while a longer expiration waits, so that is never held.
    pub fn hold(&mut self, waits: impl Fn(&Change) -> bool, via: Via) {
        let ready = self.steps.iter_mut().filter(|step| step.status == Status::Ready && !step.change.lengthens());
        ready.filter(|step| waits(&step.change)).for_each(|step| step.status = Status::Held);
        self.writes = writes(self, Status::Ready, via);
    }
}

/// The writes that make a row's changes of one status. One that can delete rows comes last.
pub fn writes(row: &Row, status: Status, via: Via) -> Vec<Write> {
    let Some(live) = row.live.as_deref().filter(|_| row.has(status)) else { return Vec::new() };
    let partitioning = row.table().map_or(Partitioning::None, |table| table.layout.partitioning.clone());
    let target: Target = live.target();
    let needs_patch = |change: &Change| match change {
        Change::Expiration { to, .. } | Change::DefaultExpiration { to, .. } => !to.fits_a_float(),
        Change::RequireFilter { .. } => false,
        Change::Clustering { .. } | Change::Partitioning { .. } => true,
    };
    let (patched, altered): (Vec<_>, Vec<_>) =
        row.changes_with(status).cloned().partition(|change| via == Via::Api || needs_patch(change));
    let mut writes: Vec<_> = [(Via::Ddl, altered), (Via::Api, patched)]
        .into_iter()
        .filter(|(_, changes)| !changes.is_empty())
        .map(|(via, changes)| Write { target: target.clone(), via, changes, partitioning: partitioning.clone() })
        .collect();
    writes.sort_by_key(Write::deletes);
    writes
}
