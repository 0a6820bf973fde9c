//! A plan for a terminal or a log: one block for each kind of change, then one line that sums it up.

use std::io::{self, Write};

use anstyle::Style;
use similar::{ChangeTag, TextDiff};

use super::{
    Verb, caveat, consent, first_deletion,
    group::{Group, groups, places},
    heading, migration_command, migration_heading, monthly, total_loss, verdict,
};
use crate::{
    migrate::Outline,
    model::{Change, Hazard},
    plan::{Depth, Outcome, Plan, Row, State, Status, statement, writes},
    report::{
        backup, provenance,
        style::{ADDED, BAD, CAUTION, CODE, FAINT, GOOD, REMOVED, STRONG},
    },
    text::{self, one_line},
};

/// How many tables of a block are named, unless all are asked for.
const NAMED: usize = 10;
const NAMED_IF_SKIPPED: usize = 3;

pub fn text(out: &mut dyn Write, plan: &Plan, verb: Verb, all: bool) -> io::Result<()> {
    let mut page = Page { out, plan, all };
    page.line(0, FAINT, &provenance(&plan.source, &plan.datasets))?;
    plan.notes.iter().try_for_each(|note| page.labelled(0, FAINT, "note", note))?;
    for group in groups(plan) {
        writeln!(page.out)?;
        page.block(&group)?;
    }
    writeln!(page.out)?;
    plan.backups.iter().try_for_each(|work| page.labelled(0, CAUTION, "backup", &backup(plan.at, work)))?;
    plan.warnings.iter().try_for_each(|warning| page.labelled(0, CAUTION, "warning", warning))?;
    page.line(0, STRONG, &verdict(plan, verb))
}

struct Page<'a> {
    out: &'a mut dyn Write,
    plan: &'a Plan,
    all: bool,
}

