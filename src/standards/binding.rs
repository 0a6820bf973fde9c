//! Error-level standards bind what a policy asks for: a value that itself breaks one is refused.
//!
//! A breach that the asked values have no part in is left to `check`, so that it cannot hold up a harmless change.

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{
    Standard, Standards,
    rules::Rule,
    subject::{Need, Subject, Undecided},
};
use crate::{
    model::{Change, Dataset, Expiration, Granularity, Layout, Partitioning, Property, Table},
    policy::{Place, Severity},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub standard: String,
    /// The asked value that breaks it.
    pub property: Property,
    /// What is wrong, without the standard's name or place.
    pub message: String,
    pub place: Place,
}

impl Standards {
    /// The unwaived standards that a policy's values break. `wanted` is the live layout with the values of `asked`.
    ///
    /// A value that the table already has is judged on what a listing tells, so that the answer does not depend on
    /// whether the table happened to be fetched. A new value that cannot be judged is refused.
    pub fn refusals(
        &self,
        table: &Table,
        dataset: &Dataset,
        asked: &[Property],
        wanted: &Layout,
        today: Date,
    ) -> Vec<Refusal> {
        let binding = self.binding(table, dataset);
        if binding.is_empty() {
            return Vec::new();
        }
        let changes = table.layout.diff(wanted);
        let changed: Vec<_> =
            changes.iter().map(Change::property).filter(|property| asked.contains(property)).collect();
        let subject = Subject { layout: wanted, ..Subject::of(table, dataset, midnight(today)) };
        self.unwaived(binding, &subject, today, |standard, clause| standard.refuses(clause, &subject, asked, &changed))
    }

    /// Whether [`Self::refusals`] may need this table's size or schema to judge a change.
    pub fn needs_detail(&self, table: &Table, dataset: &Dataset) -> bool {
        self.binding(table, dataset).into_iter().any(|at| self.standards[at].needs_detail())
    }

    /// The standards over a whole dataset that a new table would break by inheriting this default.
    /// No default breaks none, since each table can still have its own expiration.
    pub fn dataset_refusals(&self, dataset: &Dataset, default: Expiration, today: Date) -> Vec<Refusal> {
        if default == Expiration::Never {
            return Vec::new();
        }
        let partitioning = Partitioning::Ingestion { granularity: Granularity::Day };
        let heir =
            Table::new(dataset.name.any_table(), Layout { partitioning, expiration: default, ..Layout::default() });
        let subject = Subject::of(&heir, dataset, midnight(today));
        self.unwaived(self.binding(&heir, dataset), &subject, today, |standard, clause| {
            let breach = standard.judge(clause, &subject).ok()??;
            let message = format!("a new table {}", breach.message);
            breach.blames.contains(&Property::Expiration).then_some((Property::DefaultExpiration, message))
        })
    }

    fn binding(&self, table: &Table, dataset: &Dataset) -> Vec<usize> {
        let mut selecting = if self.binds { self.selecting(table, dataset) } else { Vec::new() };
        selecting.retain(|&at| self.standards[at].binds());
        selecting
    }

    fn unwaived(
        &self,
        standards: Vec<usize>,
        subject: &Subject<'_>,
        today: Date,
        refuses: impl Fn(&Standard, &dyn Rule) -> Option<(Property, String)>,
    ) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        for at in standards {
            let standard = &self.standards[at];
            let mut refused: Vec<_> =
                standard.clauses.iter().filter_map(|clause| refuses(standard, &**clause)).collect();
            if refused.is_empty() || self.excusing(at, subject.table, subject.dataset, today).next().is_some() {
                continue;
            }
            refused.sort_by_key(|&(property, _)| property);
            refused.dedup_by_key(|&mut (property, _)| property);
            refusals.extend(refused.into_iter().map(|(property, message)| Refusal {
                standard: standard.name.clone(),
                property,
                message: standard.message.as_ref().map_or(message.clone(), |own| format!("{own} ({message})")),
                place: standard.place.clone(),
            }));
        }
        refusals
    }
}

