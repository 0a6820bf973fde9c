//! From policies and live tables to a [`Plan`].
//!
//! `survey` pairs tables with entries, `diff` finds what differs, `loss` and `risk` say what that endangers,
//! and `gate` decides what may be written. All of those are pure; `planner` does the reading between them.

mod diff;
mod gate;
mod lapse;
mod legal;
mod loss;
mod migrations;
mod planner;
mod risk;
mod row;
mod saved;
mod selection;
mod summary;
mod survey;

use jiff::Timestamp;

pub use gate::writes;
pub use loss::{Expiry, Measure, describe as describe_loss};
pub use planner::Planner;
pub use row::{Action, Consent, Live, Outcome, Reason, Risk, Row, Sent, Status, Step, statement};
pub use saved::{SavedPlan, Stale};
pub use selection::Selection;
pub use summary::{State, Summary};

use crate::{
    migrate::WorkTable,
    model::{Allow, DatasetRef, Via},
    warehouse::Source,
    workload,
};

/// How much a plan finds out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    /// Lists and gets only, as in `drift`: nothing is measured, so no row gets a write.
    Differences,
    /// Standards, measured loss and job history too.
    #[default]
    Hazards,
}

/// In US dollars; the defaults are Google's US list prices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub per_tib_scanned: f64,
    pub per_gib_month: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self { per_tib_scanned: 6.25, per_gib_month: 0.02 }
    }
}

impl Prices {
    pub fn monthly_storage(&self, bytes: u64) -> f64 {
        bytes as f64 / f64::from(1 << 30) * self.per_gib_month
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selection: Selection,
    pub depth: Depth,
    pub allows: Vec<Allow>,
    pub via: Via,
    pub workload: workload::Options,
    pub prices: Prices,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub source: Source,
    /// The time that the facts are as of.
    pub at: Timestamp,
    pub options: Options,
    /// The datasets that were seen. One that the caller may not see is not among them.
    pub datasets: Vec<DatasetRef>,
    /// Governed tables with no row.
    pub in_sync: usize,
    /// Sorted by name.
    pub rows: Vec<Row>,
    /// Migration backups that await `migrate finish`.
    pub backups: Vec<WorkTable>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub bytes_billed: u64,
}

impl Plan {
    pub fn has_errors(&self) -> bool {
        self.rows.iter().any(Row::is_error)
    }

    pub fn has_differences(&self) -> bool {
        self.rows.iter().any(Row::differs)
    }

    pub fn has_writes(&self) -> bool {
        self.rows.iter().any(|row| !row.writes.is_empty())
    }

    pub fn sort(&mut self) {
        self.rows.sort_by(|a, b| a.name.cmp(&b.name));
    }
}
