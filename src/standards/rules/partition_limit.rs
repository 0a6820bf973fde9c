//! `partition-limit`: a table does not meet the limit of 10,000 partitions soon.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, amount},
};
use crate::{
    forecast::{Forecast, Growth, can_fill},
    model::Property,
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// How far ahead to look; 365 if left out.
        within_days: Amount,
    }
}

#[derive(Debug)]
pub struct PartitionLimit {
    within_days: f64,
}

impl BuiltIn for PartitionLimit {
    const NAME: &'static str = "partition-limit";
    const PROBLEM: &'static str = "At 10,000 partitions BigQuery refuses every write that needs another.";
    const REMEDY: &'static str = "Partition by a coarser unit and cluster on the old column, or set an expiration short enough to stay under the limit.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { within_days: amount(with.within_days, 365.0) })
    }
}

impl Rule for PartitionLimit {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let layout = subject.layout;
        if !can_fill(layout) {
            return Ok(None);
        }
        let is_soon = |forecast: &Forecast| forecast.days_left.is_some_and(|days| f64::from(days) <= self.within_days);
        // A layout that is only asked for is at fault itself if it would fill even an empty table in time.
        let is_asked = subject.is_repartitioned() || layout.expiration != subject.table.layout.expiration;
        let count = if is_asked { 0 } else { subject.partition_count()? };
        // The worst case clears most tables without a look at their partitions.
        let worst = Forecast::from_count(layout, count, subject.now);
        let forecast = if is_asked || !is_soon(&worst) { &worst } else { subject.forecast()? };
        let (Some(date), Some(ways), true) = (forecast.limit_reached_on, &forecast.ways_out, is_soon(forecast)) else {
            return Ok(None);
        };
        let pace = if matches!(forecast.growth, Some(Growth::Assumed { .. })) { " if it skips none" } else { "" };
        let state = if is_asked {
            "would, even if empty today, gain partitions up to".to_owned()
        } else {
            format!("has {} and meets", text::count(count, "partition"))
        };
        let message = format!(
            "{state} the limit of 10,000 on {date}{pace}; the longest safe expiration is {}",
            text::count(ways.expiration.partition_expiration_days, "day"),
        );
        let breach = Breach::new(message).blaming(Property::Partitioning).blaming(Property::Expiration);
        Ok(Some(Breach { fix: ways.coarser.settings(), ..breach }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Expiration, Property::Partitioning]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Granularity::Hour,
        standards::{
            subject::{Facts, Need, Undecided},
            testing::*,
        },
    };

    const RULE: &str = "rule: partition-limit, with: {within_days: 365}";

    #[test]
    fn partitions_are_asked_for_only_when_the_worst_case_is_near() {
        passes(RULE, &table(daily(3650)));
        passes(RULE, &sized(daily(0), 1.0, 9634));
        assert_eq!(verdict(RULE, &sized(daily(0), 1.0, 9635)), Err(Undecided::Needs(Need::Partitions)));
    }

    #[test]
    fn the_real_partitions_decide() {
        let hourly = sized(timed(Hour, 0), 1.0, 7600);
        let judged =
            |forecast| verdict_with(RULE, &hourly, &Facts { forecast: Some(forecast), ..Facts::default() }).unwrap();
        let near = Forecast::from_count(&hourly.layout, 7600, now());
        let breach = judged(near.clone()).unwrap();
        assert!(breach.message.contains("on 2026-09-18") && breach.message.contains("402 days"), "{breach:?}");
        assert_eq!(breach.fix, ["partition_by: {field: ts, granularity: day}", "cluster_by: [ts]"]);
        assert_eq!(judged(Forecast { days_left: Some(366), ..near }), None);
    }
}
