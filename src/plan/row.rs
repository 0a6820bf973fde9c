//! One line of a plan: a table or dataset that is not simply in sync, and what is to be done about it.

use std::{fmt, sync::Arc};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::loss::Expiry;
use crate::{
    migrate::Outline,
    model::{Allow, Change, Dataset, Hazard, HazardKind, Layout, Table, Target, Via, Write},
    policy::{Place, Wish},
    sql,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Unknown,
    Blocked,
    Update,
    Migrate,
    Missing,
    Skipped,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A table as it is, or a dataset where `table` is `None`.
#[derive(Clone, Debug)]
pub struct Live {
    pub dataset: Arc<Dataset>,
    pub table: Option<Table>,
}

impl Live {
    pub fn target(&self) -> Target {
        match &self.table {
            Some(table) => Target::Table(table.name.clone()),
            None => Target::Dataset(self.dataset.name.clone()),
        }
    }

    pub fn name(&self) -> &str {
        self.table.as_ref().map_or(self.dataset.name.as_str(), |table| table.name.as_str())
    }

    /// Whether the property already has the value that the change is to give it.
    pub fn shows(&self, change: &Change) -> bool {
        match (&self.table, change) {
            (_, Change::DefaultExpiration { to, .. }) => self.dataset.default_partition_expiration.matches(*to),
            (Some(table), _) => table.layout.diff(&table.layout.after([change])).is_empty(),
            (None, _) => false,
        }
    }
}

/// Whether `apply` makes a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ready,
    /// A hazard of this table lacks consent.
    Held,
    /// Its entry is in audit mode.
    Audit,
    /// Only a migration makes it, or it waits for one.
    Migration,
    Blocked,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub change: Change,
    pub status: Status,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case", tag = "consent", content = "consent_note")]
pub enum Consent {
    /// By `--allow`.
    Allowed,
    /// By `may_delete_older_than_days`.
    Standing,
    /// `--allow` would give it. The note says why a consent that was given does not count.
    Needed(Option<String>),
    /// No flag gives it: the loss is not the one that was reviewed.
    Refused(String),
}

impl Consent {
    pub fn is_given(&self) -> bool {
        matches!(self, Self::Allowed | Self::Standing)
    }
}

/// A hazard, and whether there is consent to it.
#[derive(Clone, Debug, Serialize)]
pub struct Risk {
    #[serde(flatten)]
    pub hazard: Hazard,
    #[serde(flatten)]
    pub consent: Consent,
    /// False when the cause is a change that `apply` would not make anyway, so that it holds nothing.
    #[serde(skip)]
    pub binding: bool,
}

/// Why a row is blocked, skipped, missing or unknown. The message does not name the table, so that rows group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub message: String,
    pub places: Vec<Place>,
}

impl Reason {
    pub fn new<'a>(message: impl Into<String>, places: impl IntoIterator<Item = &'a Place>) -> Self {
        Self { message: message.into(), places: places.into_iter().cloned().collect() }
    }
}

/// A write that `apply` sent. Its changes hold the previous values.
#[derive(Clone, Debug, Serialize)]
pub struct Sent {
    pub via: Via,
    pub changes: Vec<Change>,
    pub job_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case", tag = "result", content = "error")]
pub enum Outcome {
    /// Written and read back.
    Applied,
    /// Someone else made the change meanwhile, or the policy no longer asks for it.
    Unneeded,
    Failed(String),
    /// A signal stopped the run first.
    NotStarted,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// A table, a dataset, or the selector that found nothing or could not be read.
    pub name: String,
    pub action: Action,
    pub steps: Vec<Step>,
    pub risks: Vec<Risk>,
    pub reasons: Vec<Reason>,
    pub notes: Vec<String>,
    /// What a new or shorter expiration does to the table's rows.
    pub expiry: Option<Expiry>,
    /// What `apply` sends, in order.
    pub writes: Vec<Write>,
    pub migration: Option<Box<Outline>>,
    /// What was seen, and what the policies ask of it.
    pub live: Option<Box<Live>>,
    pub wishes: Vec<Wish>,
    pub sent: Vec<Sent>,
    /// `None` until `apply` has had something to write.
    pub outcome: Option<Outcome>,
}

impl Row {
    pub fn new(name: impl Into<String>, action: Action, reasons: Vec<Reason>) -> Self {
        Self {
            name: name.into(),
            action,
            steps: Vec::new(),
            risks: Vec::new(),
            reasons,
            notes: Vec::new(),
            expiry: None,
            writes: Vec::new(),
            migration: None,
            live: None,
            wishes: Vec::new(),
            sent: Vec::new(),
            outcome: None,
        }
    }

    pub fn unknown(name: impl Into<String>, error: &impl fmt::Display) -> Self {
        Self::new(name, Action::Unknown, vec![Reason::new(error.to_string(), [])])
    }

    pub fn table(&self) -> Option<&Table> {
        self.live.as_ref()?.table.as_ref()
    }

    pub fn is_dataset(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.table.is_none())
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> + Clone {
        self.steps.iter().map(|step| &step.change)
    }

    pub fn changes_with(&self, status: Status) -> impl Iterator<Item = &Change> + Clone {
        self.steps.iter().filter(move |step| step.status == status).map(|step| &step.change)
    }

    pub fn has(&self, status: Status) -> bool {
        self.steps.iter().any(|step| step.status == status)
    }

    /// The table's layout with every change made.
    pub fn wanted(&self) -> Option<Layout> {
        Some(self.table()?.layout.after(self.changes()))
    }

    pub fn first_deletion(&self) -> Option<Date> {
        self.expiry.as_ref()?.first_deletion
    }

    /// The `--allow` flags that this row lacks.
    pub fn flags_needed(&self) -> Vec<String> {
        let needed = self.risks.iter().filter(|risk| matches!(risk.consent, Consent::Needed(_)));
        needed.filter_map(|risk| self.flag_for(risk.hazard.kind)).collect()
    }

    pub fn flag_for(&self, kind: HazardKind) -> Option<String> {
        Some(Allow::flag(kind, &self.live.as_ref()?.target()))
    }

    pub fn is_error(&self) -> bool {
        matches!(self.action, Action::Blocked | Action::Unknown)
            || matches!(self.outcome, Some(Outcome::Failed(_) | Outcome::NotStarted))
    }

    /// Whether a difference is left, after whatever was applied.
    pub fn differs(&self) -> bool {
        match self.action {
            Action::Migrate | Action::Missing => true,
            Action::Update => match self.outcome {
                Some(Outcome::Unneeded) => false,
                Some(Outcome::Applied) => self.steps.iter().any(|step| step.status != Status::Ready),
                Some(Outcome::Failed(_) | Outcome::NotStarted) | None => true,
            },
            Action::Blocked | Action::Unknown | Action::Skipped => false,
        }
    }
}

/// The exact statement or request of a write.
pub fn statement(write: &Write) -> String {
    match (write.via, &write.target) {
        (Via::Ddl, target) => sql::set_options(target, &write.changes),
        (Via::Api, Target::Table(name)) => format!("tables.patch {name} {}", write.patch_body()),
        (Via::Api, Target::Dataset(name)) => format!("datasets.patch {name} {}", write.patch_body()),
    }
}