impl Standard {
    pub(super) fn binds(&self) -> bool {
        self.severity == Severity::Error && self.clauses.iter().any(|clause| !clause.reads().is_empty())
    }

    fn needs_detail(&self) -> bool {
        self.when.as_ref().is_some_and(|when| when.needs_detail())
            || self.clauses.iter().any(|clause| clause.needs_detail())
    }

    fn refuses(
        &self,
        clause: &dyn Rule,
        wanted: &Subject<'_>,
        asked: &[Property],
        changed: &[Property],
    ) -> Option<(Property, String)> {
        let among =
            |properties: &[Property], some: &[Property]| properties.iter().copied().find(|own| some.contains(own));
        let read = among(clause.reads(), asked)?;
        let moved = among(clause.reads(), changed);
        let detail = wanted.detail.filter(|_| moved.is_some() && self.needs_detail());
        let subject = Subject { detail, ..*wanted };
        match self.judge(clause, &subject) {
            Ok(verdict) => {
                let breach = verdict?;
                let live = Subject { layout: &subject.table.layout, ..subject };
                let brought_on = || moved.filter(|_| self.judge(clause, &live) == Ok(None));
                let property = among(&breach.blames, changed).or(among(&breach.blames, asked)).or_else(brought_on)?;
                Some((property, format!("the table {}", breach.message)))
            }
            // Whatever `when` would have said, the value is fine.
            Err(_) if clause.judge(&subject) == Ok(None) => None,
            // Partitions that do not exist yet cannot be counted; `check` judges them once they do.
            Err(Undecided::Needs(Need::Partitions)) => None,
            Err(Undecided::Needs(need)) => {
                Some((moved?, format!("it cannot be judged without the table's {}", need.noun())))
            }
            Err(Undecided::Failed(why)) => Some((moved.unwrap_or(read), why)),
        }
    }
}

