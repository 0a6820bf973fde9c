//! What to read: from selectors to the datasets and tables that they could match.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Case, DatasetRef, Glob, Selector, SelectorIndex};

/// Selectors to observe. One without a project is ignored, so give it one first.
#[derive(Debug, Default)]
pub struct Request<'a> {
    named: BTreeMap<DatasetRef, Want>,
    patterns: Vec<Sought<'a>>,
}

#[derive(Debug)]
struct Sought<'a> {
    selector: Selector,
    except: &'a [Selector],
    with_tables: bool,
}

/// Which tables of one dataset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Want {
    Everything,
    Names(BTreeSet<Box<str>>),
}

impl Want {
    fn add(&mut self, table: &Glob) {
        match (&mut *self, table.literal()) {
            (Self::Names(names), Some(name)) => drop(names.insert(name.into())),
            (_, _) => *self = Self::Everything,
        }
    }

    pub fn names_len(&self) -> usize {
        match self {
            Self::Everything => 0,
            Self::Names(names) => names.len(),
        }
    }
}

impl Sought<'_> {
    fn add_to(&self, wants: &mut BTreeMap<DatasetRef, Want>, dataset: DatasetRef) {
        if self.except.iter().any(|except| except.covers_dataset(&dataset, Case::Sensitive)) {
            return;
        }
        let want = wants.entry(dataset).or_insert_with(|| Want::Names(BTreeSet::new()));
        if self.with_tables {
            want.add(&self.selector.table);
        }
    }
}

impl<'a> Request<'a> {
    pub fn of(selectors: &[Selector]) -> Self {
        let mut request = Self::default();
        selectors.iter().for_each(|selector| request.tables(selector, &[]));
        request
    }

    /// Asks for the tables that `selector` matches. A dataset that `except` covers whole is not read for its sake.
    pub fn tables(&mut self, selector: &Selector, except: &'a [Selector]) {
        self.add(Sought { selector: selector.clone(), except, with_tables: true });
    }

    /// Asks for the datasets that `selector` reaches, without their tables.
    pub fn datasets(&mut self, selector: &Selector, except: &'a [Selector]) {
        self.add(Sought { selector: selector.clone(), except, with_tables: false });
    }

    fn add(&mut self, sought: Sought<'a>) {
        match sought.selector.as_dataset() {
            Some(dataset) => sought.add_to(&mut self.named, dataset),
            None => self.patterns.push(sought),
        }
    }

    pub(super) fn projects_to_list(&self) -> BTreeSet<&str> {
        self.patterns.iter().filter_map(|sought| sought.selector.project.as_deref()).collect()
    }

    /// What to read of each dataset, given those that the projects list.
    pub(super) fn wants(&self, listed: &[DatasetRef]) -> BTreeMap<DatasetRef, Want> {
        let mut wants = self.named.clone();
        let patterns = self.patterns.iter().filter(|sought| sought.selector.project.is_some());
        let whole = |sought: &Sought<'_>| Selector { table: Glob::new("*"), ..sought.selector.clone() };
        let index = SelectorIndex::new(patterns.map(|sought| (whole(sought), sought)));
        for dataset in listed.iter().filter(|dataset| !is_anonymous(dataset.dataset())) {
            // The listing does not say which datasets ignore case, so any of them may.
            for (_, sought) in index.matching(&dataset.any_table(), Case::Insensitive) {
                sought.add_to(&mut wants, dataset.clone());
            }
        }
        wants
    }
}

/// Whether BigQuery made this dataset for cached results or a script's temporary tables.
fn is_anonymous(dataset: &str) -> bool {
    let id = dataset.strip_prefix("_script").or_else(|| dataset.strip_prefix('_')).unwrap_or("");
    id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_pass_over_excepted_and_anonymous_datasets() {
        let except = ["secret.*".parse().unwrap()];
        let mut request = Request::default();
        request.tables(&"p.*.events".parse().unwrap(), &except);
        request.tables(&"p.hidden_from_list.*".parse().unwrap(), &[]);
        let listed = ["a", "secret", "_mine", "_0123456789abcdef0123456789abcdef01234567"];
        let wants = request.wants(&listed.map(|name| DatasetRef::new("p", name)));
        let wants: Vec<_> = wants.iter().map(|(name, want)| (name.dataset(), *want == Want::Everything)).collect();
        assert_eq!(wants, [("_mine", false), ("a", false), ("hidden_from_list", true)]);
    }
}
