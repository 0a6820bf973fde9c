//! `--allow KIND[=PATTERN]`: consent to one kind of hazard.

use std::str::FromStr;

use super::{Case, HazardKind, Selector, Target};
use crate::text::{shell_word, typed_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allow {
    pub kind: HazardKind,
    /// `None` covers every table of the run.
    pub pattern: Option<Selector>,
}

impl Allow {
    /// A dataset's own setting is covered by a pattern that takes in all its tables.
    pub fn covers(&self, kind: HazardKind, target: &Target, case: Case) -> bool {
        self.kind == kind
            && self.pattern.as_ref().is_none_or(|pattern| match target {
                Target::Table(name) => pattern.matches(name, case),
                Target::Dataset(name) => pattern.covers_dataset(name, case),
            })
    }

    /// The narrowest flag that covers this hazard, ready for a shell.
    pub fn flag(kind: HazardKind, target: &Target) -> String {
        let tables = if matches!(target, Target::Dataset(_)) { ".*" } else { "" };
        format!("--allow {}", shell_word(&format!("{kind}={}{tables}", typed_name(target.as_str()))))
    }
}

impl FromStr for Allow {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (name, pattern) = typed.split_once('=').map_or((typed, None), |(name, pattern)| (name, Some(pattern)));
        let kind = (HazardKind::ALL.into_iter())
            .find(|kind| kind.name().eq_ignore_ascii_case(&name.replace('_', "-")))
            .ok_or_else(|| format!("the hazards are {}", HazardKind::ALL.map(HazardKind::name).join(", ")))?;
        let pattern = pattern.map(str::parse::<Selector>).transpose().map_err(|error| error.to_string())?;
        Ok(Self { kind, pattern })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consent_is_for_one_kind_and_the_tables_named() {
        let allow: Allow = "deletes-data=d.a*".parse().unwrap();
        let covers = |kind, name: &str| allow.covers(kind, &Target::Table(name.parse().unwrap()), Case::Sensitive);
        assert!(covers(HazardKind::DeletesData, "p.d.audit"));
        assert!(!covers(HazardKind::DeletesData, "p.d.ledger"));
        assert!(!covers(HazardKind::BreaksQueries, "p.d.audit"));
        assert!(!allow.covers(HazardKind::DeletesData, &Target::Dataset("p.d".parse().unwrap()), Case::Sensitive));
    }

    #[test]
    fn the_flag_for_a_name_that_ends_in_a_space_is_not_the_flag_for_its_neighbour() {
        let target = Target::Table(crate::model::TableRef::new("p", "d", "t "));
        assert_eq!(Allow::flag(HazardKind::DeletesData, &target), "--allow 'deletes-data=`p.d.t `'");
    }

    #[test]
    fn an_empty_pattern_is_not_consent_to_everything() {
        assert!("deletes-data=".parse::<Allow>().is_err());
    }
}
