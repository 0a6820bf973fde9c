//! Finds which of many selectors match a table without trying each of them.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use aho_corasick::AhoCorasick;

use super::{Case, Selector, TableRef, fold_case};

/// Selectors, each with a value.
///
/// Exact names are hashed. A pattern is filed under the rarest run of plain text in it, so
/// only patterns whose run occurs in a name are tried against it.
#[derive(Debug)]
pub struct SelectorIndex<T> {
    items: Vec<(Selector, T)>,
    /// The hash of each exact name, with its position, sorted.
    exact: Vec<(u64, usize)>,
    runs: AhoCorasick,
    by_run: Vec<Vec<usize>>,
}

fn key(dataset: &str, table: &str) -> String {
    fold_case(&[dataset, ".", table].concat())
}

fn hash(key: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key)
}

impl<T> SelectorIndex<T> {
    pub fn new(items: impl IntoIterator<Item = (Selector, T)>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        let (mut exact, mut patterns) = (Vec::new(), Vec::new());
        for (at, (selector, _)) in items.iter().enumerate() {
            let key = key(selector.dataset.as_str(), selector.table.as_str());
            if selector.is_exact() {
                exact.push((hash(&key), at));
            } else {
                patterns.push((at, key));
            }
        }
        exact.sort_unstable();
        fn runs_of(key: &str) -> impl Iterator<Item = &str> {
            key.split(['*', '?']).filter(|run| !run.is_empty())
        }
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for run in patterns.iter().flat_map(|(_, key)| runs_of(key)) {
            *uses.entry(run).or_default() += 1;
        }
        let mut filed: HashMap<&str, Vec<usize>> = HashMap::new();
        for (at, key) in &patterns {
            let rarest = runs_of(key).min_by_key(|run| (uses[run], std::cmp::Reverse(run.len())));
            filed.entry(rarest.unwrap_or(".")).or_default().push(*at);
        }
        let (runs, by_run): (Vec<_>, Vec<_>) = filed.into_iter().unzip();
        let runs = AhoCorasick::new(runs).expect("names are far below the automaton's size limit");
        Self { items, exact, runs, by_run }
    }

    pub fn items(&self) -> &[(Selector, T)] {
        &self.items
    }

    /// The positions in [`Self::items`] of the selectors that match, in order.
    pub fn positions(&self, name: &TableRef, case: Case) -> Vec<usize> {
        let key = key(name.dataset(), name.table());
        let hash = hash(&key);
        let exact = self.exact[self.exact.partition_point(|&(own, _)| own < hash)..].iter();
        let mut found: Vec<_> = exact.take_while(|&&(own, _)| own == hash).map(|&(_, at)| at).collect();
        let mut runs: Vec<_> = self.runs.find_overlapping_iter(&key).map(|run| run.pattern()).collect();
        runs.sort_unstable();
        runs.dedup();
        found.extend(runs.into_iter().flat_map(|run| &self.by_run[run]));
        found.retain(|&at| self.items[at].0.matches(name, case));
        found.sort_unstable();
        found
    }

    /// The selectors that match, with their values, in the order given.
    pub fn matching(&self, name: &TableRef, case: Case) -> impl Iterator<Item = &(Selector, T)> + use<'_, T> {
        self.positions(name, case).into_iter().map(|at| &self.items[at])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_index_finds_what_a_scan_finds(
            selectors in prop::collection::vec("[abA*?]{1,3}\\.[abΣσ*?]{1,4}", 0..20),
            name in "p\\.[abA]{1,3}\\.[abΣσ]{1,4}",
            fold in any::<bool>(),
        ) {
            let case = if fold { Case::Insensitive } else { Case::Sensitive };
            let name: TableRef = name.parse().unwrap();
            let selectors: Vec<Selector> = selectors.iter().map(|text| text.parse().unwrap()).collect();
            let scanned: Vec<_> = (0..selectors.len()).filter(|&at| selectors[at].matches(&name, case)).collect();
            let index = SelectorIndex::new(selectors.into_iter().map(|selector| (selector, ())));
            prop_assert_eq!(index.positions(&name, case), scanned);
        }
    }
}
