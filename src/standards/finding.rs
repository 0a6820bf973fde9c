//! What a check found, as data. Every format is rendered from these values.

use jiff::{Timestamp, civil::Date};
use serde::Serialize;

use crate::{
    migrate::WorkTable,
    model::DatasetRef,
    policy::{Place, Severity},
    warehouse::Source,
};

#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    pub source: Source,
    pub as_of: Timestamp,
    /// One that the caller may not see is not among them.
    pub datasets_seen: Vec<DatasetRef>,
    pub summary: Summary,
    /// Sorted by table, then by standard.
    pub findings: Vec<Finding>,
    pub unknown: Vec<Unknown>,
    /// In the order written.
    pub standards: Vec<Tally>,
    pub waivers: Vec<WaiverUse>,
    pub backups: Vec<WorkTable>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// Tables that a standard selects.
    pub tables: usize,
    /// Findings that are neither waived nor undecided.
    pub errors: usize,
    pub warnings: usize,
    pub waived: usize,
    /// Verdicts that could not be reached, and names that could not be read.
    pub unknown: usize,
    pub bytes_billed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub standard: String,
    /// A table's full name, or a pattern for a family of shards.
    pub table: String,
    pub severity: Severity,
    pub waived: bool,
    /// The standard failed on this table, so it neither passes nor is known to be broken.
    pub undecided: bool,
    pub message: String,
    /// Lines of a policy entry that end the finding.
    pub fix: Vec<String>,
    /// The line of the policy that gives the table the value at fault.
    pub policy: Option<Place>,
    /// The position in [`Audit::waivers`] of the waiver that excuses it.
    pub waiver: Option<usize>,
}

/// Tables about which nothing may be concluded, for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unknown {
    /// `None` where the tables could not be read at all.
    pub standard: Option<String>,
    pub reason: String,
    /// Names, or patterns where a listing failed.
    pub tables: Vec<String>,
}

/// A standard, and how its tables fared.
#[derive(Clone, Debug, Serialize)]
pub struct Tally {
    pub name: String,
    /// `None` for an `assert`.
    pub rule: Option<&'static str>,
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    pub problem: String,
    pub remedy: Option<&'static str>,
    pub tables: usize,
    /// Unwaived findings. A family of shards is one.
    pub broken: usize,
    pub waived: usize,
    pub unknown: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct WaiverUse {
    pub standard: String,
    pub tables: Vec<String>,
    pub owner: String,
    pub reason: String,
    pub until: Date,
    #[serde(flatten)]
    pub place: Place,
    pub status: WaiverStatus,
    pub findings: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaiverStatus {
    Used,
    /// Every table that it names was judged, and none needs it.
    Unused,
    Expired,
    /// It is outside its standard's folder.
    Misplaced,
    /// The run did not judge every table that it names.
    NotChecked,
}

impl Finding {
    /// Whether it is known to be broken, and nothing excuses it.
    pub fn stands(&self) -> bool {
        !self.waived && !self.undecided
    }
}

impl WaiverUse {
    /// What its owner should hear, if anything.
    pub fn complaint(&self) -> Option<String> {
        let state = match self.status {
            WaiverStatus::Used | WaiverStatus::NotChecked => return None,
            WaiverStatus::Unused => "is unused; remove it".to_owned(),
            WaiverStatus::Expired => format!("expired on {} and waives nothing; renew or remove it", self.until),
            WaiverStatus::Misplaced => "is outside its standard's folder and waives nothing".to_owned(),
        };
        let tables = crate::text::some_of(&self.tables, 3);
        Some(format!("the waiver of {} for {tables} (owner: {}) {state}", self.standard, self.owner))
    }
}
