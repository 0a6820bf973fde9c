//! Pairs an estate with a policy set: a row for each table that differs, each entry that finds nothing,
//! and each thing that could not be read.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rayon::prelude::*;

use super::{
    Action, Reason, Row, Selection,
    diff::{Binding, diff},
    lapse::Lapse,
    selection::spans,
};
use crate::{
    model::{Dataset, Property, Selector, Table, TableRef},
    observe::Estate,
    policy::{Entries, Placed, PolicySet},
    text,
};

/// Looking for a likely spelling reads a whole dataset's names, so only this many rows get one.
const SUGGESTIONS: usize = 100;

#[derive(Default)]
pub struct Survey {
    pub rows: Vec<Row>,
    pub in_sync: usize,
    /// Whole only when the selection is everything.
    pub lapses: Vec<Lapse>,
    pub warnings: Vec<String>,
}

/// Which names of some entries have selected anything.
struct Hits<'a> {
    entries: &'a Entries,
    hit: Vec<AtomicBool>,
}

impl<'a> Hits<'a> {
    fn new(entries: &'a Entries) -> Self {
        Self { entries, hit: entries.names().map(|_| AtomicBool::new(false)).collect() }
    }

    fn mark(&self, selected: Vec<usize>) -> Vec<usize> {
        selected.iter().for_each(|&at| self.hit[at].store(true, Relaxed));
        selected
    }

    fn idle_names(&self) -> impl Iterator<Item = &'a Placed<Selector>> {
        let names = self.entries.names().zip(&self.hit);
        names.filter(|((entry, _), hit)| !entry.optional && !hit.load(Relaxed)).map(|((_, name), _)| name)
    }
}

/// What became of one governed, selected table.
struct Judged<'a> {
    table: &'a Table,
    dataset: &'a Dataset,
    row: Option<Box<Row>>,
    limit_warning: Option<String>,
}

pub fn survey(estate: &Estate, policies: &PolicySet, selection: &Selection, standards: Binding<'_>) -> Survey {
    let (tables, datasets) = (Hits::new(&policies.tables), Hits::new(&policies.datasets));
    let all: Vec<_> = estate.tables().collect();
    let judged: Vec<_> = all
        .into_par_iter()
        .filter_map(|(table, dataset)| judge(table, dataset, &tables, selection, standards))
        .collect();

    let mut survey = Survey { lapses: Lapse::of_exceptions(policies, estate), ..Survey::default() };
    let mut idle: Vec<_> = selection.0.iter().collect();
    let mut doomed: BTreeMap<String, Vec<&TableRef>> = BTreeMap::new();
    for Judged { table, dataset, row, limit_warning } in judged {
        idle.retain(|selector| !selector.matches(&table.name, dataset.case));
        survey.in_sync += usize::from(row.is_none());
        survey.rows.extend(row.map(|row| *row));
        limit_warning.into_iter().for_each(|warning| doomed.entry(warning).or_default().push(&table.name));
    }
    survey
        .warnings
        .extend(doomed.into_iter().map(|(warning, names)| format!("{}: {warning}", text::some_of(names, 3))));

    for dataset in estate.datasets.iter().map(|observed| &observed.dataset) {
        let selected = datasets.mark(policies.datasets.select_dataset(dataset));
        if !selected.is_empty() && selection.has_dataset(dataset) {
            idle.retain(|selector| !selector.covers_dataset(&dataset.name, dataset.case));
            survey.rows.extend(diff(None, dataset, policies.datasets.wishes(&selected), standards));
        }
    }

    let names = tables.idle_names().map(|name| (name, false)).chain(datasets.idle_names().map(|name| (name, true)));
    let mut missing: BTreeMap<String, Reason> = BTreeMap::new();
    for (Placed { value: name, place }, is_dataset) in names.filter(|(name, _)| selection.spans(&name.value)) {
        idle.retain(|selector| !spans(selector, name));
        survey.lapses.push(Lapse::of_name(name, place, is_dataset, estate));
        if !estate.may_hide(name) {
            let (text, suggest) = (name.to_string(), missing.len() < SUGGESTIONS);
            let text = if is_dataset { text.strip_suffix(".*").unwrap_or(&text).to_owned() } else { text };
            let reason = missing.entry(text).or_insert_with(|| Reason::new(why_missing(name, estate, suggest), []));
            reason.places.push(place.clone());
        }
    }
    survey.rows.extend(missing.into_iter().map(|(name, reason)| Row::new(name, Action::Missing, vec![reason])));

    let mut seen = HashSet::new();
    let failures = estate.failures.iter().map(|failure| Row::unknown(failure.scope.to_string(), &failure.error));
    survey.rows.extend(failures.filter(|row| seen.insert(row.name.clone())));
    for selector in idle.into_iter().filter(|selector| !estate.may_hide(selector)) {
        let reason = Reason::new("this selector matches no live table that a policy governs", []);
        survey.rows.push(Row::new(selector.to_string(), Action::Blocked, vec![reason]));
    }
    survey
}

fn judge<'a>(
    table: &'a Table,
    dataset: &'a Arc<Dataset>,
    hits: &Hits<'_>,
    selection: &Selection,
    standards: Binding<'_>,
) -> Option<Judged<'a>> {
    let selected = hits.mark(hits.entries.select_table(table, dataset));
    if selected.is_empty() || !selection.has_table(&table.name, dataset.case) {
        return None;
    }
    let wishes = hits.entries.wishes(&selected);
    let shapes_partitions =
        wishes.iter().any(|wish| matches!(wish.setting.property(), Property::Partitioning | Property::Expiration));
    let row = diff(Some(table), dataset, wishes, standards).map(Box::new);
    let limit_warning = match row.as_ref().and_then(|row| row.wanted()) {
        _ if !shapes_partitions => None,
        Some(wanted) => wanted.limit_warning(),
        None => table.layout.limit_warning(),
    };
    Some(Judged { table, dataset, row, limit_warning })
}

fn why_missing(name: &Selector, estate: &Estate, suggest: bool) -> String {
    let Some(observed) = estate.reached_by(name).next() else {
        return "no such dataset is visible".to_owned();
    };
    if suggest && estate.matched_by(name).next().is_some() {
        return "the entry's `labels` or `except` leave out every table of this name".to_owned();
    }
    let names = observed.tables.iter().map(|table| table.name.table());
    match name.table.literal().filter(|_| suggest).and_then(|typed| text::closest(typed, names)) {
        Some(other) => format!("no live table has this name; did you mean `{other}`?"),
        None => "no live table matches; correct the name, or add `optional: true`".to_owned(),
    }
}
