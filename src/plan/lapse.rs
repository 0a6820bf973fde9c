//! Where standing consent stops counting: a name that finds no table may be a misspelt exception,
//! whose table would fall through to a pattern and lose its rows.

use super::Live;
use crate::{
    model::{Glob, Selector},
    observe::Estate,
    policy::{Place, PolicySet},
};

#[derive(Clone, Debug)]
pub struct Lapse {
    scope: Selector,
    /// An entry of `datasets:` can only have been meant to protect a dataset's default.
    datasets_only: bool,
    pub why: String,
}

impl Lapse {
    /// In the name's own datasets; or, if it has none, for the same table in any dataset, as that may be the typo.
    pub fn of_name(name: &Selector, place: &Place, datasets_only: bool, estate: &Estate) -> Self {
        let everything = || Glob::new("*");
        let scope = if estate.reached_by(name).next().is_some() {
            Selector { table: everything(), ..name.clone() }
        } else {
            Selector { project: None, dataset: everything(), table: name.table.clone() }
        };
        Self { scope, datasets_only, why: format!("{name} ({place}) matches nothing, and may be a misspelt exception") }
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
        match &live.table {
            Some(table) => !self.datasets_only && self.scope.matches(&table.name, live.dataset.case),
            None => self.scope.covers_dataset(&live.dataset.name, live.dataset.case),
        }
    }
}
