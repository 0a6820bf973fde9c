//! Which tool writes a table, and what that tool does once someone else changes the table.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    Subject, Verdict,
    record::{Usage, WriteKind},
};
use crate::model::{Granularity, Partitioning, Table, fold_case};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Dbt,
    Dataform,
    Airbyte,
    Fivetran,
    Terraform,
    ConfigConnector,
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Dbt => "dbt",
            Self::Dataform => "Dataform",
            Self::Airbyte => "Airbyte",
            Self::Fivetran => "Fivetran",
            Self::Terraform => "Terraform",
            Self::ConfigConnector => "Config Connector",
        })
    }
}

impl Tool {
    /// The tool that a word of this text names, as in `dbt_invocation_id` or `managed-by-cnrm`.
    pub(super) fn named_in(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace(['_', '-'], " ").replace("config connector", "cnrm");
        text.split(|c: char| !c.is_ascii_alphanumeric()).find_map(|word| match word {
            "dbt" => Some(Self::Dbt),
            "dataform" => Some(Self::Dataform),
            "airbyte" => Some(Self::Airbyte),
            "fivetran" => Some(Self::Fivetran),
            "terraform" | "opentofu" => Some(Self::Terraform),
            "cnrm" | "configconnector" => Some(Self::ConfigConnector),
            _ => None,
        })
    }

    /// A value counts only under a key that tells of ownership: `source: fivetran` may describe a table downstream.
    pub(super) fn of_label(key: &str, value: &str) -> Option<Self> {
        const OWNERSHIP: [&str; 9] =
            ["manage", "created", "provision", "generated", "built", "owner", "writer", "tool", "app"];
        let by_value = || Self::named_in(value).filter(|_| OWNERSHIP.iter().any(|word| key.contains(word)));
        Self::named_in(key).filter(|_| value != "false").or_else(by_value)
    }

    fn of_column(name: &str) -> Option<Self> {
        match fold_case(name).as_str() {
            name if name.starts_with("_airbyte_") => Some(Self::Airbyte),
            name if name.starts_with("_fivetran_") => Some(Self::Fivetran),
            "dbt_scd_id" => Some(Self::Dbt),
            _ => None,
        }
    }
}

/// A tool, or with `None` the jobs of no known tool.
#[derive(Debug)]
pub(super) struct Writer<'a> {
    pub tool: Option<Tool>,
    /// The column or label that shows it.
    mark: Option<String>,
    /// Its writes to the table.
    pub jobs: Vec<&'a Usage>,
}

/// What a writer does after a change, as the rest of a sentence that begins with its name.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Reaction {
    /// It fails, or rebuilds the table.
    Breaks(&'static str),
    Notable(&'static str),
}

pub(super) fn writers<'a>(table: &Table, history: impl IntoIterator<Item = &'a Usage>) -> Vec<Writer<'a>> {
    let mut found = BTreeMap::new();
    let unseen = |tool| Writer { tool, mark: None, jobs: Vec::new() };
    for usage in history.into_iter().filter(|usage| usage.writes.is_some()) {
        found.entry(usage.tool).or_insert_with(|| unseen(usage.tool)).jobs.push(usage);
    }
    // A model that selects `*` inherits its source's `_airbyte_*` columns without being Airbyte's table.
    let modelled = [Tool::Dbt, Tool::Dataform]
        .iter()
        .any(|&tool| found.get(&Some(tool)).is_some_and(|writer| writer.does(WriteKind::Replace)));
    let columns = (table.columns().into_iter().flatten().filter(|_| !modelled))
        .filter_map(|column| Some((Tool::of_column(column.name.as_str())?, format!("the column {}", column.name))));
    let labels =
        table.labels.iter().filter_map(|(key, value)| Some((Tool::of_label(key, value)?, format!("the label {key}"))));
    for (tool, mark) in columns.chain(labels) {
        found.entry(Some(tool)).or_insert_with(|| unseen(Some(tool))).mark.get_or_insert(mark);
    }
    found.into_values().collect()
}

