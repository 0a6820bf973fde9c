//! Which entry decides each property: an exact name beats a pattern, then the higher priority wins.
//! Nothing here depends on the order of files or entries.

use std::cmp::Reverse;

use super::{Entry, Mode, Place, Placed, Setting};
use crate::model::{Case, Dataset, Expiration, Labels, Selector, SelectorIndex, Table, TableRef};

/// The entries of one section, indexed by the names that they select.
#[derive(Debug)]
pub struct Entries {
    entries: Vec<Entry>,
    index: SelectorIndex<Slot>,
}

/// One name of one entry.
#[derive(Debug)]
struct Slot {
    entry: usize,
    name: usize,
    exact: bool,
}

/// One entry's say on one property of a table.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub entry: &'a Entry,
    pub setting: &'a Placed<Setting>,
    /// Whether the entry names the table outright.
    pub exact: bool,
}

impl Claim<'_> {
    pub fn rank(&self) -> (bool, i64) {
        (self.exact, self.entry.priority)
    }
}

/// The winning value of one property, with the terms of the entry that supplied it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wish {
    pub setting: Setting,
    pub place: Place,
    pub exact: bool,
    pub mode: Mode,
    pub may_delete_older_than: Option<Expiration>,
    /// The labels by which the entry selected the table.
    pub labels: Labels,
    /// An entry of equal rank that disagrees.
    pub rival: Option<Box<Placed<Setting>>>,
}

impl Entries {
    pub(super) fn of_tables(entries: Vec<Entry>) -> Self {
        Self::new(entries, Selector::is_exact)
    }

    pub(super) fn of_datasets(entries: Vec<Entry>) -> Self {
        Self::new(entries, |name| name.dataset.literal().is_some())
    }

    fn new(entries: Vec<Entry>, is_exact: fn(&Selector) -> bool) -> Self {
        let slots = entries.iter().enumerate().flat_map(|(entry, own)| {
            let names = own.scope.tables.iter().map(|name| &name.value).enumerate();
            names.map(move |(name, selector)| (selector.clone(), Slot { entry, name, exact: is_exact(selector) }))
        });
        Self { index: SelectorIndex::new(slots), entries }
    }

    pub fn all(&self) -> &[Entry] {
        &self.entries
    }

    /// Every name of every entry, numbered as [`Self::select`] numbers them.
    pub fn names(&self) -> impl ExactSizeIterator<Item = (&Entry, &Placed<Selector>)> {
        self.index.items().iter().map(|(_, slot)| {
            let entry = &self.entries[slot.entry];
            (entry, &entry.scope.tables[slot.name])
        })
    }

    /// The numbers of the names that select this table.
    pub fn select(&self, name: &TableRef, labels: &Labels, case: Case) -> Vec<usize> {
        let mut selected = self.index.positions(name, case);
        selected.retain(|&at| self.entries[self.index.items()[at].1.entry].scope.admits(name, labels, case));
        selected
    }

    pub fn select_table(&self, table: &Table, dataset: &Dataset) -> Vec<usize> {
        self.select(&table.name, &table.labels, dataset.case)
    }

    pub fn select_dataset(&self, dataset: &Dataset) -> Vec<usize> {
        self.select(&dataset.name.any_table(), &Labels::default(), dataset.case)
    }

    /// What the selected entries say: by property, and within one the winner first.
    pub fn claims(&self, selected: &[usize]) -> Vec<Claim<'_>> {
        let mut claims = Vec::new();
        for &at in selected {
            let Slot { entry, exact, .. } = self.index.items()[at].1;
            let entry = &self.entries[entry];
            claims.extend(entry.settings.iter().map(|setting| Claim { entry, setting, exact }));
        }
        claims.sort_by_key(|claim| (claim.setting.value.property(), Reverse(claim.rank()), &claim.setting.place));
        claims.dedup_by(|a, b| std::ptr::eq(a.setting, b.setting));
        claims
    }

    /// The winner of each property that the selected entries manage.
    pub fn wishes(&self, selected: &[usize]) -> Vec<Wish> {
        let claims = self.claims(selected);
        claims.chunk_by(|a, b| a.setting.value.property() == b.setting.value.property()).map(winner).collect()
    }
}

/// Equals that agree share the value, on the more careful of their terms.
fn winner(claims: &[Claim<'_>]) -> Wish {
    let first = claims[0];
    let equals = || claims.iter().take_while(|claim| claim.rank() == first.rank());
    let consents = equals().map(|claim| claim.entry.may_delete_older_than.unwrap_or(Expiration::Never));
    Wish {
        setting: first.setting.value.clone(),
        place: first.setting.place.clone(),
        exact: first.exact,
        mode: equals().map(|claim| claim.entry.mode).max().unwrap_or_default(),
        may_delete_older_than: consents.max().filter(|&consent| consent != Expiration::Never),
        labels: equals().flat_map(|claim| claim.entry.scope.labels.iter()).collect(),
        rival: (equals().map(|claim| claim.setting))
            .find(|setting| !setting.value.agrees_with(&first.setting.value))
            .map(|setting| Box::new(setting.clone())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::PolicySet;

    fn wishes(entries: &[&str]) -> Vec<Wish> {
        let set = PolicySet::of(&format!("project: p\npolicies:\n- {}", entries.join("\n- ")));
        let labels = [("tier", "raw")].into_iter().collect();
        set.tables.wishes(&set.tables.select(&"p.d.t".parse().unwrap(), &labels, Case::Sensitive))
    }

    #[test]
    fn each_property_has_its_own_winner() {
        let won = wishes(&[
            "{table: 'd.*', partition_expiration_days: 7, cluster_by: a, priority: 99, may_delete_older_than_days: 7}",
            "{table: d.t, partition_expiration_days: 400}",
            "{table: '*.t', cluster_by: b, labels: {tier: raw}, priority: 100}",
            "{table: '*.*', cluster_by: c, labels: {tier: gold}, priority: 101}",
            "{table: '*.*', cluster_by: d, except: d.t, priority: 102}",
        ]);
        assert_eq!(won.iter().map(|wish| wish.setting.to_string()).collect::<Vec<_>>(), ["400", "[b]"]);
        assert_eq!(won[0].may_delete_older_than, None, "consent stays with the entry that lost");
    }

    #[test]
    fn equals_that_disagree_are_rivals() {
        let won = wishes(&[
            "{table: 'd.*', cluster_by: a}",
            "{table: '*.t', cluster_by: A}",
            "{table: '*.*', cluster_by: b}",
        ]);
        assert_eq!(won[0].rival.as_ref().map(|rival| rival.place.line), Some(5));
    }

    #[test]
    fn equals_that_agree_share_the_more_careful_terms() {
        let won = wishes(&[
            "{table: 'd.*', partition_expiration_days: 30, may_delete_older_than_days: 30}",
            "{table: '*.t', partition_expiration_days: 30, mode: audit}",
        ]);
        assert_eq!((won[0].mode, won[0].may_delete_older_than, &won[0].rival), (Mode::Audit, None, &None));
    }
}
