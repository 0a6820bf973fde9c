//! Names of projects, datasets and tables, and the spellings that people use for them.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// Starts the name of every table that a migration makes.
pub const WORK_TABLE_PREFIX: &str = "__bqpolicy_";

const MAX_NAME_BYTES: usize = 1024;

/// Why some text is not a name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NameError(pub(super) String);

/// `project.dataset`. Sorts as its text does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DatasetRef {
    text: Arc<str>,
    dataset_at: usize,
}

impl DatasetRef {
    pub fn new(project: &str, dataset: &str) -> Self {
        Self { text: [project, ".", dataset].concat().into(), dataset_at: project.len() + 1 }
    }

    pub fn project(&self) -> &str {
        &self.text[..self.dataset_at - 1]
    }

    pub fn dataset(&self) -> &str {
        &self.text[self.dataset_at..]
    }

    pub fn table(&self, table: &str) -> TableRef {
        TableRef::new(self.project(), self.dataset(), table)
    }

    /// Stands for the dataset among selectors whose table part is `*`.
    pub fn any_table(&self) -> TableRef {
        self.table("*")
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// `project.dataset.table`. Sorts as its text does, and is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TableRef {
    text: Arc<str>,
    dataset_at: usize,
    table_at: usize,
}

impl TableRef {
    pub fn new(project: &str, dataset: &str, table: &str) -> Self {
        Self {
            text: [project, ".", dataset, ".", table].concat().into(),
            dataset_at: project.len() + 1,
            table_at: project.len() + dataset.len() + 2,
        }
    }

    pub fn project(&self) -> &str {
        &self.text[..self.dataset_at - 1]
    }

    pub fn dataset(&self) -> &str {
        &self.text[self.dataset_at..self.table_at - 1]
    }

    pub fn table(&self) -> &str {
        &self.text[self.table_at..]
    }

    pub fn dataset_ref(&self) -> DatasetRef {
        DatasetRef::new(self.project(), self.dataset())
    }

    /// Another table of the same dataset.
    pub fn sibling(&self, table: &str) -> Self {
        Self::new(self.project(), self.dataset(), table)
    }

    pub fn is_work_table(&self) -> bool {
        self.table().starts_with(WORK_TABLE_PREFIX)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// What a write is aimed at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Table(TableRef),
    Dataset(DatasetRef),
}

impl Target {
    pub fn project(&self) -> &str {
        match self {
            Self::Table(name) => name.project(),
            Self::Dataset(name) => name.project(),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Table(name) => name.as_str(),
            Self::Dataset(name) => name.as_str(),
        }
    }
}

/// A name taken apart. `dataset` and `table` may hold `*` and `?`.
pub(super) struct Parts {
    pub project: Option<String>,
    pub dataset: String,
    pub table: String,
}

impl Parts {
    /// Reads `[project.]dataset.table`, splitting from the right because a domain-scoped
    /// project (`example.com:legacy`) has a dot of its own.
    pub fn of_table(typed: &str) -> Result<Self, NameError> {
        let text = unwrap_name(typed);
        let Some((rest, table)) = text.rsplit_once('.') else {
            return Err(NameError(format!(
                "{typed:?} is not a table name: write [project.]dataset.table, or dataset.* for every table"
            )));
        };
        check_part("table", table, is_table_char)?;
        Ok(Self { table: table.to_owned(), ..Self::of_dataset(rest)? })
    }

