//! GitHub Actions workflow commands, which pin a message to a line of a pull request.
//! <https://docs.github.com/actions/reference/workflows-and-actions/workflow-commands>

use std::io::{self, Write};

use crate::{
    plan::{Plan, State},
    policy::{Diagnostic, Place, Severity},
};

/// GitHub shows no more than this for a job.
const MOST: usize = 50;

/// Writes the errors first, and as many in all as GitHub shows.
pub fn write(out: &mut dyn Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    let mut diagnostics: Vec<_> = diagnostics.iter().collect();
    diagnostics.sort_by_key(|diagnostic| diagnostic.severity);
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    for Diagnostic { place, severity, message, help } in diagnostics.into_iter().take(MOST) {
        let level = if *severity == Severity::Error { "error" } else { "warning" };
        let file = data(place.path().trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
        let help = help.as_ref().map_or_else(String::new, |help| format!("\n{help}"));
        writeln!(
            out,
            "::{level} file={file},line={},title=bqpolicy::{}",
            place.line,
            data(&format!("{message}{help}"))
        )?;
    }
    Ok(())
}

/// What a reviewer of a plan should see beside the policy's lines.
pub fn of_plan(plan: &Plan) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    for row in &plan.rows {
        let mut note = |severity, place: &Place, message: &str| {
            notes.push(Diagnostic { severity, ..Diagnostic::error(place, format!("{}: {message}", row.name)) });
        };
        let severity = match row.state() {
            State::Skipped => continue,
            State::Blocked => Severity::Error,
            _ => Severity::Warning,
        };
        for reason in &row.reasons {
            reason.places.iter().for_each(|place| note(severity, place, &reason.message));
        }
        let Some(first) = row.steps.first() else { continue };
        for hazard in row.risks.iter().map(|risk| &risk.hazard) {
            let deleting = row.steps.iter().find(|step| step.change.shortens_to().is_some());
            let cause = deleting.filter(|_| hazard.kind == crate::model::HazardKind::DeletesData).unwrap_or(first);
            note(Severity::Warning, &cause.place, &format!("{}: {}", hazard.kind, hazard.message));
        }
        if let Some(migration) = &row.migration {
            note(Severity::Warning, &first.place, &format!("needs a migration: {}", migration.reason));
        }
    }
    notes
}
