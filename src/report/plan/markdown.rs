//! A plan as a pull-request comment: the verdict and the hazards first, the detail folded.
//! It always fits in one comment, and says what it had to leave out.

use std::{
    cmp::Reverse,
    fmt::Write as _,
    io::{self, Write},
};

use super::{
    Verb, caveat, consent, first_deletion,
    group::{Group, groups, places},
    heading, migration_command, migration_heading, total_loss, verdict,
};
use crate::{
    model::HazardKind,
    plan::{Depth, Outcome, Plan, Risk, Row, Status, statement, writes},
    report::{
        backup,
        markdown::{COMMENT_LIMIT, block, code, details, prose},
        provenance,
    },
    text::{count, number, some_of},
};

/// Kept free for the closing lines, and for whatever wraps the comment.
const RESERVE: usize = 4000;
const NAMED: usize = 25;
const REST: &str = "`--format text --all` or `--format json` shows everything";

/// Counts bytes, which are never fewer than characters.
struct Comment(String);

impl Comment {
    /// Adds parts until one would pass `share` percent of the room, and returns how many are left out.
    fn fill(&mut self, share: usize, mut parts: impl ExactSizeIterator<Item = String>) -> usize {
        while let Some(part) = parts.next() {
            if self.0.len() + part.len() > (COMMENT_LIMIT - RESERVE) * share / 100 {
                return parts.len() + 1;
            }
            self.0 += &part;
        }
        0
    }

    fn list(&mut self, title: &str, noun: &str, share: usize, items: impl ExactSizeIterator<Item = String>) {
        if items.len() == 0 {
            return;
        }
        self.0 += &format!("### {title}\n\n");
        let left_out = self.fill(share, items.map(|item| format!("- {item}\n")));
        if left_out > 0 {
            self.0 += &format!("- **{} did not fit here**; {REST}.\n", count(left_out, &format!("more {noun}")));
        }
        self.0.push('\n');
    }
}

pub fn markdown(out: &mut dyn Write, plan: &Plan, verb: Verb) -> io::Result<()> {
    let mut comment = Comment(format!("## bqpolicy\n\n**{}**\n\n", prose(&verdict(plan, verb))));
    let mut risks: Vec<_> = plan.rows.iter().flat_map(|row| row.risks.iter().map(move |risk| (row, risk))).collect();
    risks.sort_by_key(|(_, risk)| (risk.hazard.kind, Reverse(risk.hazard.loss.map_or(u64::MAX, |loss| loss.rows))));
    if !risks.is_empty() {
        comment.0 += &format!("> [!CAUTION]\n> {}\n\n", prose(&hazard_totals(plan, &risks)));
    }
    comment.list("Hazards", "hazard", 60, risks.iter().map(|(row, risk)| hazard(plan, row, risk)));

    let groups = groups(plan);
    let errors: Vec<_> = groups.iter().filter(|group| group.first().is_error()).collect();
    comment.list(
        "Errors",
        "error",
        75,
        errors.into_iter().map(|group| format!("{}: {}", names(group, 3), prose(&causes(group.first()).join("; ")))),
    );
    let warnings: Vec<_> =
        plan.warnings.iter().cloned().chain(plan.backups.iter().map(|work| backup(plan.at, work))).collect();
    comment.list("Warnings", "warning", 85, warnings.iter().map(|warning| prose(warning)));

    let folded = |group: &Group<'_>| {
        details(&format!("{} {}", heading(group.first().state()), group.title()), &detail(plan, group))
    };
    let left_out = comment.fill(99, groups.iter().map(folded));
    if left_out > 0 {
        comment.0 += &format!("**{} did not fit here**; {REST}.\n\n", count(left_out, "more block"));
    }
    let sources: Vec<_> = [provenance(&plan.source, &plan.datasets)]
        .into_iter()
        .chain(plan.notes.iter().map(|note| format!("Note: {note}.")))
        .collect();
    let sources = prose(&sources.join(" "));
    writeln!(out, "{}{}", comment.0, &sources[..sources.floor_char_boundary(RESERVE / 2)])
}

fn hazard_totals(plan: &Plan, risks: &[(&Row, &Risk)]) -> String {
    let of_kind = |kind| (kind, risks.iter().filter(|(_, risk)| risk.hazard.kind == kind).count());
    let kinds = HazardKind::ALL.map(of_kind).into_iter().filter(|&(_, n)| n > 0);
    let kinds: Vec<_> = kinds.map(|(kind, n)| format!("{} {kind}", number(n as u64))).collect();
    let loss = total_loss(plan, &plan.rows.iter().collect::<Vec<_>>()).map(|loss| format!(" Measured loss: {loss}."));
    format!("Hazards: {}.{}", kinds.join(", "), loss.unwrap_or_default())
}

