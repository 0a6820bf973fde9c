//! A plan kept between review and `apply`: typed changes and the state that they were planned against, never SQL.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Live, Plan, Reason, Row, Selection, Status};
use crate::{
    model::{Case, Change, Dataset, DatasetRef, Expiration, Labels, Layout, Property, Table, TableRef, Via},
    policy::{Mode, Place, Setting, Wish},
    text,
    warehouse::Source,
};

const FORMAT_VERSION: &str = "1.0";
const KIND: &str = "bqpolicy#plan";

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "bqpolicy#plan")]
pub struct SavedPlan {
    format_version: String,
    source: Source,
    pub(super) planned_at: Timestamp,
    pub via: Via,
    pub(super) datasets_seen: Vec<DatasetRef>,
    pub(super) in_sync: usize,
    pub(super) tables: BTreeMap<TableRef, SavedTable>,
    pub(super) datasets: BTreeMap<DatasetRef, SavedChange>,
    /// Rows with nothing to write, which still decide the exit code.
    unresolved: Vec<Unresolved>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedTable {
    created: Option<Timestamp>,
    seen: Layout,
    selected_by_labels: Labels,
    changes: Vec<SavedChange>,
    /// `None` when the plan showed no count.
    rows_lost: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedChange {
    change: Change,
    place: Place,
    mode: Mode,
    may_delete_older_than_days: Option<Expiration>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Unresolved {
    name: String,
    action: Action,
    reasons: Vec<Reason>,
}

/// What changed since the plan was made, by name.
#[derive(Debug, thiserror::Error)]
#[error("the plan is stale, so nothing was written; run `bqpolicy plan` again\n{}", describe(.0))]
pub struct Stale(pub Vec<(String, String)>);

fn describe(causes: &[(String, String)]) -> String {
    const MOST: usize = 20;
    let mut lines: Vec<_> = causes.iter().take(MOST).map(|(name, cause)| format!("  {name}: {cause}")).collect();
    lines.extend((causes.len() > MOST).then(|| format!("  and {} more", causes.len() - MOST)));
    lines.join("\n")
}

impl From<&Plan> for SavedPlan {
    fn from(plan: &Plan) -> Self {
        let mut saved = Self {
            format_version: FORMAT_VERSION.to_owned(),
            source: plan.source.clone(),
            planned_at: plan.at,
            via: plan.options.via,
            datasets_seen: plan.datasets.clone(),
            in_sync: plan.in_sync,
            tables: BTreeMap::new(),
            datasets: BTreeMap::new(),
            unresolved: Vec::new(),
        };
        plan.rows.iter().filter(|row| row.action != Action::Skipped).for_each(|row| saved.add(row));
        saved
    }
}

impl SavedPlan {
    fn add(&mut self, row: &Row) {
        let Some(live) = row.live.as_deref().filter(|_| row.has(Status::Ready) || row.has(Status::Held)) else {
            let unwritten = row.steps.iter().filter(|_| row.reasons.is_empty()).map(|step| {
                let ((from, to), audit) = (step.change.spelled(), step.status == Status::Audit);
                let why = if audit { "its entry is in audit mode" } else { "that takes a migration" };
                Reason::new(format!("{} is {from}, not {to}, and {why}", step.change.property()), [&step.place])
            });
            let reasons = row.reasons.iter().cloned().chain(unwritten).collect();
            return self.unresolved.push(Unresolved { name: row.name.clone(), action: row.action, reasons });
        };
        // A change that only follows from new partitioning has no wish, and must not gain one here.
        let asked = row.changes().filter_map(|change| {
            let wish = row.wishes.iter().find(|wish| wish.setting.agrees_with(&change.into()))?;
            let (place, may_delete_older_than_days) = (wish.place.clone(), wish.may_delete_older_than);
            Some(SavedChange { change: change.clone(), place, mode: wish.mode, may_delete_older_than_days })
        });
        let Some(table) = &live.table else {
            return self.datasets.extend(asked.map(|change| (live.dataset.name.clone(), change)));
        };
        let saved = SavedTable {
            created: table.created,
            seen: table.layout.clone(),
            selected_by_labels: row.wishes.iter().flat_map(|wish| wish.labels.iter()).collect(),
            changes: asked.collect(),
            rows_lost: row
                .expiry
                .as_ref()
                .and_then(|expiry| expiry.measure.as_ref().ok())
                .map(|measure| measure.loss.rows),
        };
        self.tables.insert(table.name.clone(), saved);
    }

    pub fn parse(json: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            kind: Option<String>,
            format_version: Option<String>,
        }
        const WAY_OUT: &str = "make one with `bqpolicy plan --out FILE`";
        let head: Head =
            serde_json::from_str(json).with_context(|| format!("it is not a whole saved plan; {WAY_OUT}"))?;
        ensure!(head.kind.as_deref() == Some(KIND), "it is not a saved plan; {WAY_OUT}");
        let version = head.format_version.unwrap_or_default();
        let major = |version: &'_ str| version.split('.').next().map(str::to_owned);
        ensure!(
            major(&version) == major(FORMAT_VERSION),
            "this bqpolicy reads plan format {FORMAT_VERSION}, not {version:?}"
        );
        let saved: Self = serde_json::from_str(json).with_context(|| format!("it is damaged; {WAY_OUT}"))?;
        for (name, table) in &saved.tables {
            let properties = || table.changes.iter().map(|saved| saved.change.property());
            let in_order = properties().is_sorted_by(|a, b| a < b)
                && properties().all(|property| property != Property::DefaultExpiration);
            ensure!(in_order, "the changes of {name} are damaged; {WAY_OUT}");
        }
        for (name, saved) in &saved.datasets {
            ensure!(
                saved.change.property() == Property::DefaultExpiration,
                "the change of {name} is damaged; {WAY_OUT}"
            );
        }
        Ok(saved)
    }

    /// Keeps only what the selectors name.
    pub fn narrow(&mut self, selection: &Selection) {
        if !selection.is_everything() {
            self.tables.retain(|name, _| selection.has_table(name, Case::Sensitive));
            self.datasets.retain(|name, _| selection.has_dataset(&Dataset::new(name.clone())));
            self.unresolved.retain(|row| row.name.parse().is_ok_and(|name| selection.spans(&name)));
            self.in_sync = 0;
        }
    }

    pub(super) fn unresolved(&self) -> impl Iterator<Item = Row> {
        self.unresolved.iter().map(|row| Row::new(&row.name, row.action, row.reasons.clone()))
    }

    /// Why this plan is not for `source`, if so.
    pub(super) fn misdirected(&self, source: &Source) -> Option<String> {
        let both_snapshots = matches!((&self.source, source), (Source::Snapshot { .. }, Source::Snapshot { .. }));
        (!both_snapshots && self.source != *source)
            .then(|| format!("it was made against {}, and this is {source}", self.source))
    }

    /// How a table or dataset has moved since the plan, if it has. Rows, etags and other labels do not count.
    pub(super) fn staleness(&self, live: &Live) -> Option<String> {
        match &live.table {
            Some(table) => self.tables.get(&table.name)?.staleness(table),
            None => {
                let Change::DefaultExpiration { from, to } = self.datasets.get(&live.dataset.name)?.change else {
                    return None;
                };
                let now = live.dataset.default_partition_expiration;
                (!now.matches(from) && !now.matches(to))
                    .then(|| format!("{} is now {now}, not {from}", Property::DefaultExpiration))
            }
        }
    }

    /// The reviewed values. Consent must hold both then and `today`, and audit mode either time forbids the write.
    pub(super) fn wishes(&self, live: &Live, today: &[Wish]) -> Vec<Wish> {
        let changes = match &live.table {
            Some(table) => self.tables.get(&table.name).map(|saved| &saved.changes[..]),
            None => self.datasets.get(&live.dataset.name).map(std::slice::from_ref),
        };
        let wish = |saved: &SavedChange| {
            let setting = Setting::from(&saved.change);
            let today = today.iter().find(|wish| wish.setting.property() == setting.property());
            let consent = today.filter(|wish| wish.setting == setting).and_then(|wish| wish.may_delete_older_than);
            Wish {
                setting,
                place: saved.place.clone(),
                exact: true,
                mode: today.map_or(saved.mode, |wish| wish.mode.max(saved.mode)),
                may_delete_older_than: consent.zip(saved.may_delete_older_than_days).map(|(now, then)| now.max(then)),
                labels: Labels::default(),
                rival: None,
            }
        };
        changes.unwrap_or_default().iter().map(wish).collect()
    }

    /// Says how a row's loss exceeds what the plan showed plus ordinary ageing, if it does.
    pub(super) fn excess(&self, row: &Row) -> Option<String> {
        let shown = self.tables.get(&row.table()?.name)?.rows_lost;
        let cause = match (shown, &row.expiry.as_ref()?.measure) {
            (Some(shown), Ok(now)) if now.rows_due_at_review > shown => {
                format!(
                    "the plan showed {}, and the same partitions now hold {}",
                    text::count(shown, "row"),
                    text::number(now.rows_due_at_review)
                )
            }
            (Some(_), Err(_)) => "the plan showed a count, and the loss cannot be measured now".to_owned(),
            (None, Ok(_)) => "the plan could not count these rows".to_owned(),
            (Some(_), Ok(_)) | (None, Err(_)) => return None,
        };
        Some(format!("{cause}; review a new plan"))
    }
}

impl SavedTable {
    fn staleness(&self, table: &Table) -> Option<String> {
        if table.created != self.created {
            return Some("it was recreated".to_owned());
        }
        if let Some((key, value)) =
            self.selected_by_labels.iter().find(|&(key, value)| table.labels.get(key) != Some(value))
        {
            return Some(format!("it lost the label {key}: {value}, which selected it"));
        }
        let unmet = self.seen.after(self.changes.iter().map(|saved| &saved.change)).diff(&table.layout);
        let moved = self
            .seen
            .diff(&table.layout)
            .into_iter()
            .find(|moved| unmet.iter().any(|unmet| unmet.property() == moved.property()))?;
        let (seen, now) = moved.spelled();
        Some(format!("{} is now {now}, not {seen}", moved.property()))
    }
}
