//! `min-retention`: no row is deleted sooner than some days.

use super::{BuiltIn, Rule, parameters::required_days};
use crate::{
    model::{Expiration, Property},
    policy::Diagnostic,
    policy::import,
    standards::subject::{Breach, Subject, Verdict, days_between},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// The shortest that a row must be kept, or `never` to allow no expiration at all.
        days: Expiration,
    }
}

#[derive(Debug)]
pub struct MinRetention {
    least: Expiration,
}

impl BuiltIn for MinRetention {
    const NAME: &'static str = "min-retention";
    const PROBLEM: &'static str = "Rows that must be kept will be deleted.";
    const REMEDY: &'static str =
        "Raise `partition_expiration_days` or set it to `never`, and clear the table's own expiry.";

    type Parameters = Parameters;

    fn new(with: Parameters, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { least: required_days(with.days, &with.place, problems)? })
    }
}

impl Rule for MinRetention {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let (own, least) = (subject.layout.expiration, self.least);
        let partitions = (own < least && !own.matches(least)).then(|| format!("deletes rows after {own} days"));
        // A row written today lives only until the table goes.
        let is_too_soon = |&end: &_| least.days().is_none_or(|days| days_between(subject.now, end) < days);
        let whole =
            subject.table.expires.filter(is_too_soon).map(|end| format!("expires as a whole on {}", text::date(end)));
        let causes: Vec<_> = partitions.iter().chain(&whole).map(String::as_str).collect();
        if causes.is_empty() {
            return Ok(None);
        }
        let term = least.millis().map_or("ever".to_owned(), |_| format!("{least} days"));
        let breach = Breach::new(format!("{}, and rows must be kept for {term}", causes.join(" and ")));
        Ok(Some(match partitions {
            Some(_) => breach.blaming(Property::Expiration).fixed_by(Property::Expiration, import::days(least)),
            None => breach,
        }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Expiration]
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::{Layout, Table},
        standards::testing::*,
    };

    const RULE: &str = "rule: min-retention, with: {days: 2555}";

    #[test]
    fn a_shorter_expiration_breaks_it() {
        passes(RULE, &table(daily(2555)));
        passes(RULE, &table(daily(0)));
        passes(RULE, &table(Layout::default()));
        assert_eq!(
            breach(RULE, &table(daily(30))).message,
            "deletes rows after 30 days, and rows must be kept for 2555 days"
        );
        breach("rule: min-retention, with: {days: never}", &table(daily(9000)));
    }

    #[test]
    fn a_table_expiry_counts_from_today() {
        let ending = |days| Table { created: in_days(-3000), expires: in_days(days), ..table(daily(0)) };
        passes(RULE, &ending(2555));
        assert!(breach(RULE, &ending(1)).message.starts_with("expires as a whole on 2026-06-11"));
    }
}
