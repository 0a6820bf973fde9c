//! Results go to stdout; logs, progress and prompts go to stderr.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::globals::{Globals, LogFormat};
use crate::{
    policy::Diagnostic,
    report::{self, annotations, style::BAD},
    rulebook::Invalid,
};

fn write_to(stream: impl Write, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    match render(&mut out).and_then(|()| out.flush()) {
        // The reader has seen enough, as `head` has; the exit code still tells the result.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Prints a result for programs, byte for byte.
pub fn print(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_to(io::stdout().lock(), render)
}

/// Prints text for people. Its styles are kept only on a terminal, and never under `NO_COLOR`.
pub fn print_styled(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let choice = anstream::AutoStream::choice(&io::stdout());
    // Stripping splits the text into tiny writes, so it needs a buffer behind it too.
    let buffered: Box<dyn Write> = Box::new(BufWriter::with_capacity(1 << 16, io::stdout()));
    write_to(anstream::AutoStream::new(buffered, choice), render)
}

/// As [`print_styled`], to stderr. With that closed there is nowhere left to complain.
pub fn aside(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    let _ = write_to(anstream::stderr(), render);
}

/// Only our own events are logged: those of an HTTP or credential library could hold a token.
pub fn start_logging(globals: &Globals, long_running: bool) {
    let level = match globals.verbose {
        0 if !long_running && globals.log_format == LogFormat::Text => Level::WARN,
        0 | 1 => Level::INFO,
        _ => Level::DEBUG,
    };
    let registry = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let layer = fmt::layer().with_target(false).log_internal_errors(false);
    match globals.log_format {
        LogFormat::Text => registry.with(layer.with_writer(anstream::stderr)).init(),
        LogFormat::Json => registry.with(layer.with_writer(io::stderr).json().flatten_event(true)).init(),
    }
}

pub fn diagnostics(globals: &Globals, problems: &[Diagnostic]) {
    match globals.log_format {
        LogFormat::Text => aside(|out| report::diagnostics::text(out, problems)),
        LogFormat::Json => {
            for problem @ Diagnostic { place, message, help, .. } in problems {
                let (file, line) = (place.path(), place.line);
                if problem.is_error() {
                    tracing::error!(file, line, help, "{message}");
                } else {
                    tracing::warn!(file, line, help, "{message}");
                }
            }
        }
    }
    annotate(|| problems.to_vec());
}

/// Under GitHub Actions, pins these to their lines.
pub fn annotate(notes: impl FnOnce() -> Vec<Diagnostic>) {
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        aside(|out| annotations::write(out, &notes()));
    }
}

pub fn fail(globals: &Globals, error: &anyhow::Error) {
    if let Some(Invalid(problems)) = error.downcast_ref() {
        diagnostics(globals, problems);
    }
    match globals.log_format {
        LogFormat::Text => aside(|out| writeln!(out, "{BAD}error:{BAD:#} {error:#}")),
        LogFormat::Json => tracing::error!("{error:#}"),
    }
}

/// A bar that is drawn only on a terminal.
pub fn progress(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} ({eta} left)");
    ProgressBar::no_length().with_message(doing).with_style(style.expect("the template is valid"))
}

/// Fails unless there is a person to ask. `instead` names the flags that do without one.
pub fn require_terminal(instead: &str) -> Result<()> {
    ensure!(io::stdin().is_terminal() && io::stderr().is_terminal(), "there is no terminal to ask on; pass {instead}");
    Ok(())
}

/// Fails unless the answer is `yes`.
pub fn confirm(question: &str) -> Result<()> {
    aside(|out| write!(out, "\n{question} Only `yes` goes on: "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    ensure!(answer.trim().eq_ignore_ascii_case("yes"), "not approved, so nothing was written");
    Ok(())
}
