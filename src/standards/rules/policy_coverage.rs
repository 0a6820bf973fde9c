//! `policy-coverage`: some policy selects the table.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, bytes, is_at_least},
};
use crate::{
    model::Property,
    policy::{Diagnostic, import},
    standards::subject::{Breach, Subject, Verdict},
};

crate::mapping! {
    pub struct Parameters {
        /// Only tables of at least this many GiB; 0 if left out.
        min_gib: Amount,
    }
}

#[derive(Debug)]
pub struct PolicyCoverage {
    min_bytes: u64,
}

impl BuiltIn for PolicyCoverage {
    const NAME: &'static str = "policy-coverage";
    const PROBLEM: &'static str =
        "No one would notice if the layout or the expiration of a table without a policy changed.";
    const REMEDY: &'static str =
        "Write a policy for it; `bqpolicy import` writes one that says what the table is today.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_bytes: bytes(with.min_gib, 0.0) })
    }
}

impl Rule for PolicyCoverage {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let is_governed =
            subject.policies.is_some_and(|entries| !entries.select_table(subject.table, subject.dataset).is_empty());
        Ok((!is_governed && is_at_least(subject, self.min_bytes)?).then(|| Breach {
            fix: import::settings(subject.layout).lines().map(|line| line.trim().to_owned()).collect(),
            ..Breach::new("has no policy")
        }))
    }

    fn reads(&self) -> &[Property] {
        &[]
    }
}

#[cfg(test)]
mod tests {
    use crate::standards::testing::*;

    #[test]
    fn the_fix_is_a_policy_that_covers_the_table() {
        const STANDARD: &str = "project: p\nstandards: [{name: s, table: '*.*', rule: policy-coverage}]";
        let with =
            |entry: &str| audit(&format!("{STANDARD}\npolicies: [{{{entry}}}]"), vec![table(daily(30))]).findings;
        let fix = with("table: 'd.*', except: d.t, cluster_by: a").remove(0).fix;
        assert!(fix.contains(&"partition_expiration_days: 30".to_owned()), "{fix:?}");
        assert_eq!(with(&format!("table: d.t, {}", fix.join(", "))), []);
    }
}