impl Page<'_> {
    fn line(&mut self, depth: usize, style: Style, text: &str) -> io::Result<()> {
        writeln!(self.out, "{:1$}{style}{2}{style:#}", "", depth * 2, one_line(text))
    }

    fn lines(&mut self, depth: usize, style: Style, text: &str) -> io::Result<()> {
        text.lines().try_for_each(|line| self.line(depth, style, line))
    }

    fn labelled(&mut self, depth: usize, style: Style, label: &str, text: &str) -> io::Result<()> {
        writeln!(self.out, "{:1$}{style}{label}:{style:#} {2}", "", depth * 2, one_line(text))
    }

    fn block(&mut self, group: &Group<'_>) -> io::Result<()> {
        let (row, shared) = (group.first(), group.shares_places());
        let style = match row.state() {
            State::Failed | State::NotStarted | State::Unknown | State::Blocked => BAD,
            State::Held | State::Migrate | State::Audit | State::Missing => CAUTION,
            State::Applied | State::Update | State::Unneeded => GOOD,
            State::Skipped => FAINT,
        };
        writeln!(self.out, "{style}{}{style:#} {STRONG}{}{STRONG:#}", heading(row.state()), one_line(&group.title()))?;
        if let Some(Outcome::Failed(error)) = &row.outcome {
            self.line(1, BAD, error)?;
        }
        for reason in &row.reasons {
            let aside = if row.steps.is_empty() || row.state() == State::Blocked || reason.places.is_empty() {
                ""
            } else {
                "passed over: "
            };
            let at = if shared && !reason.places.is_empty() {
                format!(" ({})", text::some_of(&reason.places, 4))
            } else {
                String::new()
            };
            self.line(1, Style::new(), &format!("{aside}{}{at}", reason.message))?;
        }
        for step in &row.steps {
            let remarks: Vec<_> = shared
                .then(|| step.place.to_string())
                .into_iter()
                .chain(caveat(row, step.status).map(Into::into))
                .collect();
            self.change(&step.change, &remarks.join(", "))?;
        }
        self.remedy(group)?;
        let common = group.common_notes();
        common.iter().try_for_each(|note| self.labelled(1, FAINT, "note", note))?;
        if let Some(line) = group.soonest_deletion().and_then(|row| first_deletion(self.plan, row)) {
            self.line(1, Style::new(), &line)?;
        }
        if group.is_single() {
            self.jobs(1, row)?;
        } else {
            self.members(group, shared, &common)?;
        }
        for (at, risk) in row.risks.iter().enumerate() {
            self.risk(group, at)?;
            let style = if risk.consent.is_given() { FAINT } else { CAUTION };
            consent(self.plan, risk, &group.rows).map_or(Ok(()), |consent| self.line(1, style, &consent))?;
        }
        Ok(())
    }

    /// Before and after, with the words that differ in bold.
    fn change(&mut self, change: &Change, remark: &str) -> io::Result<()> {
        let (from, to) = change.spelled();
        let diff = TextDiff::from_words(&from, &to);
        for (sign, style, other_side) in [('-', REMOVED, ChangeTag::Insert), ('+', ADDED, ChangeTag::Delete)] {
            write!(self.out, "  {style}{sign} {}: {style:#}", change.property())?;
            for word in diff.iter_all_changes().filter(|word| word.tag() != other_side) {
                let style = if word.tag() == ChangeTag::Equal { style } else { style.bold() };
                write!(self.out, "{style}{}{style:#}", one_line(word.value()))?;
            }
            if sign == '+' && !remark.is_empty() {
                write!(self.out, "  {FAINT}# {}{FAINT:#}", one_line(remark))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    /// The statements and the migration plan, for the first table where there are several.
    fn remedy(&mut self, group: &Group<'_>) -> io::Result<()> {
        let row = group.first();
        if self.plan.options.depth == Depth::Differences {
            return row.migration.iter().try_for_each(|outline| {
                self.line(1, Style::new(), &format!("{}: {}", outline.strategy, outline.reason))
            });
        }
        let held = writes(row, Status::Held, self.plan.options.via);
        let likewise = if group.is_single() { "" } else { "  -- and likewise for each" };
        for write in row.writes.iter().chain(&held) {
            writeln!(self.out, "  {CODE}{}{CODE:#}{FAINT}{likewise}{FAINT:#}", one_line(&statement(write)))?;
        }
        row.migration.as_deref().map_or(Ok(()), |outline| self.migration(group, outline))
    }

    fn migration(&mut self, group: &Group<'_>, outline: &Outline) -> io::Result<()> {
        if !group.is_single() {
            let dollars: Option<f64> = group.rows.iter().map(|row| row.migration.as_ref()?.dollars).sum();
            let total = dollars.map(|dollars| format!(" ({} in all)", text::dollars(dollars))).unwrap_or_default();
            self.line(1, FAINT, &format!("for {}, and likewise for each{total}:", group.first().name))?;
        }
        self.line(1, Style::new(), &migration_heading(outline))?;
        for (at, step) in outline.steps.iter().enumerate() {
            self.line(2, Style::new(), &format!("{}. {}", at + 1, step.summary))?;
            step.sql.iter().try_for_each(|sql| self.lines(4, CODE, sql))?;
        }
        outline.warnings.iter().try_for_each(|warning| self.labelled(1, CAUTION, "warning", warning))?;
        outline.refusals.iter().try_for_each(|refusal| self.labelled(1, BAD, "refused", refusal))?;
        self.labelled(1, FAINT, "run", &migration_command(group.first()))
    }

    /// The rows of a group that are named, and how many are not.
    fn named<'r>(&self, group: &'r Group<'r>) -> (&'r [&'r Row], usize) {
        let most = match group.first().state() {
            _ if self.all => usize::MAX,
            State::Skipped => NAMED_IF_SKIPPED,
            _ => NAMED,
        };
        let (named, rest) = group.rows.split_at(most.min(group.rows.len()));
        (named, rest.len())
    }

    fn more(&mut self, more: usize) -> io::Result<()> {
        if more == 0 {
            return Ok(());
        }
        self.line(2, FAINT, &format!("and {} more; --all names them", text::number(more as u64)))
    }

    /// Names the tables, unless their hazards will and there is nothing else to say of each.
    fn members(&mut self, group: &Group<'_>, shared: bool, common: &[&String]) -> io::Result<()> {
        let (named, more) = self.named(group);
        let has_its_own = |row: &&Row| self.all || row.notes.len() > common.len();
        if shared && !group.first().risks.is_empty() && !named.iter().any(has_its_own) {
            return Ok(());
        }
        for row in named {
            write!(self.out, "    {}", one_line(&row.name))?;
            if let Some(place) = places(row).next().filter(|_| !shared) {
                write!(self.out, "  {FAINT}# {}{FAINT:#}", one_line(&place.to_string()))?;
            }
            writeln!(self.out)?;
            let own = row.notes.iter().filter(|note| !common.contains(note));
            own.into_iter().try_for_each(|note| self.labelled(3, FAINT, "note", note))?;
            if self.all {
                first_deletion(self.plan, row).map_or(Ok(()), |line| self.line(3, Style::new(), &line))?;
                self.jobs(3, row)?;
            }
        }
        self.more(more)
    }

    fn jobs(&mut self, depth: usize, row: &Row) -> io::Result<()> {
        let jobs: Vec<_> = row.sent.iter().filter_map(|sent| sent.job_id.as_deref()).collect();
        if jobs.is_empty() { Ok(()) } else { self.labelled(depth, FAINT, "job", &jobs.join(", ")) }
    }

    /// The hazard at one position, which is of the same kind in every row of a group.
    fn risk(&mut self, group: &Group<'_>, at: usize) -> io::Result<()> {
        let first = &group.first().risks[at].hazard;
        if group.is_single() {
            let saving = first.loss.map(|loss| format!(" ({} a month)", monthly(self.plan, loss.bytes)));
            self.labelled(1, BAD, first.kind.name(), &format!("{}{}", first.message, saving.unwrap_or_default()))?;
            return self.evidence(2, first, true);
        }
        let total = total_loss(self.plan, &group.rows).filter(|_| first.loss.is_some());
        self.labelled(
            1,
            BAD,
            first.kind.name(),
            &total.map_or_else(|| group.title(), |total| format!("in all {total}")),
        )?;
        let (named, more) = self.named(group);
        for (position, row) in named.iter().enumerate() {
            self.labelled(2, Style::new(), &one_line(&row.name), &row.risks[at].hazard.message)?;
            self.evidence(3, &row.risks[at].hazard, position == 0 || self.all)?;
        }
        self.more(more)
    }

    fn evidence(&mut self, depth: usize, hazard: &Hazard, with_remedy: bool) -> io::Result<()> {
        for (label, items) in [("run by", &hazard.principals), ("jobs", &hazard.job_ids)] {
            if !items.is_empty() {
                self.labelled(depth, FAINT, label, &text::some_of(items, if self.all { usize::MAX } else { 5 }))?;
            }
        }
        for line in hazard.queries.iter().flat_map(|query| query.lines()) {
            self.line(depth, CODE, &format!("| {line}"))?;
        }
        if let Some(remedy) =
            hazard.remedy.as_ref().filter(|_| with_remedy && self.plan.options.depth == Depth::Hazards)
        {
            self.line(depth, FAINT, &format!("{}:", remedy.purpose))?;
            self.lines(depth, CODE, &remedy.text)?;
        }
        Ok(())
    }
}
