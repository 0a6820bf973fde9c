//! `bqpolicy migrate`.

mod order;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use self::order::{Judged, Terms};
use super::{
    Exit, Globals,
    globals::{Backend, LogFormat, parse_duration},
    output, signals,
    validate::Format,
};
use crate::{
    bigquery::{Client, Config},
    migrate::{Ending, Goal, Limits, Outcome, Plan, Remote, Runner, Sight, Stage, Status, Step, Stop},
    model::{Allow, Change, Dataset, Selector, TableRef},
    report::{
        self,
        migration::{self, Footer, Report},
    },
    rulebook::Rulebook,
    text,
    warehouse::Warehouse,
};

/// What `migrate run` may bill unless told otherwise.
const RUN_BUDGET: u64 = 1 << 40;

/// Change a table's partitioning or cluster order, which takes copying or rewriting its rows
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  bqpolicy migrate plan analytics.sessions\n  bqpolicy migrate run analytics.sessions"
)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// Show the steps, their cost, what is lost and what is refused; writes nothing
    #[command(after_help = "Example:\n  bqpolicy migrate plan analytics.sessions --format sql")]
    Plan {
        /// [project.]dataset.table
        table: Selector,
        /// The format of the result
        #[arg(long, default_value = "text", ignore_case = true)]
        format: PlanFormat,
        #[command(flatten)]
        terms: Terms,
    },
    /// Migrate the table, or finish a migration that was interrupted
    #[command(after_help = "Example:\n  bqpolicy migrate run analytics.sessions --max-downtime 2m")]
    Run {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        downtime: Downtime,
        /// Consent to deletes-data, breaks-queries or breaks-writer
        #[arg(long, value_name = "HAZARD[=PATTERN]", value_delimiter = ',')]
        allow: Vec<Allow>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Show how far a migration is, and what to do next
    #[command(after_help = "Example:\n  bqpolicy migrate status analytics.sessions")]
    Status {
        /// [project.]dataset.table
        table: Selector,
        /// The format of the result
        #[arg(long, default_value = "text", ignore_case = true)]
        format: Format,
    },
    /// Abandon a migration, or swap the old table back if the new one was not written to
    #[command(after_help = "Example:\n  bqpolicy migrate rollback analytics.sessions")]
    Rollback {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        downtime: Downtime,
    },
    /// Drop the backup of a rebuild, and remove the migration's labels
    #[command(after_help = "Example:\n  bqpolicy migrate finish analytics.sessions")]
    Finish {
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Markdown,
    /// A script to run by hand
    Sql,
}

#[derive(Debug, clap::Args)]
struct Common {
    /// [project.]dataset.table
    table: Selector,
    /// Do not ask first. This allows no hazard
    #[arg(long)]
    auto_approve: bool,
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Debug, clap::Args)]
struct Downtime {
    /// How long no table may have the name before the swap is undone
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    max_downtime: Duration,
}

/// One table on BigQuery, and the means to migrate it.
struct Session {
    client: Client,
    name: TableRef,
    dataset: Dataset,
    remote: Remote,
    /// Deaf to the first signal, so that the table can be put back.
    cleanup: Remote,
    signals: Vec<CancellationToken>,
    max_bytes: u64,
}

impl Session {
    async fn open(globals: &Globals, table: &Selector, rulebook: Option<&Rulebook>, budget: u64) -> Result<Self> {
        if globals.snapshot.is_some() {
            bail!("a snapshot holds no rows and no running migration, so only `migrate plan` takes --snapshot");
        }
        let (stop, stop_cleanup) = (CancellationToken::new(), CancellationToken::new());
        let max_bytes = globals.max_bytes_billed.unwrap_or(budget);
        let client = Client::connect(Config { max_bytes_billed: max_bytes, ..globals.config(stop.clone()) }).await?;
        let name = globals.table(table, rulebook, &Backend::BigQuery(client.clone()))?;
        let dataset = client.dataset(&name.dataset_ref()).await.with_context(|| format!("cannot read {name}"))?;
        let name = order::own_spelling(&client, name, &dataset).await?;
        Ok(Self {
            remote: Remote::new(client.clone(), dataset.clone()),
            cleanup: Remote::new(client.with_stop(stop_cleanup.clone()), dataset.clone()),
            signals: vec![stop, stop_cleanup],
            client,
            name,
            dataset,
            max_bytes,
        })
    }

    /// For the verbs that need no policy, and must work while the policies are invalid.
    async fn without_policies(globals: &Globals, table: &Selector) -> Result<Self> {
        let needs_project = table.project.is_none() && globals.project.is_none();
        let rulebook = if needs_project { globals.rulebook_if_any()? } else { None };
        Self::open(globals, table, rulebook.as_ref(), Config::default().max_bytes_billed).await
    }

