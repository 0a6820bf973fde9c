//! A plan in figures, which every format and the operator's metrics share.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Action, Outcome, Plan, Row, Status};
use crate::model::Loss;

/// A row in one word, most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Failed,
    NotStarted,
    Unknown,
    Blocked,
    Held,
    Applied,
    Update,
    Migrate,
    Audit,
    Missing,
    Unneeded,
    Skipped,
}

impl Row {
    pub fn state(&self) -> State {
        match (&self.outcome, self.action) {
            (Some(Outcome::Failed(_)), _) => State::Failed,
            (Some(Outcome::NotStarted), _) => State::NotStarted,
            (Some(Outcome::Unneeded), Action::Update) => State::Unneeded,
            (_, Action::Unknown) => State::Unknown,
            (_, Action::Blocked) => State::Blocked,
            (_, Action::Missing) => State::Missing,
            (_, Action::Skipped) => State::Skipped,
            _ if self.has(Status::Held) => State::Held,
            (_, Action::Migrate) => State::Migrate,
            (Some(Outcome::Applied), Action::Update) => State::Applied,
            (None, Action::Update) if self.has(Status::Ready) => State::Update,
            (None, Action::Update) => State::Audit,
        }
    }

    /// The rows that this row's changes are measured to delete.
    pub fn loss(&self) -> Option<Loss> {
        self.risks.iter().find_map(|risk| risk.hazard.loss)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// Live tables that a policy selects.
    pub tables: usize,
    pub in_sync: usize,
    /// Rows by state; a state with none is left out.
    pub states: BTreeMap<State, usize>,
    /// What the plan's expirations are measured to delete, held ones included.
    pub loss: Loss,
    pub storage_dollars_per_month: f64,
    pub bytes_billed: u64,
}

impl Plan {
    pub fn summary(&self) -> Summary {
        let mut states = BTreeMap::new();
        self.rows.iter().for_each(|row| *states.entry(row.state()).or_default() += 1);
        let loss: Loss = self.rows.iter().filter_map(Row::loss).sum();
        Summary {
            tables: self.in_sync + self.rows.iter().filter_map(Row::table).count(),
            in_sync: self.in_sync,
            states,
            loss,
            storage_dollars_per_month: (self.options.prices.monthly_storage(loss.bytes) * 100.0).round() / 100.0,
            bytes_billed: self.bytes_billed,
        }
    }
}
