//! `small-partitions`: time partitions are large enough to pay for themselves.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, amount, bytes, is_at_least},
};
use crate::{
    forecast::Coarser,
    model::{Granularity, Property},
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// Partitions that average under this many GiB are small; 10 if left out.
        under_gib: Amount,
        /// Only tables with at least this many partitions; 10 if left out.
        min_partitions: Amount,
        /// Only tables of at least this many GiB; 0 if left out.
        min_gib: Amount,
    }
}

#[derive(Debug)]
pub struct SmallPartitions {
    under_bytes: u64,
    min_partitions: f64,
    min_bytes: u64,
}

impl BuiltIn for SmallPartitions {
    const NAME: &'static str = "small-partitions";
    const PROBLEM: &'static str = "Many small partitions slow down planning and use up the partition limit, where clustering would prune as well.";
    const REMEDY: &'static str =
        "Partition by a coarser unit and cluster on the old column. An expiration then deletes in coarser steps too.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self {
            under_bytes: bytes(with.under_gib, 10.0),
            min_partitions: amount(with.min_partitions, 10.0),
            min_bytes: bytes(with.min_gib, 0.0),
        })
    }
}

impl Rule for SmallPartitions {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let unit = match subject.layout.partitioning.granularity() {
            Some(unit @ (Granularity::Hour | Granularity::Day)) => unit,
            // Months and years are too few to do harm.
            Some(Granularity::Month | Granularity::Year) | None => return Ok(None),
        };
        if !is_at_least(subject, self.min_bytes)? {
            return Ok(None);
        }
        let count = subject.partition_count()?;
        if count == 0 || (count as f64) < self.min_partitions {
            return Ok(None);
        }
        let bytes = subject.size()?.bytes;
        let mean = bytes / count;
        if mean >= self.under_bytes {
            return Ok(None);
        }
        let days_will_do = unit == Granularity::Hour && mean.saturating_mul(24) >= self.under_bytes;
        let coarser = if days_will_do { Granularity::Day } else { Granularity::Month };
        let message = format!("has {} that average {}", text::count(count, "partition"), text::bytes(mean));
        let breach = Breach::new(message).blaming(Property::Partitioning);
        Ok(Some(Breach { fix: Coarser::of(subject.layout, coarser).settings(), ..breach }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Partitioning]
    }

    fn needs_detail(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::Granularity::{Hour, Month},
        standards::testing::*,
    };

    const RULE: &str = "rule: small-partitions";

    #[test]
    fn the_fix_is_the_finest_unit_that_is_large_enough() {
        let fix = |gib| verdict(RULE, &sized(timed(Hour, 0), gib, 100)).unwrap().unwrap().fix;
        assert_eq!(fix(100.0), ["partition_by: {field: ts, granularity: day}", "cluster_by: [ts]"]);
        assert_eq!(fix(1.0)[0], "partition_by: {field: ts, granularity: month}");
        assert_eq!(breach(RULE, &sized(daily(0), 100.0, 100)).message, "has 100 partitions that average 1.00 GiB");
    }

    #[test]
    fn large_few_or_coarse_partitions_pass() {
        passes(RULE, &sized(daily(0), 1000.0, 100));
        passes(RULE, &sized(daily(0), 1.0, 9));
        passes(RULE, &table(timed(Month, 0)));
    }
}
