//! `date-sharded`: days are partitions of one table, not a table each.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::{
    BuiltIn, Rule,
    parameters::{Amount, amount},
};
use crate::{
    model::Property,
    policy::Diagnostic,
    standards::{
        Finding,
        subject::{Breach, Subject, Verdict},
    },
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// How many tables of one dataset must differ only in the date; 3 if left out.
        min_shards: Amount,
    }
}

#[derive(Debug)]
pub struct DateSharded {
    min_shards: f64,
}

impl BuiltIn for DateSharded {
    const NAME: &'static str = "date-sharded";
    const PROBLEM: &'static str =
        "A table for each day is slower to query than partitions, and each has its own schema, grants and expiry.";
    const REMEDY: &'static str =
        "Load the shards into one partitioned table (`bq partition` does) and point their writer at it.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_shards: amount(with.min_shards, 3.0) })
    }
}

/// A name that ends in a date as YYYYMMDD, split before it.
fn shard(name: &str) -> Option<(&str, Date)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = Some(&name[stem.len()..]).filter(|digits| digits.len() == 8)?;
    Some((stem, digits.parse().ok().filter(|date: &Date| (1960..2160).contains(&date.year()))?))
}

impl Rule for DateSharded {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        Ok(shard(subject.table.name.table()).map(|_| Breach::new("is a shard")))
    }

    fn reads(&self) -> &[Property] {
        &[]
    }

    /// One finding for a family, and another for each part of it that is waived.
    fn merge(&self, findings: Vec<Finding>) -> Vec<Finding> {
        let (mut merged, shards): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| finding.undecided);
        let mut families: BTreeMap<&str, Vec<(&Finding, Date)>> = BTreeMap::new();
        for finding in &shards {
            shard(&finding.table)
                .into_iter()
                .for_each(|(stem, date)| families.entry(stem).or_default().push((finding, date)));
        }
        for (stem, mut family) in families.into_iter().filter(|(_, family)| family.len() as f64 >= self.min_shards) {
            family.sort_by_key(|&(finding, date)| (finding.waiver, date));
            merged.extend(family.chunk_by(|a, b| a.0.waiver == b.0.waiver).map(|part| {
                let (shards, first, last) = (text::count(part.len(), "shard"), part[0].1, part[part.len() - 1].1);
                Finding {
                    table: format!("{stem}*"),
                    message: format!("is {shards}, from {first} to {last}"),
                    ..part[0].0.clone()
                }
            }));
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Layout, Table, TableRef},
        standards::testing::*,
    };

    #[test]
    fn only_a_real_date_makes_a_shard() {
        assert_eq!(shard("events_20240229"), Some(("events_", Date::constant(2024, 2, 29))));
        assert_eq!(["events_20230229", "order_12345678", "t120240101", "é", ""].map(shard), [None; 5]);
    }

    #[test]
    fn eight_hundred_shards_are_one_finding() {
        let days = Date::constant(2024, 1, 1).series(jiff::Span::new().days(1)).take(800);
        let names = days.map(|day| day.strftime("events_%Y%m%d").to_string()).chain(["copy_20240101".to_owned()]);
        let tables: Vec<_> = names.map(|name| Table::new(TableRef::new("p", "d", &name), Layout::default())).collect();
        let yaml = "standards: [{name: s, table: '*.*', rule: date-sharded}]
waivers: [{standard: s, table: 'd.events_2024010?', owner: o, reason: r, until: 2030-01-01}]";
        let found: Vec<_> =
            audit(yaml, tables).findings.into_iter().map(|it| (it.table, it.waived, it.message)).collect();
        let family = |waived, message: &str| ("p.d.events_*".to_owned(), waived, message.to_owned());
        assert_eq!(
            found,
            [
                family(false, "is 791 shards, from 2024-01-10 to 2026-03-10"),
                family(true, "is 9 shards, from 2024-01-01 to 2024-01-09")
            ]
        );
    }
}
