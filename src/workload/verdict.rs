//! Whether a query filters on a column in a way that prunes partitions, and if not, why.
//!
//! The rules are those of <https://docs.cloud.google.com/bigquery/docs/querying-partitioned-tables>.

use serde::{Deserialize, Serialize};

/// Ordered from worst to best: of two conditions that both hold the greater counts, and of two
/// reads of one table the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    NoPredicate,
    JoinValue,
    Function,
    SubqueryValue,
    WrongType,
    Or,
    AfterLimit,

    NotFetched,
    TooLarge,
    Unparsed,
    HiddenSource,
    UnknownValue,
    Conditional,
    Pushdown,
    Inferred,
    OnlyInOn,

    Filtered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// A required filter refuses it.
    Unfiltered,
    /// Only BigQuery can tell.
    Uncertain,
    Filtered,
}

impl Verdict {
    pub fn class(self) -> Class {
        match self {
            Self::Filtered => Class::Filtered,
            _ if self <= Self::AfterLimit => Class::Unfiltered,
            _ => Class::Uncertain,
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::NoPredicate => "no predicate on the column",
            Self::JoinValue => "a join or another column as the value",
            Self::Function => "a function that does not prune",
            Self::SubqueryValue => "a subquery as the value",
            Self::WrongType => "a parameter or value of the wrong type",
            Self::Or => "OR with another column",
            Self::AfterLimit => "a predicate that comes after LIMIT or QUALIFY",
            Self::NotFetched => "beyond the cap on job history",
            Self::TooLarge => "SQL too large or deep to analyse",
            Self::Unparsed => "SQL that does not parse",
            Self::HiddenSource => "a view or routine that could not be followed",
            Self::UnknownValue => "a value that may not be constant",
            Self::Conditional => "a predicate that a parameter can switch off",
            Self::Pushdown => "a predicate that may not reach the table",
            Self::Inferred => "a predicate only on the other side of a join",
            Self::OnlyInOn => "a predicate only in ON",
            Self::Filtered => "filtered",
        }
    }

    /// What the query's author can do about it.
    pub fn remedy(self, column: &str) -> String {
        match self {
            Self::NoPredicate => format!("add a WHERE condition that compares {column} with a constant"),
            Self::JoinValue | Self::Inferred => format!("give {column} a constant range of its own beside the join"),
            Self::Function => format!("compare the bare {column} with a range, and move the function to the value"),
            Self::SubqueryValue | Self::UnknownValue => {
                format!("put the value in a script variable (DECLARE) and compare {column} with that")
            }
            Self::WrongType => format!("cast the value to the type of {column}"),
            Self::Or | Self::Conditional => format!("AND a range on {column} with the whole condition"),
            Self::AfterLimit | Self::Pushdown | Self::OnlyInOn => {
                format!("filter on {column} in the WHERE of the SELECT that reads the table")
            }
            Self::NotFetched => "select fewer tables, so that their history fits".to_owned(),
            Self::TooLarge | Self::Unparsed | Self::HiddenSource => {
                "dry-run it against a copy of the table that requires the filter".to_owned()
            }
            Self::Filtered => "nothing".to_owned(),
        }
    }
}
