//! `stale-backup`: a migration's backup is not left lying around.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, amount},
};
use crate::{
    migrate,
    model::Property,
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict, days_between},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// How long a backup may stay; 7 if left out.
        days: Amount,
    }
}

#[derive(Debug)]
pub struct StaleBackup {
    days: f64,
}

impl BuiltIn for StaleBackup {
    const NAME: &'static str = "stale-backup";
    const PROBLEM: &'static str =
        "A migration's backup doubles the table's storage, and keeps rows that were since deleted from it.";
    const REMEDY: &'static str =
        "Once the new table has proved itself, drop the backup with `bqpolicy migrate finish`.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { days: amount(with.days, 7.0) })
    }
}

impl Rule for StaleBackup {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let Some(work) = migrate::work_table(subject.table) else { return Ok(None) };
        let command = |verb| format!("`bqpolicy migrate {verb} {}`", text::name_argument(work.origin.as_str()));
        let message = match work.since.map(|since| days_between(since, subject.now)) {
            Some(age) if age < self.days => return Ok(None),
            Some(age) if work.is_backup => {
                format!("is a backup, {} old; {} drops it", text::count(age as u64, "day"), command("finish"))
            }
            Some(_) | None => format!("belongs to a migration that has not finished; see {}", command("status")),
        };
        Ok(Some(Breach::new(message)))
    }

    fn reads(&self) -> &[Property] {
        &[]
    }

    fn judges_work_tables(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{migrate::Names, model::Table, standards::testing::*};

    fn backup(age: i64) -> Table {
        let (live, at) = (table(daily(0)), in_days(-age).unwrap());
        let seal = format!("{0}_{0}_0", at.as_millisecond());
        let labels = [("bqpolicy-seal", seal.as_str()), ("bqpolicy-rows", "0_0")].into_iter().collect();
        Table { name: Names::of(&live.name).backup, created: in_days(-900), labels, ..live }
    }

    #[test]
    fn a_backup_ages_from_the_swap_and_goes_by_its_tables_name() {
        const YAML: &str = "standards:
- {name: tidy, table: d.t, rule: stale-backup}
- {name: other, table: 'd.*', rule: expiration-required}";
        let fresh = audit(YAML, vec![backup(6)]);
        assert_eq!((fresh.findings.len(), fresh.backups.len()), (0, 1));
        let stale = audit(YAML, vec![backup(7)]).findings;
        assert_eq!(stale.len(), 1);
        assert_eq!(stale[0].message, "is a backup, 7 days old; `bqpolicy migrate finish p.d.t` drops it");
    }
}
