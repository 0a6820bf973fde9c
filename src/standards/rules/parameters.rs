//! The kinds of value that go under `with`.

pub use crate::policy::standard::Amount;
use crate::{
    model::Expiration,
    policy::{
        Diagnostic, Place,
        read::{Field, refuse},
    },
    standards::subject::{Subject, Undecided},
};

/// The `days` of a rule that has no default for it.
pub fn required_days(days: Field<Expiration>, owner: &Place, problems: &mut Vec<Diagnostic>) -> Option<Expiration> {
    days.value()
        .or_else(|| refuse(problems, Diagnostic::error(owner, "`days` is missing").help("add `with: {days: N}`")))
}

pub fn amount(field: Field<Amount>, default: f64) -> f64 {
    field.value().map_or(default, |amount| amount.0)
}

/// A parameter in GiB, as bytes.
pub fn bytes(gib: Field<Amount>, default: f64) -> u64 {
    (amount(gib, default) * f64::from(1 << 30)) as u64
}

/// Whether a table has at least this many bytes. Every table has 0, so that costs no lookup.
pub fn is_at_least(subject: &Subject<'_>, bytes: u64) -> Result<bool, Undecided> {
    Ok(bytes == 0 || subject.size()?.bytes >= bytes)
}
