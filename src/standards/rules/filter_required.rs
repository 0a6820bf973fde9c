//! `filter-required`: a partitioned table requires a partition filter.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, bytes, is_at_least},
};
use crate::{
    model::Property,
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
pub struct FilterRequired {
    min_bytes: u64,
}

impl BuiltIn for FilterRequired {
    const NAME: &'static str = "filter-required";
    const PROBLEM: &'static str = "One query without a partition filter scans, and is billed for, the whole table.";
    const REMEDY: &'static str = "Set `require_partition_filter: true`; `plan` shows the queries that it would refuse.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_bytes: bytes(with.min_gib, 0.0) })
    }
}

impl Rule for FilterRequired {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let is_open = !subject.layout.partitioning.is_none() && !subject.layout.require_filter;
        Ok((is_open && is_at_least(subject, self.min_bytes)?).then(|| {
            Breach::new("does not require a partition filter")
                .blaming(Property::RequireFilter)
                .fixed_by(Property::RequireFilter, true)
        }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::RequireFilter, Property::Partitioning]
    }

    fn needs_detail(&self) -> bool {
        self.min_bytes > 0
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::Layout,
        standards::{
            subject::{Need, Undecided},
            testing::*,
        },
    };

    #[test]
    fn only_a_partitioned_table_can_break_it() {
        assert_eq!(breach("rule: filter-required", &table(daily(0))).fix, ["require_partition_filter: true"]);
        passes("rule: filter-required", &table(Layout::default()));
    }

    #[test]
    fn the_size_is_asked_for_only_when_it_decides() {
        const RULE: &str = "rule: filter-required, with: {min_gib: 100}";
        assert_eq!(verdict(RULE, &table(daily(0))), Err(Undecided::Needs(Need::Size)));
        passes(RULE, &table(Layout { require_filter: true, ..daily(0) }));
        passes(RULE, &sized(daily(0), 99.0, 1));
    }
}
