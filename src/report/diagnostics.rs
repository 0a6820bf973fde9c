//! Problems in policy files, each with its line of source.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::{
    policy::Diagnostic,
    text::{self, one_line},
};

/// Past this many a problem gets one line, since it is then nearly always the same one over again.
const WITH_SOURCE: usize = 200;

pub fn text(out: &mut dyn Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    let (shown, rest) = diagnostics.split_at(diagnostics.len().min(WITH_SOURCE));
    for Diagnostic { place, severity, message, help } in shown {
        let level = if *severity == crate::policy::Severity::Error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(one_line(message)));
        if !place.file.text.is_empty() {
            let (line, span) = place.snippet();
            let source = Snippet::source(line).path(place.path()).line_start(place.line as usize);
            group = group.element(source.annotation(AnnotationKind::Primary.span(span)));
        }
        let group = group.elements(help.iter().map(|help| Level::HELP.message(one_line(help))));
        writeln!(out, "{}\n", Renderer::styled().render(&[group]))?;
    }
    if !rest.is_empty() {
        writeln!(out, "{} more:", text::number(rest.len() as u64))?;
    }
    rest.iter()
        .try_for_each(|problem| writeln!(out, "{}", one_line(&format!("{}: {}", problem.place, problem.message))))
}
