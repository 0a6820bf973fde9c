//! A plan as a script. Only what `apply` would send is live; everything else is a comment.

use std::io::{self, Write};

use super::{Verb, consent, first_deletion, heading, migration_heading, verdict};
use crate::{
    model::Via,
    plan::{Plan, Row, State, Status, statement, writes},
    report::provenance,
    sql::comment,
    text::name_argument,
};

pub fn sql(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    writeln!(out, "{}", comment(&provenance(&plan.source, &plan.datasets)))?;
    writeln!(out, "{}", comment(&verdict(plan, Verb::Plan)))?;
    plan.warnings.iter().try_for_each(|warning| writeln!(out, "{}", comment(&format!("warning: {warning}"))))?;
    for row in plan.rows.iter().filter(|row| row.state() != State::Skipped) {
        writeln!(out, "\n{}", comment(&remarks(plan, row).join("\n")))?;
        for write in writes(row, Status::Ready, Via::Ddl) {
            match write.via {
                Via::Ddl => writeln!(out, "{};", statement(&write))?,
                Via::Api => {
                    writeln!(out, "{}", comment(&format!("No DDL does this; `apply` sends: {}", statement(&write))))?
                }
            }
        }
    }
    Ok(())
}

fn remarks(plan: &Plan, row: &Row) -> Vec<String> {
    let mut lines = vec![format!("{} {}", heading(row.state()), row.name)];
    lines.extend(row.reasons.iter().map(|reason| reason.message.clone()));
    for step in &row.steps {
        let (from, to) = step.change.spelled();
        lines.push(format!("{}: {from} -> {to} ({})", step.change.property(), step.place));
    }
    for risk in &row.risks {
        lines.push(format!("{}: {}", risk.hazard.kind, risk.hazard.message));
        lines.extend(consent(plan, risk, &[row]));
    }
    lines.extend(first_deletion(plan, row));
    lines.extend(writes(row, Status::Held, Via::Ddl).iter().map(|write| format!("held: {}", statement(write))));
    if let Some(outline) = &row.migration {
        lines.push(migration_heading(outline));
        for (at, step) in outline.steps.iter().enumerate() {
            lines.push(format!("{}. {}", at + 1, step.summary));
            lines.extend(step.sql.clone());
        }
        lines.push(format!("For a script to run: bqpolicy migrate plan {} --format sql", name_argument(&row.name)));
    }
    lines
}
