//! `rows-outside-range`: the rows of an integer-partitioned table fall inside its range.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, amount},
};
use crate::{
    model::{Partitioning, Property},
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// The share of rows that may lie outside; 0 if left out.
        max_percent: Amount,
    }
}

#[derive(Debug)]
pub struct RowsOutsideRange {
    max_percent: f64,
}

impl BuiltIn for RowsOutsideRange {
    const NAME: &'static str = "rows-outside-range";
    const PROBLEM: &'static str =
        "Rows outside the range all land in `__UNPARTITIONED__`, where no filter prunes them.";
    const REMEDY: &'static str =
        "Widen `range` in `partition_by`, with a larger `interval` if it would pass 10,000 partitions.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { max_percent: amount(with.max_percent, 0.0) })
    }
}

impl Rule for RowsOutsideRange {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let Partitioning::Range { field, range } = &subject.layout.partitioning else { return Ok(None) };
        let census = subject.census()?;
        let percent = 100.0 * census.unpartitioned_rows as f64 / census.rows.max(1) as f64;
        Ok((percent > self.max_percent).then(|| {
            let rows = text::count(census.unpartitioned_rows, "row");
            Breach::new(format!("has {rows} ({percent:.1}%) with `{field}` outside {} to {}", range.start, range.end))
        }))
    }

    fn reads(&self) -> &[Property] {
        &[]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{IntRange, Layout, Partition, PartitionId},
        standards::{
            subject::{Census, Facts},
            testing::*,
        },
    };

    #[test]
    fn the_unpartitioned_rows_are_counted_and_nulls_are_not() {
        let partitioning =
            Partitioning::Range { field: "id".into(), range: IntRange { start: 0, end: 100, interval: 10 } };
        let ranged = table(Layout { partitioning, ..Layout::default() });
        let partitions = [(PartitionId::Key(0), 90), (PartitionId::Null, 8), (PartitionId::Unpartitioned, 2)]
            .map(|(id, rows)| Partition { id, rows, bytes: rows, modified: None });
        let facts = Facts { census: Some(Census::of(&partitions)), ..Facts::default() };
        let breach = verdict_with("rule: rows-outside-range", &ranged, &facts).unwrap().unwrap();
        assert_eq!(breach.message, "has 2 rows (2.0%) with `id` outside 0 to 100");
        assert_eq!(verdict_with("rule: rows-outside-range, with: {max_percent: 2}", &ranged, &facts), Ok(None));
        passes("rule: rows-outside-range", &table(daily(0)));
    }
}
