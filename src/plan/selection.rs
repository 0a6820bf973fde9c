//! The command line's selectors, which narrow a run without leaving any policy file out.

use crate::{
    model::{Case, Dataset, Glob, Selector, TableRef},
    observe::Request,
    policy::PolicySet,
};

/// Empty selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selection(pub Vec<Selector>);

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_table(&self, name: &TableRef, case: Case) -> bool {
        self.is_everything() || self.0.iter().any(|selector| selector.matches(name, case))
    }

    /// A dataset's own settings are selected along with all of its tables.
    pub fn has_dataset(&self, dataset: &Dataset) -> bool {
        self.is_everything() || self.0.iter().any(|selector| selector.covers_dataset(&dataset.name, dataset.case))
    }

    /// Whether every table that `name` can match is selected, so that finding none means that there is none.
    pub fn spans(&self, name: &Selector) -> bool {
        self.is_everything() || self.0.iter().any(|selector| spans(selector, name))
    }

    /// What must be read to plan this selection.
    pub fn request<'a>(&self, policies: &'a PolicySet) -> Request<'a> {
        let mut request = Request::default();
        for (entry, name) in policies.tables.names() {
            self.each_narrowed(&name.value, false, |name| request.tables(name, &entry.scope.except));
        }
        for (entry, name) in policies.datasets.names() {
            self.each_narrowed(&name.value, true, |name| request.datasets(name, &entry.scope.except));
        }
        request
    }

    fn each_narrowed(&self, name: &Selector, whole_datasets: bool, mut add: impl FnMut(&Selector)) {
        if self.is_everything() {
            return add(name);
        }
        let selectors = self.0.iter().filter(|selector| !whole_datasets || selector.table.matches_everything());
        selectors.filter_map(|selector| name.narrow(selector)).for_each(|both| add(&both));
    }
}

pub(super) fn spans(selector: &Selector, name: &Selector) -> bool {
    // Reading a pattern as a plain name is sound as long as no `?` has to stand for its `*`.
    let part = |outer: &Glob, inner: &Glob| {
        outer == inner
            || (outer.matches(inner.as_str(), Case::Sensitive)
                && !(outer.as_str().contains('?') && inner.as_str().contains('*')))
    };
    (selector.project.is_none() || selector.project == name.project)
        && part(&selector.dataset, &name.dataset)
        && part(&selector.table, &name.table)
}