fn hazard(plan: &Plan, row: &Row, risk: &Risk) -> String {
    let mut parts = vec![risk.hazard.message.clone()];
    parts.extend((!risk.hazard.job_ids.is_empty()).then(|| format!("jobs: {}", some_of(&risk.hazard.job_ids, 3))));
    parts.extend(consent(plan, risk, &[row]));
    format!("**{}** {}: {}", risk.hazard.kind, code(&row.name), prose(&parts.join("; ")))
}

fn names(group: &Group<'_>, most: usize) -> String {
    let more = group.rows.len().saturating_sub(most);
    let named: Vec<_> = group.rows.iter().take(most).map(|row| code(&row.name)).collect();
    named.join(", ") + &if more > 0 { format!(" and {} more", number(more as u64)) } else { String::new() }
}

fn causes(row: &Row) -> Vec<String> {
    let failure = row.outcome.iter().filter_map(|outcome| match outcome {
        Outcome::Failed(error) => Some(error.clone()),
        Outcome::NotStarted => Some("the run was stopped first".to_owned()),
        Outcome::Applied | Outcome::Unneeded => None,
    });
    failure.chain(row.reasons.iter().map(|reason| reason.message.clone())).collect()
}

fn detail(plan: &Plan, group: &Group<'_>) -> String {
    let (row, mut body) = (group.first(), String::new());
    let mut lines: Vec<_> = causes(row).iter().chain(group.common_notes()).map(|line| prose(line)).collect();
    let mut sources: Vec<_> = group.rows.iter().flat_map(|row| places(row)).collect();
    sources.sort();
    sources.dedup_by_key(|place| (place.path(), place.line));
    lines.extend((!sources.is_empty()).then(|| format!("From {}", prose(&some_of(sources, 4)))));
    lines.extend((!group.is_single()).then(|| names(group, NAMED)));
    lines.extend(group.soonest_deletion().and_then(|row| first_deletion(plan, row)));

    let mut diff = String::new();
    for step in &row.steps {
        let ((from, to), key) = (step.change.spelled(), step.change.property());
        let remark = caveat(row, step.status).map(|caveat| format!("  # {caveat}")).unwrap_or_default();
        let _ = writeln!(diff, "- {key}: {from}\n+ {key}: {to}{remark}");
    }
    body.extend((!diff.is_empty()).then(|| block("diff", &diff) + "\n"));
    lines.iter().for_each(|line| _ = writeln!(body, "- {line}"));
    if plan.options.depth == Depth::Hazards {
        let remedies = remedies(plan, row);
        if !group.is_single() && !remedies.is_empty() {
            let _ = writeln!(body, "\nFor {}, and likewise for each:", code(&row.name));
        }
        body += &remedies;
    }
    body
}

/// The statements, the ways around each hazard and the migration plan of one row.
fn remedies(plan: &Plan, row: &Row) -> String {
    let mut body = String::new();
    let statements: Vec<_> =
        row.writes.iter().chain(&writes(row, Status::Held, plan.options.via)).map(statement).collect();
    body.extend((!statements.is_empty()).then(|| format!("\n{}", block("sql", &statements.join("\n")))));
    for hazard in row.risks.iter().map(|risk| &risk.hazard) {
        body.extend(
            hazard.remedy.iter().map(|remedy| format!("\n{}:\n\n{}", prose(&remedy.purpose), block("", &remedy.text))),
        );
        body.extend(hazard.queries.iter().map(|query| format!("\n{}", block("sql", query))));
    }
    let Some(outline) = &row.migration else { return body };
    let _ = writeln!(body, "\n{}\n", prose(&migration_heading(outline)));
    for (at, step) in outline.steps.iter().enumerate() {
        let _ = writeln!(body, "{}. {}", at + 1, prose(&step.summary));
        let sql = step.sql.as_deref().map(|sql| block("sql", sql)).unwrap_or_default();
        sql.lines().for_each(|line| _ = writeln!(body, "    {line}"));
    }
    outline.refusals.iter().for_each(|refusal| _ = writeln!(body, "\n**Refused:** {}", prose(refusal)));
    outline.warnings.iter().for_each(|warning| _ = writeln!(body, "\nWarning: {}", prose(warning)));
    let _ = writeln!(body, "\nRun {}.", code(&migration_command(row)));
    body
}
