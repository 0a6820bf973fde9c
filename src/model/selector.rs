//! `[project.]dataset.table` with `*` and `?`: how policies, standards and the command line pick tables.

use std::{fmt, str::FromStr};

use wildmatch::WildMatch;

use super::{DatasetRef, NameError, TableRef, fold_case, name::Parts};

/// How a dataset compares its own name and its tables' names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Case {
    #[default]
    Sensitive,
    Insensitive,
}

/// One part of a name, in which `*` is any text and `?` is one character.
#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    text: Box<str>,
    /// As typed and case-folded; absent for a plain name.
    wild: Option<Box<[WildMatch; 2]>>,
}

impl Eq for Glob {}

impl Glob {
    pub fn new(text: &str) -> Self {
        let compile = || Box::new([WildMatch::new(text), WildMatch::new(&fold_case(text))]);
        Self { text: text.into(), wild: text.contains(['*', '?']).then(compile) }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name, unless this is a pattern.
    pub fn literal(&self) -> Option<&str> {
        self.wild.is_none().then_some(&self.text)
    }

    pub fn matches_everything(&self) -> bool {
        self.text.chars().all(|c| c == '*')
    }

    pub fn matches(&self, name: &str, case: Case) -> bool {
        match (&self.wild, case) {
            (None, Case::Sensitive) => *self.text == *name,
            (None, Case::Insensitive) if self.text.is_ascii() && name.is_ascii() => {
                self.text.eq_ignore_ascii_case(name)
            }
            (None, Case::Insensitive) => fold_case(&self.text) == fold_case(name),
            (Some(wild), Case::Sensitive) => wild[0].matches(name),
            (Some(wild), Case::Insensitive) => wild[1].matches(&fold_case(name)),
        }
    }

    /// A glob that matches at least what both do, or `None` when no name can match both.
    fn narrow<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        match (self.literal(), other.literal()) {
            (Some(name), _) => other.matches(name, Case::Insensitive).then_some(self),
            (None, Some(name)) => self.matches(name, Case::Insensitive).then_some(other),
            (None, None) => Some(if other.matches_everything() { self } else { other }),
        }
    }
}

/// A set of tables. Without a project it matches in every project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub project: Option<Box<str>>,
    pub dataset: Glob,
    pub table: Glob,
}

impl Selector {
    /// Reads `[project.]dataset`, as every table of those datasets.
    pub fn parse_dataset(typed: &str) -> Result<Self, NameError> {
        Parts::of_dataset(typed).map(Self::from_parts)
    }

    fn from_parts(parts: Parts) -> Self {
        Self {
            project: parts.project.map(Into::into),
            dataset: Glob::new(&parts.dataset),
            table: Glob::new(&parts.table),
        }
    }

    /// Fills in the project where none was typed.
    #[must_use]
    pub fn or_project(mut self, project: Option<&str>) -> Self {
        self.project = self.project.or_else(|| project.map(Into::into));
        self
    }

    pub fn is_exact(&self) -> bool {
        self.dataset.literal().is_some() && self.table.literal().is_some()
    }

    /// The one table that this names, if it has a project and no pattern.
    pub fn as_table(&self) -> Option<TableRef> {
        Some(TableRef::new(self.project.as_deref()?, self.dataset.literal()?, self.table.literal()?))
    }

    /// The one dataset that this names outright.
    pub fn as_dataset(&self) -> Option<DatasetRef> {
        Some(DatasetRef::new(self.project.as_deref()?, self.dataset.literal()?))
    }

    fn covers_project(&self, project: &str) -> bool {
        self.project.as_deref().is_none_or(|own| own == project)
    }

    pub fn matches(&self, name: &TableRef, case: Case) -> bool {
        self.covers_project(name.project())
            && self.dataset.matches(name.dataset(), case)
            && self.table.matches(name.table(), case)
    }

    /// Whether this could match a table of that dataset.
    pub fn reaches(&self, name: &DatasetRef, case: Case) -> bool {
        self.covers_project(name.project()) && self.dataset.matches(name.dataset(), case)
    }

    /// Whether this takes in the dataset as a whole, and so its own settings too.
    pub fn covers_dataset(&self, name: &DatasetRef, case: Case) -> bool {
        self.reaches(name, case) && self.table.matches_everything()
    }

    /// A selector that matches at least what both do, or `None` when no table can match both.
    pub fn narrow(&self, other: &Self) -> Option<Self> {
        if other.project.as_deref().is_some_and(|project| !self.covers_project(project)) {
            return None;
        }
        let (dataset, table) = (self.dataset.narrow(&other.dataset)?, self.table.narrow(&other.table)?);
        Some(Self {
            project: self.project.clone().or_else(|| other.project.clone()),
            dataset: dataset.clone(),
            table: table.clone(),
        })
    }
}

impl From<&TableRef> for Selector {
    fn from(name: &TableRef) -> Self {
        Self {
            project: Some(name.project().into()),
            dataset: Glob::new(name.dataset()),
            table: Glob::new(name.table()),
        }
    }
}

impl FromStr for Selector {
    type Err = NameError;

    fn from_str(typed: &str) -> Result<Self, NameError> {
        Parts::of_table(typed).map(Self::from_parts)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(project) = &self.project {
            write!(f, "{project}.")?;
        }
        write!(f, "{}.{}", self.dataset.as_str(), self.table.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &str, name: &str, case: Case) -> bool {
        selector.parse::<Selector>().unwrap().matches(&name.parse().unwrap(), case)
    }

    #[test]
    fn a_question_mark_is_one_character_not_one_byte() {
        assert!(matches("d.日?", "p.d.日本", Case::Sensitive));
        assert!(!matches("d.日???", "p.d.日本", Case::Sensitive));
    }

    #[test]
    fn case_counts_unless_the_dataset_says_otherwise() {
        assert!(!matches("logs.Ev*", "p.logs.events", Case::Sensitive));
        assert!(matches("LOGS.Ev*", "p.logs.events", Case::Insensitive));
    }

    #[test]
    fn narrowing_keeps_the_tighter_part() {
        let narrow =
            |a: &str, b: &str| a.parse::<Selector>().unwrap().narrow(&b.parse().unwrap()).map(|both| both.to_string());
        assert_eq!(narrow("p.logs_*.*", "logs_app.*").as_deref(), Some("p.logs_app.*"));
        assert_eq!(narrow("p.d.t", "*.*").as_deref(), Some("p.d.t"));
        assert_eq!(narrow("p.d.t", "q.d.t"), None);
        assert_eq!(narrow("p.d.a*", "d.b"), None);
    }
}