impl Writer<'_> {
    fn runs(&self, how: WriteKind) -> u64 {
        let usages = self.jobs.iter().filter(|usage| usage.writes.is_some_and(|writing| writing.how == how));
        usages.fold(0, |sum, usage| sum.saturating_add(usage.jobs))
    }

    fn does(&self, how: WriteKind) -> bool {
        self.runs(how) > 0
    }

    /// The subject of a sentence, with the evidence.
    pub fn describe(&self) -> String {
        match (self.tool, &self.mark) {
            (None, _) => "a job that writes this table".to_owned(),
            (Some(tool), Some(mark)) => format!("{tool} (seen by {mark})"),
            (Some(tool), None) => format!("{tool} (seen in job history)"),
        }
    }

    pub fn reactions(&self, subject: &Subject<'_>) -> Vec<Reaction> {
        let layout = (subject.repartitions() || subject.reclusters()).then(|| self.to_layout(subject));
        let filter = subject.newly_required_column().map(|column| self.to_filter(column));
        let (live, wanted) = (&subject.table.layout, subject.wanted);
        let options = (live.require_filter != wanted.require_filter || !live.expiration.matches(wanted.expiration))
            .then(|| self.to_options());
        let mut reactions: Vec<_> = [layout, filter, options].into_iter().flatten().flatten().collect();
        reactions.dedup();
        reactions
    }

    fn to_layout(&self, subject: &Subject<'_>) -> Option<Reaction> {
        use Reaction::{Breaks, Notable};
        // Known by a mark alone, a model may be of either kind.
        let replaces = self.does(WriteKind::Replace) || self.jobs.is_empty();
        let repartitions = subject.repartitions();
        let airbytes = Partitioning::Column { field: "_airbyte_extracted_at".into(), granularity: Granularity::Day };
        Some(match self.tool {
            Some(Tool::Dbt) if replaces => {
                Breaks("drops and rebuilds a table whose partitioning or clustering differs from its model's")
            }
            // One such statement may just be how the table was made.
            None if self.runs(WriteKind::Replace) == 1 => Notable("fails if its CREATE OR REPLACE runs again"),
            Some(Tool::Dataform) | None if replaces => {
                Breaks("would fail: BigQuery refuses CREATE OR REPLACE over a table with another layout")
            }
            Some(Tool::Dbt | Tool::Dataform) if repartitions => {
                Breaks("writes incrementally by its model's partitioning, and can fail or rebuild the table on another")
            }
            Some(Tool::Dbt) => Notable("puts its model's clustering back at a full refresh"),
            Some(Tool::Dataform) => Notable("fails at a full refresh unless its model states the same clustering"),
            Some(Tool::Airbyte) if !subject.reclusters() && subject.wanted.partitioning == airbytes => return None,
            Some(Tool::Airbyte) => {
                Breaks("recreates a table that is not daily on _airbyte_extracted_at and clustered on its own columns")
            }
            Some(Tool::Fivetran) => Notable("may not keep this layout through a re-sync"),
            Some(Tool::Terraform) if repartitions => {
                Breaks("destroys and recreates a table whose partitioning differs from its configuration")
            }
            Some(Tool::ConfigConnector) if repartitions => {
                Breaks("would fail to reconcile: BigQuery refuses to put its partitioning back")
            }
            Some(Tool::Terraform | Tool::ConfigConnector) => return self.to_options(),
            None if self.does(WriteKind::Job) => Notable("fails if it states the old partitioning or clustering"),
            None => return None,
        })
    }

    fn to_filter(&self, column: &str) -> Option<Reaction> {
        use Reaction::{Breaks, Notable};
        let refused = self.jobs.iter().any(|usage| usage.verdict(column).is_some_and(|v| v != Verdict::Filtered));
        let unseen = self.jobs.is_empty();
        Some(match self.tool? {
            Tool::Terraform | Tool::ConfigConnector => return None,
            Tool::Dbt if refused || unseen => Breaks(
                "can fail its incremental merge: it adds a partition predicate only when its own config requires one",
            ),
            _ if refused => Breaks("would fail: its writes read the table without a sure partition filter"),
            Tool::Fivetran if unseen => Breaks("can fail: it merges by primary key, with no partition filter"),
            Tool::Dataform | Tool::Airbyte if unseen => {
                Notable("fails if it merges rows by key without a partition filter; none of its jobs was seen")
            }
            Tool::Dbt | Tool::Dataform | Tool::Airbyte | Tool::Fivetran => return None,
        })
    }

    fn to_options(&self) -> Option<Reaction> {
        match self.tool {
            Some(Tool::Terraform | Tool::ConfigConnector) => Some(Reaction::Notable("puts its own values back")),
            _ if self.does(WriteKind::Replace) => {
                Some(Reaction::Notable("replaces the table at every run, which loses options that it does not state"))
            }
            Some(Tool::Dbt | Tool::Dataform) => {
                Some(Reaction::Notable("loses options that its model lacks whenever it replaces the table"))
            }
            Some(Tool::Airbyte | Tool::Fivetran) | None => None,
        }
    }
}
