//! `bqpolicy watch`.

use std::time::Duration;

use anyhow::Result;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::{
    Exit, Globals,
    globals::{Backend, parse_duration},
    signals,
};
use crate::{
    model::{Selector, Via, parse_project},
    plan::Options,
    watch::{self, Monitor, Operator, Settings},
    webhook, workload,
};

/// Check for drift again and again, serve metrics, and with --apply heal what is safe
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy watch --interval 10m --apply --listen 0.0.0.0:9464")]
pub struct Args {
    /// Only these tables: [project.]dataset.table, with * and ?
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// The time from the start of one round to the next
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_interval)]
    interval: Duration,
    /// Make the changes that need no --allow and no migration
    #[arg(long)]
    apply: bool,
    /// If more tables than this would change at once, change none; longer expirations still go out
    #[arg(long, value_name = "N", default_value_t = 25)]
    max_changes: usize,
    /// Write with ALTER TABLE jobs or with tables.patch
    #[arg(long, value_name = "HOW", default_value = "ddl", ignore_case = true)]
    via: Via,
    /// Serve /metrics, /healthz and /readyz here [default: 127.0.0.1:9464, or a free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// How often to forecast the partition limit, which takes billed queries; 0s for never
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = parse_duration)]
    forecast_interval: Duration,
    /// Also read the job history of this project, where readers or writers run (repeatable)
    #[arg(long = "history-project", value_name = "PROJECT", value_parser = parse_project)]
    history_projects: Vec<String>,
    #[command(flatten)]
    webhook: webhook::Options,
}

fn parse_interval(typed: &str) -> Result<Duration, String> {
    Some(parse_duration(typed)?).filter(|interval| !interval.is_zero()).ok_or("it cannot be zero".to_owned())
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (no_new_tables, no_new_calls) = (CancellationToken::new(), CancellationToken::new());
    signals::cancel_in_turn(vec![no_new_tables.clone(), no_new_calls.clone()])?;
    let (webhook, monitor) = (args.webhook.open()?, Monitor::new(args.interval));
    let address = watch::serve(args.listen.as_deref(), monitor.clone()).await?;
    tracing::info!(apply = args.apply, "serving metrics at http://{address}/metrics");

    let Args { interval, apply, max_changes, forecast_interval, via, history_projects, .. } = args;
    let workload = workload::Options { history_projects, ..workload::Options::default() };
    let options = Options { selection: globals.selection(&args.selectors), via, workload, ..Options::default() };
    let policies = globals.policies.clone();
    let settings = Settings { policies, interval, apply, max_changes, forecast_interval, options };
    let mut operator = Operator::new(settings, webhook, monitor, no_new_tables.clone());

    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut connected = None;
    while no_new_tables.run_until_cancelled(ticks.tick()).await.is_some() {
        // A connection lasts, with a new budget each round. A snapshot is read anew.
        let backend = match connected.take() {
            Some(Backend::BigQuery(client)) => {
                client.reset_budget();
                Backend::BigQuery(client)
            }
            _ => match no_new_tables.run_until_cancelled(globals.open_until(no_new_calls.clone())).await {
                Some(backend) => backend?,
                None => break,
            },
        };
        operator.round(backend.warehouse()).await;
        connected = Some(backend);
    }
    Ok(Exit::Clean)
}
