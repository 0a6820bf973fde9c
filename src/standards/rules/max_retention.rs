//! `max-retention`: no row is kept longer than some days.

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
        /// The longest that a row may be kept.
        days: Expiration,
    }
}

#[derive(Debug)]
pub struct MaxRetention {
    most: Expiration,
}

impl BuiltIn for MaxRetention {
    const NAME: &'static str = "max-retention";
    const PROBLEM: &'static str = "Rows are kept for longer than is allowed.";
    const REMEDY: &'static str = "Set `partition_expiration_days`, after partitioning the table by time if it is not; or give the whole table an expiry.";

    type Parameters = Parameters;

    fn new(with: Parameters, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { most: required_days(with.days, &with.place, problems)? })
    }
}

impl Rule for MaxRetention {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let (table, layout, most) = (subject.table, subject.layout, self.most);
        // The first rows live from the table's creation to its expiry.
        let lifetime = table.expires.map(|end| days_between(table.created.unwrap_or(subject.now), end));
        if layout.expiration <= most
            || layout.expiration.matches(most)
            || lifetime.is_some_and(|days| Some(days) <= most.days())
        {
            return Ok(None);
        }
        let keeps = match (layout.expiration, table.expires) {
            (Expiration::Millis(_), _) => format!("keeps rows for {} days", layout.expiration),
            (Expiration::Never, Some(end)) => format!("keeps rows until it expires on {}", text::date(end)),
            (Expiration::Never, None) => "keeps rows for ever".to_owned(),
        };
        let message = format!("{keeps}, and the most allowed is {most} days");
        Ok(Some(match layout.partitioning.granularity() {
            Some(_) => {
                Breach::new(message).blaming(Property::Expiration).fixed_by(Property::Expiration, import::days(most))
            }
            None => Breach::new(format!("is not partitioned by time and {message}")),
        }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Expiration, Property::Partitioning]
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::{Layout, Table},
        standards::testing::*,
    };

    const RULE: &str = "rule: max-retention, with: {days: 400}";

    #[test]
    fn no_expiration_is_too_long_partitioned_or_not() {
        passes(RULE, &table(daily(400)));
        assert_eq!(breach(RULE, &table(daily(401))).fix, ["partition_expiration_days: 400"]);
        assert_eq!(breach(RULE, &table(daily(0))).message, "keeps rows for ever, and the most allowed is 400 days");
        assert!(breach(RULE, &table(Layout::default())).fix.is_empty());
    }

    #[test]
    fn a_table_expiry_counts_from_the_creation() {
        let ending = |days| Table { created: in_days(-300), expires: in_days(days), ..table(Layout::default()) };
        passes(RULE, &ending(100));
        breach(RULE, &ending(101));
    }
}
