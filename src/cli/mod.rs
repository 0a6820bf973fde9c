//! The command line: one file a command, each of which reads its input, calls a stage and renders the result.

mod advise;
mod apply;
mod check;
mod drift;
mod explain;
mod forecast;
mod globals;
mod import;
mod init;
mod manual;
mod migrate;
mod output;
mod plan;
mod report;
mod signals;
mod snapshot;
mod validate;
mod watch;

use clap::Parser;

use globals::Globals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Nothing to do, or done.
    Clean = 0,
    /// Any error, `blocked` and `unknown` included.
    Error = 1,
    /// Differences remain, or an error-level standard is broken.
    Differences = 2,
}

impl Exit {
    /// An error outranks a difference.
    fn of(errors: bool, differences: bool) -> Self {
        match (errors, differences) {
            (true, _) => Self::Error,
            (false, true) => Self::Differences,
            (false, false) => Self::Clean,
        }
    }
}

/// Keep BigQuery partitioning, expiration, required filters and clustering as declared in YAML
#[derive(Debug, Parser)]
#[command(
    name = "bqpolicy",
    version,
    max_term_width = 110,
    after_help = "Example:\n  bqpolicy init --example demo\n  bqpolicy plan --policies demo/policies --snapshot demo/estate.jsonl\n\n\
                  Exit codes: 0 nothing to do, or done; 1 any error; 2 differences remain, or a standard is broken."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Init(init::Args),
    Import(import::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Drift(drift::Args),
    Watch(watch::Args),
    Migrate(migrate::Args),
    Check(check::Args),
    Forecast(forecast::Args),
    Advise(advise::Args),
    Explain(explain::Args),
    Report(report::Args),
    Snapshot(snapshot::Args),
    Schema(manual::Schema),
    Completions(manual::Completions),
    Man(manual::Man),
}

pub fn main() -> Exit {
    let Cli { command, globals } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            // clap's own code for a usage error is 2, which here would read as drift.
            let _ = usage.print();
            return Exit::of(usage.use_stderr(), false);
        }
    };
    output::start_logging(&globals, matches!(command, Command::Watch(_)));
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(&globals, command));
        // A prompt or a name lookup that is still blocked must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        output::fail(&globals, &error);
        Exit::Error
    })
}

async fn run(globals: &Globals, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Init(args) => init::run(globals, args),
        Command::Import(args) => import::run(globals, args).await,
        Command::Validate(args) => validate::run(globals, args),
        Command::Plan(args) => plan::run(globals, args).await,
        Command::Apply(args) => apply::run(globals, args).await,
        Command::Drift(args) => drift::run(globals, args).await,
        Command::Watch(args) => watch::run(globals, args).await,
        Command::Migrate(args) => migrate::run(globals, args).await,
        Command::Check(args) => check::run(globals, args).await,
        Command::Forecast(args) => forecast::run(globals, args).await,
        Command::Advise(args) => advise::run(globals, args).await,
        Command::Explain(args) => explain::run(globals, args).await,
        Command::Report(args) => report::run(globals, args).await,
        Command::Snapshot(args) => snapshot::run(globals, args).await,
        Command::Schema(_) => manual::schema(),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::man(&args),
    }
}
