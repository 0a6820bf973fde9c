//! The output of `check`, and the sentences that its formats share.

mod markdown;
mod text;

use std::collections::HashMap;

pub use markdown::markdown;
pub use text::text;

use crate::{
    policy::{Diagnostic, Severity},
    standards::{Audit, Finding, Tally, Unknown},
    text::{self as words, count, number},
};

/// The one line that sums a check up.
pub fn verdict(audit: &Audit) -> String {
    let summary = audit.summary;
    let mut parts = vec![count(summary.errors, "error"), count(summary.warnings, "warning")];
    let rest = [(summary.waived, "waived"), (summary.unknown, "unknown")];
    parts.extend(rest.into_iter().filter(|&(n, _)| n > 0).map(|(n, what)| format!("{} {what}", number(n as u64))));
    let (tables, standards) = (count(summary.tables, "table"), count(audit.standards.len(), "standard"));
    format!("Check: {} ({tables} under {standards}). Billed {}.", parts.join(", "), words::bytes(summary.bytes_billed))
}

/// Each standard that has findings, errors first, and within it the waived findings last.
pub fn by_standard(audit: &Audit) -> Vec<(&Tally, Vec<&Finding>)> {
    let mut findings: HashMap<&str, Vec<&Finding>> = HashMap::new();
    audit.findings.iter().for_each(|finding| findings.entry(&finding.standard).or_default().push(finding));
    let mut groups: Vec<_> =
        audit.standards.iter().filter_map(|tally| Some((tally, findings.remove(tally.name.as_str())?))).collect();
    groups.iter_mut().for_each(|(_, findings)| findings.sort_by_key(|finding| finding.waived));
    groups.sort_by_key(|(tally, findings)| (findings[0].waived, tally.severity));
    groups
}

/// `error`, `warning`, `unknown` or `waived`.
pub fn label(finding: &Finding) -> &'static str {
    match finding.severity {
        _ if finding.waived => "waived",
        _ if finding.undecided => "unknown",
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

/// Who excuses a finding, until when, and why.
pub fn excuse(audit: &Audit, finding: &Finding) -> Option<String> {
    let waiver = &audit.waivers[finding.waiver?];
    Some(format!("waived by {} until {}: {}", waiver.owner, waiver.until, waiver.reason))
}

pub fn unknown(unknown: &Unknown, most: usize) -> String {
    let (tables, reason) = (words::some_of(&unknown.tables, most), &unknown.reason);
    match &unknown.standard {
        Some(standard) => {
            format!("{standard} could not judge {}: {reason} ({tables})", count(unknown.tables.len(), "table"))
        }
        None => format!("{tables} could not be read: {reason}"),
    }
}

/// The check's own warnings, and those about waivers.
pub fn warnings(audit: &Audit) -> Vec<String> {
    let waivers = audit.waivers.iter().filter_map(|waiver| Some(format!("{} ({})", waiver.complaint()?, waiver.place)));
    audit.warnings.iter().cloned().chain(waivers).collect()
}

/// What a reviewer should see beside the lines of policies and standards.
pub fn annotations(audit: &Audit) -> Vec<Diagnostic> {
    let findings = by_standard(audit).into_iter().flat_map(|(tally, findings)| {
        findings.into_iter().filter(|finding| !finding.waived).map(|finding| {
            let message = format!("{}: {}: {}", tally.name, finding.table, finding.message);
            Diagnostic {
                severity: finding.severity,
                ..Diagnostic::error(finding.policy.as_ref().unwrap_or(&tally.place), message)
            }
        })
    });
    findings
        .chain(audit.waivers.iter().filter_map(|waiver| Some(Diagnostic::warning(&waiver.place, waiver.complaint()?))))
        .collect()
}
