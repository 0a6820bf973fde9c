//! `weak-cluster-column`: the first cluster column is not a BOOL.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, bytes, is_at_least},
};
use crate::{
    model::{Clustering, ColumnName, Property},
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
};

crate::mapping! {
    pub struct Parameters {
        /// Only tables of at least this many GiB; 0 if left out.
        min_gib: Amount,
    }
}

#[derive(Debug)]
pub struct WeakClusterColumn {
    min_bytes: u64,
}

impl BuiltIn for WeakClusterColumn {
    const NAME: &'static str = "weak-cluster-column";
    const PROBLEM: &'static str = "The first cluster column prunes the most, and a BOOL splits the rows only in two.";
    const REMEDY: &'static str = "Lead with a column of many distinct values that queries filter on.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_bytes: bytes(with.min_gib, 0.0) })
    }
}

impl Rule for WeakClusterColumn {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        if subject.cluster_type()? != Some("BOOL") || !is_at_least(subject, self.min_bytes)? {
            return Ok(None);
        }
        let mut columns = subject.layout.clustering.0.clone();
        let breach =
            Breach::new(format!("is clustered first on `{}`, a BOOL", columns[0])).blaming(Property::Clustering);
        let schema = if columns.len() > 1 { subject.columns()? } else { &[] };
        let is_bool =
            |name: &ColumnName| schema.iter().any(|column| column.name == *name && column.data_type == "BOOL");
        let Some(lead) = (1..columns.len()).find(|&at| !is_bool(&columns[at])) else { return Ok(Some(breach)) };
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
