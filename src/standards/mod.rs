//! Standards: rules over every table, named by a policy or not.
//!
//! `compile` gives the YAML its meaning, and `rules` and `cel` judge one `subject`. `binding` judges what a policy
//! asks for, and `verdicts` live tables. All of those are pure; `check` and `gather` do the reading.

mod binding;
mod cel;
mod check;
mod compile;
mod finding;
mod gather;
mod rules;
mod subject;
#[cfg(test)]
mod testing;
mod verdicts;

use jiff::civil::Date;

pub use binding::Refusal;
pub use check::Reach;
pub use finding::{Audit, Finding, Summary, Tally, Unknown, WaiverStatus, WaiverUse};
pub use gather::sizes;
pub use rules::extend_schema;

use crate::{
    model::{Dataset, Property, SelectorIndex, Table, TableKind},
    policy::{Place, Scope, Severity, standard::Waiver},
};
use rules::{Kind, Rule};
use subject::{Subject, Verdict};

/// The standards and waivers of a policy set, ready to judge.
#[derive(Debug)]
pub struct Standards {
    standards: Vec<Standard>,
    /// The standard of each name under `table`.
    names: SelectorIndex<usize>,
    /// Whether any standard can refuse a policy's value.
    binds: bool,
    /// Each with its standard. One from another folder has none.
    waivers: Vec<(Waiver, Option<usize>)>,
    /// The waiver of each name under `table`.
    waived: SelectorIndex<usize>,
}

#[derive(Debug)]
struct Standard {
    name: String,
    place: Place,
    scope: Scope,
    severity: Severity,
    message: Option<String>,
    when: Option<cel::Expression>,
    /// `None` for an `assert`.
    kind: Option<&'static Kind>,
    /// A built-in rule, or one for each operand of an `assert`'s outermost `&&`.
    clauses: Vec<Box<dyn Rule>>,
}

impl Standards {
    /// The numbers of the standards that select a table, in order.
    fn selecting(&self, table: &Table, dataset: &Dataset) -> Vec<usize> {
        let is_passed_over = table.kind != TableKind::Table || dataset.read_only;
        let named =
            self.names.matching(&table.name, dataset.case).filter(|(name, _)| name.is_exact() || !is_passed_over);
        let mut selecting: Vec<_> = named.map(|&(_, at)| at).collect();
        selecting.dedup();
        selecting.retain(|&at| self.standards[at].scope.admits(&table.name, &table.labels, dataset.case));
        selecting
    }

    /// The numbers of the waivers that excuse a table from a standard today.
    fn excusing(&self, standard: usize, table: &Table, dataset: &Dataset, today: Date) -> impl Iterator<Item = usize> {
        let named = self.waived.matching(&table.name, dataset.case).map(|&(_, at)| at);
        named.filter(move |&at| self.waivers[at].1 == Some(standard) && today <= self.waivers[at].0.until)
    }
}

impl Standard {
    fn reads(&self, property: Property) -> bool {
        self.when
            .iter()
            .map(|when| when.reads())
            .chain(self.clauses.iter().map(|clause| clause.reads()))
            .any(|read| read.contains(&property))
    }

    /// One clause's verdict, under `when`.
    fn judge(&self, clause: &dyn Rule, subject: &Subject<'_>) -> Verdict {
        if !self.when.as_ref().map_or(Ok(true), |when| when.holds(subject))? {
            return Ok(None);
        }
        clause.judge(subject)
    }
}
