//! Renders a migration's plan, its status, and how a command ended.

use std::io::{self, Write};

use serde::Serialize;

use super::{
    markdown as md, provenance,
    style::{ADDED, BAD, CAUTION, CODE, FAINT, GOOD, REMOVED, STRONG},
};
use crate::{
    migrate::{Ending, Outcome, OutlineStep, Plan, Stage, Status, Stop, Strategy},
    model::{Allow, Change, DatasetRef, Hazard, TableRef, Target},
    sql::comment,
    text::{self, one_line},
    warehouse::{Source, Warehouse},
};

/// Where a report's facts come from, and what the command billed.
#[derive(Clone, Debug, Serialize)]
pub struct Footer {
    source: Source,
    datasets_seen: [DatasetRef; 1],
    bytes_billed: u64,
}

impl Footer {
    pub fn new(warehouse: &dyn Warehouse, table: &TableRef) -> Self {
        Self {
            source: warehouse.source(),
            datasets_seen: [table.dataset_ref()],
            bytes_billed: warehouse.bytes_billed(),
        }
    }

    fn line(&self) -> String {
        let read = provenance(&self.source, &self.datasets_seen);
        match self.source {
            Source::BigQuery { .. } => format!("{read} Billed {}.", text::bytes(self.bytes_billed)),
            Source::Snapshot { .. } => read,
        }
    }
}

pub fn json(out: &mut dyn Write, body: &impl Serialize, footer: &Footer) -> io::Result<()> {
    #[derive(Serialize)]
    struct Both<'a, T> {
        #[serde(flatten)]
        body: T,
        #[serde(flatten)]
        footer: &'a Footer,
    }
    super::json(out, &Both { body, footer })
}

fn headline(plan: &Plan) -> String {
    match (plan.strategy, &plan.reason) {
        (Some(strategy), Some(reason)) if plan.under_way => format!("{strategy}, under way, since {reason}"),
        (Some(strategy), Some(reason)) => format!("{strategy}, since {reason}"),
        _ if plan.changes.is_empty() => "nothing to migrate".to_owned(),
        _ => "nothing to migrate; `bqpolicy apply` makes these changes in place".to_owned(),
    }
}

fn figures(plan: &Plan) -> Vec<(&'static str, String)> {
    let verb = if plan.strategy == Some(Strategy::Rewrite) { "rewritten" } else { "copied" };
    let batches = plan.partitions.zip(plan.batches).map(|(partitions, batches)| {
        let batches = if batches == 1 { "1 batch".to_owned() } else { format!("{batches} batches") };
        ("Rows", format!("{} {verb} in {batches}", text::count(partitions, "partition")))
    });
    let scan = plan.strategy.map(|_| match plan.bytes.zip(plan.dollars) {
        Some((bytes, dollars)) => ("Scan", format!("about {}, {}", text::bytes(bytes), text::dollars(dollars))),
        None => ("Scan", "not known, as the table's size is not".to_owned()),
    });
    let gap = plan
        .expected_gap_seconds
        .map(|seconds| ("Gap", format!("roughly {} without a table of this name", text::count(seconds, "second"))));
    let deletion = plan.first_deletion.map(|date| ("First deletion", date.to_string()));
    [batches, scan, gap, deletion].into_iter().flatten().collect()
}

fn flag(table: &TableRef, hazard: &Hazard) -> String {
    Allow::flag(hazard.kind, &Target::Table(table.clone()))
}

fn write_hazard(out: &mut dyn Write, table: &TableRef, hazard: &Hazard, is_held: bool) -> io::Result<()> {
    writeln!(out, "  {BAD}{}:{BAD:#} {}", hazard.kind, one_line(&hazard.message))?;
    for (title, items) in [("jobs", &hazard.job_ids), ("run by", &hazard.principals), ("queries", &hazard.queries)] {
        if !items.is_empty() {
            writeln!(out, "    {title}: {}", one_line(&text::some_of(items, 5)))?;
        }
    }
    if let Some(remedy) = hazard.remedy.as_ref().filter(|_| is_held) {
        writeln!(out, "    {}:", one_line(&remedy.purpose))?;
        write_code(out, &remedy.text)?;
    }
    if is_held { writeln!(out, "    needs {}", one_line(&flag(table, hazard))) } else { Ok(()) }
}

fn write_code(out: &mut dyn Write, code: &str) -> io::Result<()> {
    code.lines().try_for_each(|line| writeln!(out, "       {CODE}{}{CODE:#}", one_line(line)))
}