    /// Reads `[project.]dataset`; the table is `*`.
    pub fn of_dataset(typed: &str) -> Result<Self, NameError> {
        let text = unwrap_name(typed);
        let (project, dataset) = match text.rsplit_once(['.', ':']) {
            Some((project, dataset)) => (Some(parse_project(project)?), dataset),
            None => (None, text.as_str()),
        };
        check_part("dataset", dataset, |c| c.is_ascii_alphanumeric() || c == '_').map_err(|error| {
            if project.is_none() && dataset.contains('-') {
                NameError(format!("{error}; if that is a project, the dataset is missing: project.dataset.table"))
            } else {
                error
            }
        })?;
        Ok(Self { project, dataset: dataset.to_owned(), table: "*".to_owned() })
    }
}

/// Drops what surrounds a name in SQL, in legacy SQL and in a resource path.
fn unwrap_name(typed: &str) -> String {
    let text = typed.trim();
    let text = text.strip_prefix('[').and_then(|t| t.strip_suffix(']')).unwrap_or(text);
    match text.strip_prefix("projects/") {
        Some(path) => path.replacen("/datasets/", ".", 1).replacen("/tables/", ".", 1),
        None => text.replace('`', ""),
    }
}

fn is_table_char(c: char) -> bool {
    use GeneralCategory::{ConnectorPunctuation, DashPunctuation, SpaceSeparator};
    use GeneralCategoryGroup::{Letter, Mark, Number};
    c.is_ascii_alphanumeric()
        || c == '_'
        || matches!(c.general_category_group(), Letter | Mark | Number)
        || matches!(c.general_category(), ConnectorPunctuation | DashPunctuation | SpaceSeparator)
}

fn check_part(what: &str, part: &str, legal: impl Fn(char) -> bool) -> Result<(), NameError> {
    if part.is_empty() {
        return Err(NameError(format!("the {what} name is empty")));
    }
    if part.len() > MAX_NAME_BYTES {
        return Err(NameError(format!("the {what} name is longer than BigQuery's {MAX_NAME_BYTES} bytes")));
    }
    match part.chars().find(|&c| !legal(c) && c != '*' && c != '?') {
        Some(c) => Err(NameError(format!("{c:?} cannot be part of a {what} name, in {part:?}"))),
        None => Ok(()),
    }
}

/// A project ID, in lower case as Google keeps it.
pub fn parse_project(typed: &str) -> Result<String, NameError> {
    let project = typed.trim().trim_matches('`').to_ascii_lowercase();
    if project.contains(['*', '?']) {
        return Err(NameError(format!("a project cannot be a pattern, in {typed:?}: name each project")));
    }
    let word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let legal = match project.split_once(':') {
        Some((domain, id)) => domain.split('.').all(word) && word(id),
        None => word(&project),
    };
    if !legal {
        return Err(NameError(format!(
            "{typed:?} is not a project ID: one has letters, digits and hyphens, and a full name has three parts"
        )));
    }
    Ok(project)
}

fn exact_project(typed: &str, parts: &Parts) -> Result<String, NameError> {
    if typed.contains(['*', '?']) {
        return Err(NameError(format!("{typed:?} is a pattern, and one name is needed here")));
    }
    parts.project.clone().ok_or_else(|| NameError(format!("{typed:?} needs its project in front")))
}

impl FromStr for TableRef {
    type Err = NameError;

    fn from_str(typed: &str) -> Result<Self, NameError> {
        let parts = Parts::of_table(typed)?;
        Ok(Self::new(&exact_project(typed, &parts)?, &parts.dataset, &parts.table))
    }
}

impl FromStr for DatasetRef {
    type Err = NameError;

    fn from_str(typed: &str) -> Result<Self, NameError> {
        let parts = Parts::of_dataset(typed)?;
        Ok(Self::new(&exact_project(typed, &parts)?, &parts.dataset))
    }
}

macro_rules! as_text {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl From<$name> for String {
            fn from(name: $name) -> String {
                name.as_str().to_owned()
            }
        }
    )*};
}
as_text!(DatasetRef, TableRef, Target);

impl TryFrom<String> for TableRef {
    type Error = NameError;

    /// Stored names are exact, so a table name that ends in a space keeps it.
    fn try_from(text: String) -> Result<Self, NameError> {
        format!("`{text}`").parse()
    }
}

impl TryFrom<String> for DatasetRef {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_table() {
        for typed in [
            "acme-prod.d.t",
            "acme-prod:d.t",
            "`acme-prod.d.t`",
            "`acme-prod`.`d`.t",
            " Acme-Prod.d.t ",
            "[acme-prod:d.t]",
            "projects/acme-prod/datasets/d/tables/t",
        ] {
            assert_eq!(typed.parse(), Ok(TableRef::new("acme-prod", "d", "t")), "{typed}");
        }
    }

    #[test]
    fn a_domain_scoped_project_keeps_its_dot() {
        for typed in ["example.com:legacy.d.日本 語-x", "example.com:legacy:d.日本 語-x"] {
            assert_eq!(typed.parse(), Ok(TableRef::new("example.com:legacy", "d", "日本 語-x")));
        }
    }

    #[test]
    fn what_is_no_name_is_refused_with_the_cause() {
        for (typed, cause) in [
            ("t", "dataset.table"),
            ("a.b.c.d", "three parts"),
            ("p*.d.t", "pattern"),
            ("p.d.t$20260101", "'$'"),
            ("acme-prod.d", "dataset is missing"),
            ("p..t", "empty"),
            ("d.t", "project"),
        ] {
            let error = typed.parse::<TableRef>().unwrap_err().to_string();
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}
