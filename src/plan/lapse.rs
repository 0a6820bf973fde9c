//! Where standing consent stops counting: a name that finds no table may be a misspelt exception,
//! whose table would fall through to a pattern and lose its rows.

use super::Live;
use crate::{
    model::{Glob, Selector},
    observe::Estate,
    policy::{Place, PolicySet},
    text::closest,
};

#[derive(Clone, Debug)]
pub struct Lapse {
    scope: Selector,
    /// Narrows `scope` to the datasets that this may be a misspelling of.
    spelt_like: Option<Glob>,
    /// An entry of `datasets:` can only have been meant to protect a dataset's default.
    datasets_only: bool,
    pub why: String,
}

impl Lapse {
    /// In the name's own datasets. If it has none, that may be the typo: then for a table of that exact name in any
    /// dataset, and for a pattern's tables in the datasets that are spelt much the same.
    pub fn of_name(name: &Selector, place: &Place, datasets_only: bool, estate: &Estate) -> Self {
        let (everything, has_dataset) = (Glob::new("*"), estate.reached_by(name).next().is_some());
        let scope = if has_dataset {
            Selector { table: everything, ..name.clone() }
        } else {
            Selector { project: None, dataset: everything, table: name.table.clone() }
        };
        let spelt_like = (!has_dataset && name.table.literal().is_none()).then(|| name.dataset.clone());
        let why = format!("{name} ({place}) matches nothing, and may be a misspelt exception");
        Self { scope, spelt_like, datasets_only, why }
    }

    /// The lapses from names under `except` that are exact and exclude nothing.
    pub fn of_exceptions(policies: &PolicySet, estate: &Estate) -> Vec<Self> {
        let mut lapses = Vec::new();
        for entry in policies.tables.all().iter().filter(|entry| entry.may_delete_older_than.is_some()) {
            let idle =
                entry.scope.except.iter().filter(|name| name.is_exact() && estate.matched_by(name).next().is_none());
            lapses.extend(idle.map(|name| Self::of_name(name, &entry.place, false, estate)));
        }
        lapses
    }

    pub fn covers(&self, live: &Live) -> bool {
        let is_like = |typed: &Glob| closest(typed.as_str(), [live.dataset.name.dataset()]).is_some();
        self.spelt_like.as_ref().is_none_or(is_like)
            && match &live.table {
                Some(table) => !self.datasets_only && self.scope.matches(&table.name, live.dataset.case),
                None => self.scope.covers_dataset(&live.dataset.name, live.dataset.case),
            }
    }
}
