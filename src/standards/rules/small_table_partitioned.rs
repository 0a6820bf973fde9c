//! `small-table-partitioned`: a small table is not partitioned for nothing.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, amount, bytes},
};
use crate::{
    forecast::clustering_in_place_of_partitions,
    model::{Expiration, Property},
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict, days_between},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// A table under this many GiB is small; 1 if left out.
        under_gib: Amount,
        /// Only tables at least this old, since every table starts small; 0 if left out.
        min_age_days: Amount,
    }
}

#[derive(Debug)]
pub struct SmallTablePartitioned {
    under_bytes: u64,
    min_age_days: f64,
}

impl BuiltIn for SmallTablePartitioned {
    const NAME: &'static str = "small-table-partitioned";
    const PROBLEM: &'static str = "Partitions save a small table nothing, and add metadata and quotas.";
    const REMEDY: &'static str = "Drop the partitioning and cluster on its column. A table whose partitions expire needs them, and is not reported.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { under_bytes: bytes(with.under_gib, 1.0), min_age_days: amount(with.min_age_days, 0.0) })
    }
}

impl Rule for SmallTablePartitioned {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let layout = subject.layout;
        let is_young =
            subject.table.created.is_some_and(|at| days_between(at, subject.now).max(0.0) < self.min_age_days);
        if layout.partitioning.is_none() || layout.expiration != Expiration::Never || is_young {
            return Ok(None);
        }
        let bytes = subject.size()?.bytes;
        if bytes >= self.under_bytes {
            return Ok(None);
        }
        let breach = Breach::new(format!("holds only {} and is partitioned", text::bytes(bytes)))
            .blaming(Property::Partitioning)
            .fixed_by(Property::Partitioning, "none");
        Ok(Some(match layout.partitioning.field() {
            Some(_) => breach.fixed_by(Property::Clustering, clustering_in_place_of_partitions(layout)),
            // Ingestion time is in no column, so dropping the partitions would lose it.
            None => Breach { fix: Vec::new(), ..breach },
        }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Partitioning, Property::Expiration]
    }

    fn needs_detail(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::{Layout, Table},
        standards::testing::*,
    };

    const RULE: &str = "rule: small-table-partitioned";

    #[test]
    fn under_a_gibibyte_is_small() {
        assert_eq!(breach(RULE, &sized(daily(0), 0.9, 10)).fix, ["partition_by: none", "cluster_by: [ts]"]);
        passes(RULE, &sized(daily(0), 1.0, 10));
        passes(RULE, &table(Layout::default()));
    }

    #[test]
    fn a_table_that_expires_its_partitions_or_is_young_is_left_alone() {
        passes(RULE, &sized(daily(30), 0.1, 10));
        let aged = |days: i64| Table { created: in_days(-days), ..sized(daily(0), 0.1, 10) };
        passes(&format!("{RULE}, with: {{min_age_days: 90}}"), &aged(89));
        breach(&format!("{RULE}, with: {{min_age_days: 90}}"), &aged(90));
    }
}