    fn runner<'a>(&'a self, max_downtime: Duration, progress: &'a (dyn Fn(&Step) + Sync)) -> Runner<'a> {
        let name = format!("{:012x}", uuid::Uuid::new_v4().as_u128() >> 80);
        let runner = Runner::new(&self.remote, &self.name, Limits { max_downtime, max_bytes: self.max_bytes }, &name);
        runner.with_cleanup(&self.cleanup).with_progress(progress)
    }

    async fn look(&self, runner: &Runner<'_>) -> Result<Sight> {
        runner.look().await.with_context(|| format!("cannot read {}", self.name))
    }

    fn footer(&self) -> Footer {
        Footer::new(&self.client, &self.name)
    }

    fn conclude(&self, format: Format, outcome: &Outcome, plan: Option<&Plan>, remaining: Vec<Change>) -> Result<Exit> {
        let exit = match &outcome.result {
            Ok(_) => Exit::of(false, !remaining.is_empty()),
            Err(Stop::Held(_)) => Exit::of(outcome.restore_error.is_some(), true),
            Err(Stop::Refused(_) | Stop::TakenOver | Stop::Failed(_)) => Exit::Error,
        };
        let report = Report::new(&self.name, outcome, plan, remaining, self.footer());
        match format {
            Format::Text => output::print_styled(|out| report.text(out))?,
            Format::Json => output::print(|out| report::json(out, &report))?,
        }
        Ok(exit)
    }
}

/// A spinner with the step under way on a terminal, and a line for each write wherever stderr goes.
struct Progress {
    spinner: ProgressBar,
    logs_json: bool,
}

impl Progress {
    fn new(globals: &Globals) -> Self {
        let style = indicatif::ProgressStyle::with_template("{spinner} {elapsed:>4} {wide_msg}");
        let spinner = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        Self { spinner, logs_json: globals.log_format == LogFormat::Json }
    }

    fn show(&self, step: &Step) {
        let summary = text::one_line(&step.summary()).into_owned();
        if step.writes() && self.logs_json {
            tracing::info!("{summary}");
        } else if step.writes() {
            self.spinner.suspend(|| output::aside(|out| writeln!(out, "{summary}")));
        }
        self.spinner.reset();
        self.spinner.set_message(summary);
        self.spinner.enable_steady_tick(Duration::from_millis(120));
    }

    fn clear(&self) {
        self.spinner.finish_and_clear();
    }
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    match args.verb {
        Verb::Plan { table, format, terms } => plan(globals, &table, format, &terms).await,
        Verb::Run { common, downtime, allow, terms } => {
            migrate(globals, &common, downtime.max_downtime, &allow, &terms).await
        }
        Verb::Status { table, format } => status(globals, &table, format).await,
        Verb::Rollback { common, downtime } => close(globals, &common, &Goal::Rollback, downtime.max_downtime).await,
        Verb::Finish { common } => close(globals, &common, &Goal::Finish, Duration::MAX).await,
    }
}

async fn plan(globals: &Globals, table: &Selector, format: PlanFormat, terms: &Terms) -> Result<Exit> {
    let rulebook = globals.rulebook()?;
    let (plan, footer) = if globals.snapshot.is_some() {
        let backend = globals.open().await?;
        let (name, warehouse) = (globals.table(table, Some(&rulebook), &backend)?, backend.warehouse());
        let home = name.dataset_ref();
        let (table, dataset) = futures::try_join!(warehouse.table(&name), warehouse.dataset(&home))
            .with_context(|| format!("cannot read {name}"))?;
        let judged = terms.judge(globals, &rulebook, warehouse, table, &dataset, &[]).await?;
        let plan = Plan::offline(&judged.order, &dataset, terms.query_price, warehouse.now());
        (judged.annotate(plan), Footer::new(warehouse, &name))
    } else {
        let session = Session::open(globals, table, Some(&rulebook), Config::default().max_bytes_billed).await?;
        let progress = Progress::new(globals);
        let show = |step: &Step| progress.show(step);
        let mut runner = session.runner(Duration::MAX, &show);
        let sight = session.look(&runner).await?;
        let judged = judge(globals, &rulebook, &session, &sight, terms, &[]).await?;
        let plan = runner.plan(&judged.order, &sight, terms.query_price).await;
        progress.clear();
        let mut plan = judged.annotate(plan?);
        plan.check_budget(globals.max_bytes_billed.unwrap_or(RUN_BUDGET));
        (plan, session.footer())
    };
    match format {
        PlanFormat::Text => output::print_styled(|out| migration::text(out, &plan, &footer))?,
        PlanFormat::Json => output::print(|out| migration::json(out, &plan, &footer))?,
        PlanFormat::Markdown => output::print(|out| migration::markdown(out, &plan, &footer))?,
        PlanFormat::Sql => output::print(|out| migration::sql(out, &plan, &footer))?,
    }
    Ok(Exit::of(!plan.refusals.is_empty(), false))
}

