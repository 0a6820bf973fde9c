//! `expiration-required`: a table that is partitioned by time has an expiration.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, bytes, is_at_least},
};
use crate::{
    model::{Expiration, Property},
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
pub struct ExpirationRequired {
    min_bytes: u64,
}

impl BuiltIn for ExpirationRequired {
    const NAME: &'static str = "expiration-required";
    const PROBLEM: &'static str = "A time-partitioned table with no expiration grows, and is billed, for ever.";
    const REMEDY: &'static str = "Set `partition_expiration_days` to the time that its rows are needed.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_bytes: bytes(with.min_gib, 0.0) })
    }
}

impl Rule for ExpirationRequired {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let grows = subject.layout.partitioning.granularity().is_some()
            && subject.layout.expiration == Expiration::Never
            && subject.table.expires.is_none();
        Ok((grows && is_at_least(subject, self.min_bytes)?)
            .then(|| Breach::new("has no partition expiration").blaming(Property::Expiration)))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Expiration, Property::Partitioning]
    }

    fn needs_detail(&self) -> bool {
        self.min_bytes > 0
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::{Layout, Table},
        standards::testing::*,
    };

    #[test]
    fn either_kind_of_expiration_will_do() {
        const RULE: &str = "rule: expiration-required";
        assert_eq!(breach(RULE, &table(daily(0))).message, "has no partition expiration");
        passes(RULE, &table(daily(9000)));
        passes(RULE, &Table { expires: in_days(5), ..table(daily(0)) });
        passes(RULE, &table(Layout::default()));
    }

    #[test]
    fn small_tables_can_be_left_out() {
        const RULE: &str = "rule: expiration-required, with: {min_gib: 10}";
        breach(RULE, &sized(daily(0), 10.0, 5));
        passes(RULE, &sized(daily(0), 9.9, 5));
    }
}
