//! `large-table-unpartitioned`: a large table is partitioned.

use super::{
    BuiltIn, Rule,
    parameters::{Amount, bytes},
};
use crate::{
    model::Property,
    policy::Diagnostic,
    standards::subject::{Breach, Subject, Verdict},
    text,
};

crate::mapping! {
    pub struct Parameters {
        /// Only tables of at least this many GiB; 100 if left out.
        min_gib: Amount,
    }
}

#[derive(Debug)]
pub struct LargeTableUnpartitioned {
    min_bytes: u64,
}

impl BuiltIn for LargeTableUnpartitioned {
    const NAME: &'static str = "large-table-unpartitioned";
    const PROBLEM: &'static str = "A large table without partitions cannot expire old rows or require a filter, and a query on a few days may be billed for all of it.";
    const REMEDY: &'static str =
        "Set `partition_by` to the time column that queries filter on; `bqpolicy advise` finds it.";

    type Parameters = Parameters;

    fn new(with: Parameters, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(Self { min_bytes: bytes(with.min_gib, 100.0) })
    }
}

impl Rule for LargeTableUnpartitioned {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        if !subject.layout.partitioning.is_none() {
            return Ok(None);
        }
        let bytes = subject.size()?.bytes;
        Ok((bytes >= self.min_bytes).then(|| {
            Breach::new(format!("holds {} and is not partitioned", text::bytes(bytes))).blaming(Property::Partitioning)
        }))
    }

    fn reads(&self) -> &[Property] {
        &[Property::Partitioning]
    }

    fn needs_detail(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        model::Layout,
        standards::{
            subject::{Need, Undecided},
            testing::*,
        },
    };

    #[test]
    fn an_unknown_size_is_no_pass() {
        const RULE: &str = "rule: large-table-unpartitioned";
        assert_eq!(
            breach(RULE, &sized(Layout::default(), 100.0, 0)).message,
            "holds 100.00 GiB and is not partitioned"
        );
        passes(RULE, &sized(Layout::default(), 99.0, 0));
        passes(RULE, &table(daily(0)));
        assert_eq!(verdict(RULE, &table(Layout::default())), Err(Undecided::Needs(Need::Size)));
    }
}
