//! The operator: one round after another of load, compare, heal and tell.
//!
//! Guarantees: a round writes only what `apply` would write with no `--allow`, and only under a policy set that
//! was valid and unchanged when the writing began. Nothing is kept on disk, so a restart judges every table afresh.
//! `restraint` and `findings` decide from values; `metrics` and `server` publish.

mod findings;
mod headroom;
mod metrics;
mod restraint;
mod server;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use findings::Findings;
use headroom::Headroom;
pub use metrics::Monitor;
use metrics::Verdict;
use restraint::Restraint;
pub use server::serve;

use crate::{
    apply::apply,
    plan::{Depth, Options, Plan, Planner, Row},
    rulebook::{Invalid, Rulebook},
    text,
    warehouse::Warehouse,
    webhook::{Condition, Item, Webhook, most_pressing},
};

/// How many tables a round's log names. Every write is logged besides.
const MOST_LOGGED: usize = 100;

/// How long a last message may delay the exit.
const FAREWELL: Duration = Duration::from_secs(3);

pub struct Settings {
    pub policies: PathBuf,
    pub interval: Duration,
    pub apply: bool,
    pub max_changes: usize,
    /// Zero turns the forecast off.
    pub forecast_interval: Duration,
    pub options: Options,
}

pub struct Operator {
    settings: Settings,
    monitor: Monitor,
    /// Once it is cancelled, reading is dropped and no further table is started.
    stop: CancellationToken,
    restraint: Restraint,
    headroom: Headroom,
    findings: Findings,
    warnings: Vec<String>,
    /// With what it has been told.
    webhook: Option<(Webhook, Findings)>,
}

impl Operator {
    pub fn new(settings: Settings, webhook: Option<Webhook>, monitor: Monitor, stop: CancellationToken) -> Self {
        Self {
            restraint: Restraint::new(settings.interval, settings.max_changes),
            headroom: Headroom::new(settings.forecast_interval),
            findings: Findings::default(),
            warnings: Vec::new(),
            webhook: webhook.map(|webhook| (webhook, Findings::default())),
            settings,
            monitor,
            stop,
        }
    }

    pub async fn round(&mut self, warehouse: &dyn Warehouse) {
        let (started, stop) = (Instant::now(), self.stop.clone());
        let rulebook = match Rulebook::load(&self.settings.policies) {
            Ok(rulebook) => rulebook,
            Err(error) => {
                self.monitor.count_round(Verdict::Invalid, started.elapsed());
                return self.tell(self.findings.with_invalid(self.invalid(&error)), Vec::new()).await;
            }
        };
        let options = Options { depth: Depth::Differences, ..self.settings.options.clone() };
        let mut planner = Planner::new(warehouse, &rulebook, &options);
        let Some(mut plan) = stop.run_until_cancelled(planner.plan()).await else { return };

        let verdict = match self.heal(warehouse, &rulebook, &mut plan).await {
            Some(healed) => self.publish(&rulebook, &plan, healed).await,
            None => Verdict::Abandoned,
        };
        self.monitor.count_round(verdict, started.elapsed());
        drop(plan);
        let selection = &self.settings.options.selection;
        stop.run_until_cancelled(self.headroom.refresh(warehouse, &rulebook.policies, selection, &self.monitor)).await;
        self.monitor.count_bill(warehouse.bytes_billed());
    }