fn write_notices(out: &mut dyn Write, refusals: &[String], warnings: &[String]) -> io::Result<()> {
    warnings.iter().try_for_each(|warning| writeln!(out, "  {CAUTION}warning:{CAUTION:#} {}", one_line(warning)))?;
    refusals.iter().try_for_each(|refusal| writeln!(out, "  {BAD}refused:{BAD:#} {}", one_line(refusal)))
}

fn write_changes(out: &mut dyn Write, changes: &[Change]) -> io::Result<()> {
    changes.iter().try_for_each(|change| {
        let (property, (from, to)) = (change.property(), change.spelled());
        writeln!(out, "  {REMOVED}- {property}: {from}{REMOVED:#}\n  {ADDED}+ {property}: {to}{ADDED:#}")
    })
}

pub fn text(out: &mut dyn Write, plan: &Plan, footer: &Footer) -> io::Result<()> {
    writeln!(out, "{STRONG}{}{STRONG:#}: {}", one_line(plan.table.as_str()), headline(plan))?;
    write_changes(out, &plan.changes)?;
    if !plan.steps.is_empty() {
        writeln!(out)?;
        for (n, step) in plan.steps.iter().enumerate() {
            writeln!(out, "  {:>2}. {}", n + 1, one_line(&step.summary))?;
            write_code(out, step.sql.as_deref().unwrap_or_default())?;
        }
        writeln!(out)?;
    }
    figures(plan).iter().try_for_each(|(name, value)| writeln!(out, "  {name}: {value}"))?;
    plan.hazards.iter().try_for_each(|hazard| write_hazard(out, &plan.table, hazard, true))?;
    write_notices(out, &plan.refusals, &plan.warnings)?;
    writeln!(out, "\n{FAINT}{}{FAINT:#}", footer.line())
}

/// Figures, hazards, warnings and refusals, as a title and a sentence each.
fn notices(plan: &Plan) -> Vec<(String, String)> {
    let figures = figures(plan).into_iter().map(|(name, value)| (name.to_owned(), value));
    let hazard =
        |hazard: &Hazard| (hazard.kind.to_string(), format!("{}; needs {}", hazard.message, flag(&plan.table, hazard)));
    let titled =
        |title: &str, all: &[String]| all.iter().map(|text| (title.to_owned(), text.clone())).collect::<Vec<_>>();
    let rest = [titled("Warning", &plan.warnings), titled("Refused", &plan.refusals)];
    figures.chain(plan.hazards.iter().map(hazard)).chain(rest.into_iter().flatten()).collect()
}

fn diff(changes: &[Change]) -> String {
    let lines = |change: &Change| {
        let (property, (from, to)) = (change.property(), change.spelled());
        format!("- {property}: {from}\n+ {property}: {to}\n")
    };
    changes.iter().map(lines).collect()
}

pub fn markdown(out: &mut dyn Write, plan: &Plan, footer: &Footer) -> io::Result<()> {
    writeln!(out, "### {}: {}\n", md::code(plan.table.as_str()), md::text(&headline(plan)))?;
    if !plan.changes.is_empty() {
        writeln!(out, "{}", md::block("diff", &diff(&plan.changes)))?;
    }
    notices(plan).iter().try_for_each(|(title, notice)| writeln!(out, "- **{title}:** {}", md::text(notice)))?;
    for (n, step) in plan.steps.iter().enumerate() {
        writeln!(out, "\n**Step {}.** {}", n + 1, md::text(&step.summary))?;
        if let Some(sql) = &step.sql {
            write!(out, "\n{}", md::block("sql", sql))?;
        }
    }
    writeln!(out, "\n{}", md::text(&footer.line()))
}

pub fn sql(out: &mut dyn Write, plan: &Plan, footer: &Footer) -> io::Result<()> {
    let mut header = format!("{}: {}\n{}", one_line(plan.table.as_str()), headline(plan), diff(&plan.changes));
    header.extend(notices(plan).iter().map(|(title, notice)| format!("{title}: {}\n", one_line(notice))));
    writeln!(out, "{}\n", comment(&(header + &footer.line())))?;
    if !plan.script.is_empty() {
        writeln!(out, "{}\n\n{}", comment("Pause the table's writers first, and stop at the first error."), plan.script)
    } else if plan.strategy.is_some() {
        let why = if plan.under_way { "`bqpolicy migrate run` finishes what it began" } else { "it is refused" };
        writeln!(out, "{}", comment(&format!("There is no script: {why}.")))
    } else {
        Ok(())
    }
}

