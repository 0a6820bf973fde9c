//! `large-table-unclustered`: a large table is clustered.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, bytes},
};
use crate::{
    model::Property,
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// Only tables of at least this many GiB; 10 if left out.
        min_gib: Amount,
    }
}

#[derive(Debug)]
pub struct LargeTableUnclustered {
    min_bytes: u64,
}

impl BuiltIn for LargeTableUnclustered {
    const NAME: &'static str = "large-table-unclustered";
    const PROBLEM: &'static str =
        "Without clustering, a filter on anything but the partition column reads every block.";
    const REMEDY: &'static str =
        "Set `cluster_by` to the columns that queries filter on most; `bqpolicy advise` finds them.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_bytes: bytes(with.min_gib, 10.0) })
    }
}

impl Rule for LargeTableUnclustered {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        if !subject.layout.clustering.is_none() {
            return Ok(None);
        }
        let size = subject.size()?;
        let partitions = size.partitions.filter(|_| !subject.is_repartitioned()).unwrap_or(1).max(1);
        Ok((size.bytes >= self.min_bytes && size.bytes / partitions >= WORTH_CLUSTERING.min(self.min_bytes)).then(
            || {
                Breach::new(format!("holds {} and is not clustered", text::bytes(size.bytes)))
                    .blaming(Property::Clustering)
            },
        ))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Clustering]
    }

    fn needs_detail(&self) -> bool {
        true
    }
}

/// Clustering prunes nothing in a smaller table or partition: <https://docs.cloud.google.com/bigquery/docs/clustered-tables>.
const WORTH_CLUSTERING: u64 = 64 << 20;

#[cfg(test)]
mod tests {
    use crate::{model::Layout, standards::testing::*};

    #[test]
    fn clustering_is_asked_for_only_where_it_pays() {
        const RULE: &str = "rule: large-table-unclustered";
        assert_eq!(breach(RULE, &sized(daily(0), 10.0, 160)).message, "holds 10.00 GiB and is not clustered");
        passes(RULE, &sized(daily(0), 10.0, 161));
        passes(RULE, &sized(Layout::default(), 9.0, 0));
        passes(RULE, &table(Layout { clustering: ["a"].into_iter().collect(), ..daily(0) }));
    }
}