    /// Measures the rows that are due, writes those that may be written, and puts the outcome in `plan`.
    /// Returns what it healed, or `None` if it stopped before writing.
    async fn heal(&mut self, warehouse: &dyn Warehouse, rulebook: &Rulebook, plan: &mut Plan) -> Option<Vec<Item>> {
        if !self.settings.apply {
            return Some(Vec::new());
        }
        let due = self.restraint.take_due(&mut plan.rows, rulebook.policies.digest, Instant::now());
        let (surveyed, waiting) = (due.iter().filter_map(Row::table).count(), std::mem::take(&mut plan.rows));
        let warnings = std::mem::take(&mut plan.warnings);
        let mut planner = Planner::new(warehouse, rulebook, &self.settings.options);
        if !due.is_empty() {
            let lives = due.into_iter().filter_map(|row| Some(*row.live?)).collect();
            plan.rows = self.stop.run_until_cancelled(planner.replan(lives)).await?;
            planner.settle(plan);
        }
        let braked = self.restraint.brake(&mut plan.rows, self.settings.options.via);
        if plan.has_writes() {
            // Measuring can take minutes, and a checkout that is updated in place can be read halfway through.
            let current = Rulebook::load(&self.settings.policies).ok().map(|again| again.policies.digest);
            if current != Some(rulebook.policies.digest) {
                tracing::info!("the policies changed during this round, so it writes nothing");
                return None;
            }
            apply(&mut planner, plan, &self.stop, &ProgressBar::hidden()).await;
        }
        self.restraint.record(&plan.rows, &braked, Instant::now());

        let healed = plan.rows.iter().filter_map(Item::healed).collect();
        plan.rows.retain(|row| Item::outstanding(row).is_some());
        plan.in_sync += surveyed.saturating_sub(plan.rows.iter().filter_map(Row::table).count());
        plan.rows.extend(waiting);
        plan.warnings.extend(warnings);
        Some(healed)
    }

    async fn publish(&mut self, rulebook: &Rulebook, plan: &Plan, healed: Vec<Item>) -> Verdict {
        let seen = plan.rows.iter().filter_map(|row| self.restraint.explain(row).or_else(|| Item::outstanding(row)));
        let findings = self.findings.updated(seen.collect(), &healed);
        let erred = findings.items().any(|item| matches!(item.state, Condition::Unknown | Condition::Failed));
        self.monitor.show_estate(plan, &findings, healed.len());

        let of_policies = rulebook.warnings.iter().map(|warning| format!("{}: {}", warning.place, warning.message));
        let warnings: Vec<_> = of_policies.chain(plan.warnings.iter().cloned()).collect();
        for warning in warnings.iter().take(MOST_LOGGED).filter(|warning| !self.warnings.contains(warning)) {
            tracing::warn!("{}", text::one_line(warning));
        }
        self.warnings = warnings;
        let (datasets, outstanding) = (plan.datasets.len(), findings.items().count());
        tracing::info!(source = %plan.source, datasets, in_sync = plan.in_sync, healed = healed.len(), outstanding, "round");

        self.tell(findings, healed).await;
        if erred { Verdict::Failed } else { Verdict::Succeeded }
    }

    /// Logs and posts what is new. What the webhook does not take is posted again after the next round.
    async fn tell(&mut self, findings: Findings, healed: Vec<Item>) {
        let news = self.findings.news(&findings, &healed);
        for item in most_pressing(&news.appeared, MOST_LOGGED) {
            tracing::warn!(table = item.table, state = %item.state, "{}", item.detail());
        }
        for item in most_pressing(&news.cleared, MOST_LOGGED) {
            tracing::info!(table = item.table, "cleared");
        }
        news.healed.iter().chain(&news.cleared).for_each(|item| self.headroom.note_change(&item.table));

        if let Some((webhook, told)) = &mut self.webhook {
            let healed = told.with_untold(healed);
            let farewell = async {
                self.stop.cancelled().await;
                tokio::time::sleep(FAREWELL).await;
            };
            let news = told.news(&findings, &healed);
            let sent = tokio::select! {
                sent = webhook.send(&news) => sent,
                () = farewell => Ok(()),
            };
            match sent {
                Ok(()) => *told = findings.clone(),
                Err(error) => {
                    tracing::error!("{error}");
                    self.monitor.count_webhook_failure();
                }
            }
        }
        self.findings = findings;
    }

    fn invalid(&self, error: &anyhow::Error) -> Item {
        let problems = error.downcast_ref().into_iter().flat_map(|Invalid(problems)| problems);
        let errors = problems.filter(|problem| problem.is_error());
        let listed = text::some_of(errors.map(|problem| format!("{}: {}", problem.place, problem.message)), 3);
        let cause = if listed.is_empty() { format!("{error:#}") } else { listed };
        Item {
            table: self.settings.policies.display().to_string(),
            state: Condition::Invalid,
            changes: Vec::new(),
            reason: format!("nothing is checked or written until this is mended: {cause}"),
        }
    }
}