pub fn status(out: &mut dyn Write, status: &Status, footer: &Footer) -> io::Result<()> {
    writeln!(out, "{STRONG}{}{STRONG:#}: {}", one_line(status.table.as_str()), one_line(&status.message))?;
    for work in &status.work_tables {
        let since = work.since.map(|at| format!(", since {}", at.strftime("%Y-%m-%d %H:%M UTC"))).unwrap_or_default();
        writeln!(out, "  {}: {}{since}", if work.is_backup { "backup" } else { "copy" }, one_line(work.name.as_str()))?;
    }
    writeln!(out, "\n{FAINT}{}{FAINT:#}", footer.line())
}

/// How `run`, `rollback` or `finish` ended.
#[derive(Debug, Serialize)]
pub struct Report {
    table: TableRef,
    /// `done`, `unchanged`, `held`, `refused`, `taken-over` or `failed`.
    result: &'static str,
    message: String,
    refusals: Vec<String>,
    hazards: Vec<Hazard>,
    warnings: Vec<String>,
    first_deletion: Option<jiff::civil::Date>,
    /// Differences that a migration does not settle.
    remaining: Vec<Change>,
    steps: Vec<OutlineStep>,
    downtime_seconds: f64,
    /// Where the table stands now; `None` if it could not be read.
    status: Option<Status>,
    #[serde(flatten)]
    footer: Footer,
}

impl Report {
    pub fn new(
        table: &TableRef,
        outcome: &Outcome,
        plan: Option<&Plan>,
        remaining: Vec<Change>,
        footer: Footer,
    ) -> Self {
        let (mut refusals, mut hazards) = (Vec::new(), Vec::new());
        let (result, mut message) = match &outcome.result {
            Ok(Ending::NothingToDo) => ("unchanged", "nothing to do".to_owned()),
            Ok(Ending::Rebuilt { .. }) if outcome.steps.is_empty() => ("unchanged", "already rebuilt".to_owned()),
            Ok(Ending::Rebuilt { .. }) => ("done", "rebuilt".to_owned()),
            Ok(Ending::Rewritten) => ("done", "rows rewritten under the new cluster columns".to_owned()),
            Ok(Ending::RolledBack) => ("done", "rolled back".to_owned()),
            Ok(Ending::Finished) => ("done", "finished; no backup or label is left".to_owned()),
            Err(Stop::Held(held)) => {
                hazards.clone_from(held);
                ("held", "held for consent".to_owned())
            }
            Err(Stop::Refused(reasons)) => {
                refusals.clone_from(reasons);
                ("refused", "refused".to_owned())
            }
            Err(Stop::TakenOver) => ("taken-over", "stopped, since another run took over".to_owned()),
            Err(Stop::Failed(why)) => ("failed", format!("failed: {why}")),
        };
        message.extend(outcome.restore_error.iter().map(|error| format!("; undoing it failed too: {error}")));
        let migrated = plan.filter(|plan| plan.strategy.is_some() && outcome.result.is_ok());
        hazards.extend(migrated.into_iter().flat_map(|plan| plan.hazards.clone()));
        Self {
            table: table.clone(),
            result,
            message,
            refusals,
            hazards,
            warnings: plan.filter(|_| outcome.result.is_ok()).map(|plan| plan.warnings.clone()).unwrap_or_default(),
            first_deletion: plan.and_then(|plan| plan.first_deletion),
            remaining,
            steps: outcome.steps.iter().map(OutlineStep::from).collect(),
            downtime_seconds: outcome.downtime.as_secs_f64(),
            status: outcome.sight.as_deref().map(Status::of),
            footer,
        }
    }

    pub fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let style = match self.result {
            "done" | "unchanged" => GOOD,
            "held" => CAUTION,
            _ => BAD,
        };
        writeln!(
            out,
            "{STRONG}{}{STRONG:#}: {style}{}{style:#}",
            one_line(self.table.as_str()),
            one_line(&self.message)
        )?;
        self.hazards.iter().try_for_each(|hazard| write_hazard(out, &self.table, hazard, self.result == "held"))?;
        write_notices(out, &self.refusals, &self.warnings)?;
        if let Some(date) = self.first_deletion {
            writeln!(out, "  First deletion: {date}")?;
        }
        if self.downtime_seconds > 0.0 {
            writeln!(out, "  No table had the name for {:.1} s.", self.downtime_seconds)?;
        }
        if !self.remaining.is_empty() {
            writeln!(out, "  These differences remain; see `bqpolicy plan`:")?;
            write_changes(out, &self.remaining)?;
        }
        let is_news = |status: &&Status| status.stage != Stage::Idle && !self.refusals.contains(&status.message);
        if let Some(status) = self.status.as_ref().filter(is_news) {
            writeln!(out, "  Now {}.", one_line(&status.message))?;
        }
        writeln!(out, "\n{FAINT}{}{FAINT:#}", self.footer.line())
    }
}
