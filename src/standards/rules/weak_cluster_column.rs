//! `weak-cluster-column`: the first cluster column is not a BOOL.

use super::{BuiltIn, Rule, parameters::NoParameters};
use crate::{
    model::{Clustering, Property},
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
};

#[derive(Debug)]
pub struct WeakClusterColumn;

impl BuiltIn for WeakClusterColumn {
    const NAME: &'static str = "weak-cluster-column";
    const PROBLEM: &'static str = "The first cluster column prunes the most, and a BOOL splits the rows only in two.";
    const REMEDY: &'static str = "Lead with a column of many distinct values that queries filter on.";

    type Parameters = NoParameters;

    fn new(_: NoParameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self)
    }
}

impl Rule for WeakClusterColumn {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        if subject.cluster_type()? != Some("BOOL") {
            return Ok(None);
        }
        let mut columns = subject.layout.clustering.0.clone();
        let breach =
            Breach::new(format!("is clustered first on `{}`, a BOOL", columns[0])).blaming(Property::Clustering);
        let is_bool = |name: &str| subject.table.column(name).is_some_and(|column| column.data_type == "BOOL");
        let Some(lead) = (1..columns.len()).find(|&at| !is_bool(columns[at].as_str())) else { return Ok(Some(breach)) };
        columns.rotate_left(lead);
        Ok(Some(breach.fixed_by(Property::Clustering, Clustering(columns))))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Clustering]
    }

    fn needs_detail(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::{Column, Detail, Layout, Table},
        standards::testing::*,
    };

    fn clustered(names: &[&str]) -> Table {
        let columns =
            Some(vec![Column::new("flag", "BOOLEAN"), Column::new("other", "BOOL"), Column::new("id", "STRING")]);
        let layout = Layout { clustering: names.iter().copied().collect(), ..daily(0) };
        Table { detail: Some(Box::new(Detail { columns, ..Detail::default() })), ..table(layout) }
    }

    #[test]
    fn only_a_leading_bool_is_weak() {
        const RULE: &str = "rule: weak-cluster-column";
        assert_eq!(breach(RULE, &clustered(&["FLAG", "other", "id"])).fix, ["cluster_by: [id, FLAG, other]"]);
        assert!(breach(RULE, &clustered(&["flag"])).fix.is_empty());
        passes(RULE, &clustered(&["id", "flag"]));
        passes(RULE, &table(daily(0)));
    }
}
