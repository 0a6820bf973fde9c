//! Renders advice.

use std::io::{self, Write};

use serde::Serialize;

use super::{
    provenance,
    style::{ADDED, BAD, CAUTION, FAINT, STRONG},
};
use crate::{
    model::{DatasetRef, TableRef},
    text::{bytes, count, dollars, number, one_line, some_of},
    warehouse::Source,
    workload::{
        Class,
        advice::{Advice, CostlyQuery, Readiness},
    },
};

/// The whole result of `advise`, and its JSON.
#[derive(Debug, Serialize)]
pub struct Report<'a> {
    pub source: Source,
    pub datasets_seen: Vec<DatasetRef>,
    pub tables: &'a [Advice],
    /// Tables that no job in the history used.
    pub idle: &'a [TableRef],
    pub unknown: Vec<Unread>,
    pub warnings: &'a [String],
    pub notes: &'a [String],
    pub bytes_billed: u64,
}

#[derive(Debug, Serialize)]
pub struct Unread {
    pub table: String,
    pub error: String,
}

pub fn text(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    writeln!(out, "{FAINT}{}{FAINT:#}", provenance(&report.source, &report.datasets_seen))?;
    for note in report.notes {
        writeln!(out, "{FAINT}note: {}{FAINT:#}", one_line(note))?;
    }
    for advice in report.tables {
        table(out, advice)?;
    }
    writeln!(out)?;
    for Unread { table, error } in &report.unknown {
        writeln!(out, "{BAD}unknown:{BAD:#} {}: {}", one_line(table), one_line(error))?;
    }
    for warning in report.warnings {
        writeln!(out, "{CAUTION}warning:{CAUTION:#} {}", one_line(warning))?;
    }
    if !report.idle.is_empty() {
        writeln!(out, "No job in that history used {}.", one_line(&some_of(report.idle, 5)))?;
    }
    let changed = number(report.tables.iter().filter(|advice| !advice.changes.is_empty()).count() as u64);
    let (used, billed) = (count(report.tables.len(), "table"), bytes(report.bytes_billed));
    writeln!(out, "{STRONG}Changes advised for {changed} of {used} in use.{STRONG:#} Billed {billed}.")
}

fn table(out: &mut dyn Write, advice: &Advice) -> io::Result<()> {
    let (queries, jobs) = (count(advice.queries, "query"), count(advice.jobs, "job"));
    let name = one_line(advice.table.as_str());
    writeln!(out, "\n{STRONG}{name}{STRONG:#}: {queries} in {jobs} scanned {}", bytes(advice.bytes))?;
    for line in
        advice.evidence.iter().cloned().chain(advice.filter.iter().filter(|_| advice.queries > 0).map(readiness))
    {
        writeln!(out, "  - {}", one_line(&line))?;
    }
    for seen in &advice.profile {
        let (values, rows) = (count(seen.distinct, "distinct value"), count(seen.sampled_rows, "sampled row"));
        writeln!(out, "  - {} has about {values} in {rows}", one_line(&seen.column))?;
    }
    if let Some(saving) = &advice.estimated_saving {
        let (saved, worth, days) = (bytes(saving.bytes), dollars(saving.dollars), count(saving.days, "day"));
        writeln!(
            out,
            "  Estimated saving: {saved} ({worth}) in {days}\n    {FAINT}assuming {}{FAINT:#}",
            saving.basis
        )?;
    }
    if !advice.costly_queries.is_empty() {
        writeln!(out, "  The costliest queries that defeat pruning:")?;
    }
    advice.costly_queries.iter().try_for_each(|query| costly(out, query))?;
    for warning in &advice.warnings {
        writeln!(out, "  {CAUTION}warning:{CAUTION:#} {}", one_line(warning))?;
    }
    let Some(policy) = &advice.policy else { return writeln!(out, "  Keep its layout.") };
    // At the margin, so that it pastes into a file as it is.
    writeln!(out, "  Policy:\n")?;
    policy.lines().try_for_each(|line| writeln!(out, "{ADDED}{}{ADDED:#}", one_line(line)))
}

fn readiness(filter: &Readiness) -> String {
    let Readiness { column, filtered, unfiltered, uncertain, .. } = filter;
    let state = match (filter.required, filter.can_be_required) {
        (true, _) => return format!("a filter on {column} is required already"),
        (false, true) => "can be required now",
        (false, false) => "cannot be required yet",
    };
    format!("a filter on {column} {state}: {filtered} filtered, {unfiltered} unfiltered, {uncertain} uncertain")
}

fn costly(out: &mut dyn Write, query: &CostlyQuery) -> io::Result<()> {
    let doubt = if query.verdict == Class::Uncertain { "uncertain, " } else { "" };
    let by = if query.principals.is_empty() { String::new() } else { format!(" by {}", some_of(&query.principals, 3)) };
    let (scanned, jobs) = (bytes(query.bytes), count(query.jobs, "job"));
    let line = format!("{}: {scanned} in {jobs}{by}; {doubt}{}", query.job_id, query.cause.cause());
    writeln!(out, "    {}\n      remedy: {}", one_line(&line), one_line(&query.remedy))?;
    query.query.iter().flat_map(|sql| sql.lines()).try_for_each(|line| writeln!(out, "      | {}", one_line(line)))
}