fn midnight(day: Date) -> Timestamp {
    TimeZone::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Property::{Clustering, Expiration as Days, Partitioning as By, RequireFilter},
        standards::testing::{compiled, daily, dataset, sized, table, timed, today},
    };

    /// The properties refused under one standard.
    fn refused(standard: &str, live: &Table, asked: &[Property], wanted: &Layout) -> Vec<Property> {
        let standards = compiled(&format!("standards: [{{name: s, table: '*.*', {standard}}}]"));
        standards.refusals(live, &dataset(), asked, wanted, today()).iter().map(|refusal| refusal.property).collect()
    }

    const LEDGER: &str = "rule: min-retention, with: {days: 2555}";
    const CEILING: &str = "rule: max-retention, with: {days: 400}";

    #[test]
    fn a_value_that_breaks_a_standard_is_refused_in_sync_or_not() {
        assert_eq!(refused(LEDGER, &table(daily(0)), &[Days], &daily(30)), [Days]);
        assert_eq!(refused(LEDGER, &table(daily(30)), &[Days], &daily(30)), [Days]);
        assert_eq!(refused(CEILING, &table(daily(30)), &[Days], &daily(0)), [Days]);
        assert_eq!(refused(LEDGER, &table(daily(30)), &[Days], &daily(2555)), []);
        assert_eq!(refused(&format!("{LEDGER}, severity: warning"), &table(daily(0)), &[Days], &daily(30)), []);
    }

    #[test]
    fn a_breach_that_the_policy_has_no_part_in_refuses_nothing() {
        let clustered = Layout { clustering: ["a"].into_iter().collect(), ..daily(0) };
        assert_eq!(refused(CEILING, &table(daily(0)), &[By, Clustering], &clustered), []);
        assert_eq!(refused(CEILING, &table(Layout::default()), &[By], &daily(0)), []);
        let doomed = Table { expires: Some(midnight(today())), ..table(daily(30)) };
        assert_eq!(refused(LEDGER, &doomed, &[Days], &daily(3000)), []);
    }

    #[test]
    fn dropping_the_partitions_that_carry_the_expiration_is_refused() {
        assert_eq!(refused(CEILING, &table(daily(30)), &[By], &Layout::default()), [By]);
    }

    #[test]
    fn an_assertion_refuses_only_through_the_clauses_that_read_an_asked_value() {
        let both = r#"assert: '"owner" in table.labels && table.partition_expiration_days >= 90'"#;
        assert_eq!(refused(both, &table(daily(0)), &[Days], &daily(365)), []);
        assert_eq!(refused(both, &table(daily(0)), &[Days], &daily(30)), [Days]);
        assert_eq!(refused(both, &table(daily(30)), &[RequireFilter], &daily(30)), []);
    }

    #[test]
    fn a_new_value_that_cannot_be_judged_is_refused() {
        let labelled = format!("{LEDGER}, when: 'table.labels.class == \"ledger\"'");
        assert_eq!(refused(&labelled, &table(daily(0)), &[Days], &daily(30)), [Days]);
        assert_eq!(refused(&labelled, &table(daily(0)), &[Days], &daily(3000)), []);
        let large = format!("{LEDGER}, when: table.rows > 10");
        assert_eq!(refused(&large, &table(daily(0)), &[Days], &daily(30)), [Days]);
        assert_eq!(refused(&large, &sized(daily(0), 0.0, 0), &[Days], &daily(30)), []);
    }

    #[test]
    fn a_size_binds_changes_only() {
        let (rule, flat) = ("rule: large-table-unpartitioned", Layout::default());
        assert_eq!(refused(rule, &sized(daily(0), 500.0, 10), &[By], &flat), [By]);
        assert_eq!(refused(rule, &sized(flat.clone(), 500.0, 0), &[By], &flat), []);
        let needs = |rule| {
            compiled(&format!("standards: [{{name: s, table: '*.*', {rule}}}]"))
                .needs_detail(&table(daily(0)), &dataset())
        };
        assert!(needs(rule) && !needs(LEDGER));
    }

    #[test]
    fn the_partition_limit_refuses_only_a_layout_that_fills_an_empty_table_in_time() {
        let (hourly, full) = (|days| timed(Granularity::Hour, days), sized(timed(Granularity::Hour, 400), 1.0, 9600));
        assert_eq!(
            refused("rule: partition-limit, with: {within_days: 500}", &table(daily(0)), &[By], &hourly(0)),
            [By]
        );
        assert_eq!(refused("rule: partition-limit", &table(daily(0)), &[By], &hourly(0)), []);
        assert_eq!(refused("rule: partition-limit", &full, &[Days], &hourly(0)), [], "a longer expiration saves rows");
        assert_eq!(refused("rule: partition-limit", &table(daily(30)), &[Days], &daily(0)), []);
    }

    #[test]
    fn a_waiver_lifts_a_refusal_through_its_last_day() {
        let standards = compiled(&format!(
            "standards: [{{name: s, table: '*.*', {LEDGER}}}]\nwaivers: [{{standard: s, table: d.t, owner: o, reason: r, until: {}}}]",
            today()
        ));
        let refusals = |day| standards.refusals(&table(daily(0)), &dataset(), &[Days], &daily(30), day).len();
        assert_eq!((refusals(today()), refusals(today().tomorrow().unwrap())), (0, 1));
    }

    #[test]
    fn a_dataset_default_is_bound_by_standards_over_the_whole_dataset() {
        let refusals = |scope: &str, rule: &str, days| {
            let standards = compiled(&format!("standards: [{{name: s, {scope}, {rule}}}]"));
            standards.dataset_refusals(&dataset(), Expiration::from_days(days), today()).len()
        };
        assert_eq!(refusals("table: 'd.*'", LEDGER, 30), 1);
        assert_eq!(refusals("table: '*.*'", CEILING, 500), 1);
        assert_eq!(refusals("table: 'd.*'", CEILING, 0), 0);
        assert_eq!(refusals("table: d.t", LEDGER, 30), 0);
        assert_eq!(refusals("table: '*.*', except: 'd.*'", LEDGER, 30), 0);
        assert_eq!(refusals("table: '*.*', labels: {class: pii}", LEDGER, 30), 0);
        assert_eq!(refusals("table: '*.*'", "rule: filter-required", 30), 0);
    }
}