async fn judge(
    globals: &Globals,
    rulebook: &Rulebook,
    session: &Session,
    sight: &Sight,
    terms: &Terms,
    allows: &[Allow],
) -> Result<Judged> {
    let status = Status::of(sight);
    let Some(subject) = sight.subject() else { bail!("{}", text::one_line(&status.message)) };
    let judged = terms.judge(globals, rulebook, &session.client, subject, &session.dataset, allows).await;
    match status.stage {
        Stage::Idle | Stage::Done => judged,
        _ => judged.with_context(|| text::one_line(&status.message).into_owned()),
    }
}

async fn migrate(
    globals: &Globals,
    common: &Common,
    max_downtime: Duration,
    allows: &[Allow],
    terms: &Terms,
) -> Result<Exit> {
    if !common.auto_approve {
        output::require_terminal("--auto-approve")?;
    }
    let rulebook = globals.rulebook()?;
    let session = Session::open(globals, &common.table, Some(&rulebook), RUN_BUDGET).await?;
    let progress = Progress::new(globals);
    let show = |step: &Step| progress.show(step);
    let mut runner = session.runner(max_downtime, &show);
    let sight = session.look(&runner).await?;
    let judged = judge(globals, &rulebook, &session, &sight, terms, allows).await?;
    let order = &judged.order;

    if !common.auto_approve {
        let status = Status::of(&sight);
        if matches!(status.stage, Stage::Idle | Stage::Done) {
            let plan = runner.plan(order, &sight, terms.query_price).await;
            progress.clear();
            let plan = judged.annotate(plan?);
            if plan.strategy.is_some() {
                output::aside(|out| migration::text(out, &plan, &session.footer()));
                // A longer expiration goes out even so, and then there is something to ask about.
                if let Some(stop) = plan.objection(order).filter(|_| !plan.changes.iter().any(Change::lengthens)) {
                    return session.conclude(common.format, &Outcome::of(Err(stop)), None, Vec::new());
                }
                output::confirm(&format!("Migrate {}?", text::one_line(session.name.as_str())))?;
            }
        } else {
            output::aside(|out| migration::status(out, &status, &session.footer()));
            output::confirm("Finish this migration?")?;
        }
    }

    signals::cancel_in_turn(session.signals.clone())?;
    let outcome = runner.drive(&Goal::Run(Box::new(order.clone()))).await;
    progress.clear();
    let plan = judged.annotate(runner.review(order, &sight, terms.query_price));
    let mut remaining = judged.audited;
    if plan.strategy.is_none() && matches!(outcome.result, Ok(Ending::NothingToDo | Ending::Rebuilt { .. })) {
        remaining.extend(plan.changes.iter().cloned());
    }
    session.conclude(common.format, &outcome, Some(&plan), remaining)
}

async fn status(globals: &Globals, table: &Selector, format: Format) -> Result<Exit> {
    let session = Session::without_policies(globals, table).await?;
    let status = Status::of(&session.look(&session.runner(Duration::MAX, &|_| {})).await?);
    match format {
        Format::Text => output::print_styled(|out| migration::status(out, &status, &session.footer()))?,
        Format::Json => output::print(|out| migration::json(out, &status, &session.footer()))?,
    }
    Ok(Exit::of(status.stage == Stage::Stuck, false))
}

/// `rollback` and `finish`.
async fn close(globals: &Globals, common: &Common, goal: &Goal, max_downtime: Duration) -> Result<Exit> {
    if !common.auto_approve {
        output::require_terminal("--auto-approve")?;
    }
    let session = Session::without_policies(globals, &common.table).await?;
    let progress = Progress::new(globals);
    let show = |step: &Step| progress.show(step);
    let mut runner = session.runner(max_downtime, &show);
    if !common.auto_approve {
        let status = Status::of(&session.look(&runner).await?);
        output::aside(|out| migration::status(out, &status, &session.footer()));
        output::confirm(if matches!(goal, Goal::Finish) { "Drop the backup for good?" } else { "Roll back?" })?;
    }
    signals::cancel_in_turn(session.signals.clone())?;
    let outcome = runner.drive(goal).await;
    progress.clear();
    session.conclude(common.format, &outcome, None, Vec::new())
}
