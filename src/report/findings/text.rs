//! A check for a terminal: one block a standard.

use std::io::{self, Write};

use anstyle::Style;

use super::{by_standard, excuse, label, unknown, verdict, warnings};
use crate::{
    policy::Severity,
    report::{
        backup, provenance,
        style::{BAD, CAUTION, CODE, FAINT, STRONG},
    },
    standards::{Audit, Finding, Tally},
    text::{self, one_line},
};

/// How many findings of a standard are listed, unless all are asked for.
const LISTED: usize = 20;

pub fn text(out: &mut dyn Write, audit: &Audit, all: bool) -> io::Result<()> {
    let (listed, named) = if all { (usize::MAX, usize::MAX) } else { (LISTED, 1) };
    writeln!(out, "{FAINT}{}{FAINT:#}", provenance(&audit.source, &audit.datasets_seen))?;
    for (tally, findings) in by_standard(audit) {
        writeln!(out)?;
        block(out, audit, tally, &findings, listed)?;
    }
    writeln!(out)?;
    let mut labelled =
        |style: Style, label: &str, text: &str| writeln!(out, "{style}{label}:{style:#} {}", one_line(text));
    audit.unknown.iter().try_for_each(|it| labelled(BAD, "unknown", &unknown(it, named)))?;
    audit.backups.iter().try_for_each(|work| labelled(CAUTION, "backup", &backup(audit.as_of, work)))?;
    warnings(audit).iter().try_for_each(|warning| labelled(CAUTION, "warning", warning))?;
    writeln!(out, "{STRONG}{}{STRONG:#}", verdict(audit))
}

fn block(out: &mut dyn Write, audit: &Audit, tally: &Tally, findings: &[&Finding], listed: usize) -> io::Result<()> {
    let lead = findings.iter().find(|finding| finding.stands()).unwrap_or(&findings[0]);
    let style = match tally.severity {
        _ if lead.waived => FAINT,
        Severity::Warning if !lead.undecided => CAUTION,
        Severity::Error | Severity::Warning => BAD,
    };
    let place = tally.place.to_string();
    writeln!(
        out,
        "{style}{}{style:#} {STRONG}{}{STRONG:#} {FAINT}({}){FAINT:#}",
        label(lead),
        one_line(&tally.name),
        one_line(&place)
    )?;
    for finding in findings.iter().take(listed) {
        let own = if label(finding) == label(lead) { String::new() } else { format!(" ({})", label(finding)) };
        writeln!(out, "  {}{own}: {}", one_line(&finding.table), one_line(&finding.message))?;
        if let Some(excuse) = excuse(audit, finding) {
            writeln!(out, "    {FAINT}{}{FAINT:#}", one_line(&excuse))?;
            continue;
        }
        if let Some(place) = &finding.policy {
            writeln!(out, "    {FAINT}asked for at {}{FAINT:#}", one_line(&place.to_string()))?;
        }
        for (at, line) in finding.fix.iter().enumerate() {
            writeln!(
                out,
                "    {FAINT}{:4}{FAINT:#} {CODE}{}{CODE:#}",
                if at == 0 { "fix:" } else { "" },
                one_line(line)
            )?;
        }
    }
    if findings.len() > listed {
        writeln!(out, "  and {} more; --all lists them", text::number((findings.len() - listed) as u64))?;
    }
    match tally.remedy.filter(|_| lead.stands()) {
        Some(remedy) => writeln!(out, "  {FAINT}{}\n  {remedy}{FAINT:#}", tally.problem),
        None => Ok(()),
    }
}
