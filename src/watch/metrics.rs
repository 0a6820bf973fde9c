//! The operator's Prometheus metrics. No label grows with the estate.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicU64},
    time::Duration,
};

use jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::{Metric, Registry},
};

use super::Findings;
use crate::{
    model::TableRef,
    plan::{Action, Plan},
    webhook::Condition::{self, Audit, Blocked, Braked, Contested, Failed, Held, Migrate, Missing, Unknown, Update},
};

const CONDITIONS: [Condition; 10] =
    [Failed, Unknown, Blocked, Contested, Braked, Held, Update, Migrate, Missing, Audit];

/// How a round ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    /// Something could not be read or written.
    Failed,
    Invalid,
    /// The policies changed under it, or a signal came.
    Abandoned,
}

const VERDICTS: [(Verdict, &str); 4] = [
    (Verdict::Succeeded, "success"),
    (Verdict::Failed, "error"),
    (Verdict::Invalid, "invalid"),
    (Verdict::Abandoned, "abandoned"),
];

type Labelled<M> = Family<[(&'static str, String); 1], M>;
type Seconds = Gauge<f64, AtomicU64>;

struct Metrics {
    tables: Labelled<Gauge>,
    backups: Gauge,
    limit_days: Labelled<Gauge>,
    forecast_failures: Gauge,
    valid: Gauge,
    rounds: Labelled<Counter>,
    duration: Seconds,
    last_success: Seconds,
    healed: Counter,
    billed: Counter,
    webhook_failures: Counter,
    registry: Registry,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// Shared between the loop and the server. One lock keeps a scrape from seeing half an update.
#[derive(Clone)]
pub struct Monitor(Arc<Mutex<Metrics>>);

impl Monitor {
    pub fn new(interval: Duration) -> Self {
        let mut registry = Registry::with_prefix("bqpolicy");
        let r = &mut registry;
        add::<Seconds>(r, "interval_seconds", "The time from the start of one round to the next")
            .set(interval.as_secs_f64());
        let metrics = Metrics {
            tables: add(r, "tables", "Governed tables, and datasets or selectors that need attention, by state"),
            backups: add(r, "migration_backups", "Backups that await `migrate finish`"),
            limit_days: add(r, "partition_limit_days", "Days until the partition limit, for the tables nearest to it"),
            forecast_failures: add(r, "forecast_failures", "Tables and datasets that the last forecast could not read"),
            valid: add(r, "policies_valid", "Whether the last round found the policy set valid"),
            rounds: add(r, "rounds", "Rounds, by result"),
            duration: add(r, "round_duration_seconds", "How long the last round took"),
            last_success: add(r, "last_success_timestamp_seconds", "The end of the last round that had no error"),
            healed: add(r, "healed", "Tables and datasets that were written and read back"),
            billed: add(r, "billed_bytes", "Bytes billed by the operator's queries"),
            webhook_failures: add(r, "webhook_failures", "Messages that the webhook did not take"),
            registry,
        };
        Self(Arc::new(Mutex::new(metrics)))
    }

    fn lock(&self) -> MutexGuard<'_, Metrics> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// In the OpenMetrics text format.
    pub(super) fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.lock().registry).expect("a String takes any write");
        text
    }

    pub(super) fn is_ready(&self) -> bool {
        self.lock().valid.get() == 1
    }

    pub(super) fn count_round(&self, verdict: Verdict, took: Duration) {
        let metrics = self.lock();
        for (each, result) in VERDICTS {
            metrics.rounds.get_or_create(&[("result", result.to_owned())]).inc_by(u64::from(each == verdict));
        }
        metrics.duration.set(took.as_secs_f64());
        metrics.valid.set(i64::from(verdict != Verdict::Invalid));
        if verdict == Verdict::Succeeded {
            metrics.last_success.set(Timestamp::now().as_duration().as_secs_f64());
        }
    }

    pub(super) fn show_estate(&self, plan: &Plan, findings: &Findings, healed: usize) {
        let count = |state| findings.items().filter(|item| item.state == state).count();
        let skipped = plan.rows.iter().filter(|row| row.action == Action::Skipped).count();
        let calm = [("in_sync".to_owned(), plan.in_sync), ("skipped".to_owned(), skipped)];
        let counts = CONDITIONS.map(|state| (state.to_string(), count(state)));
        let metrics = self.lock();
        for (state, count) in calm.into_iter().chain(counts) {
            metrics.tables.get_or_create(&[("state", state)]).set(count as i64);
        }
        metrics.backups.set(plan.backups.len() as i64);
        metrics.healed.inc_by(healed as u64);
    }

    pub(super) fn show_headroom(&self, nearest: &[(u32, TableRef)], failures: usize) {
        let metrics = self.lock();
        metrics.limit_days.clear();
        for (days, table) in nearest {
            metrics.limit_days.get_or_create(&[("table", table.to_string())]).set(i64::from(*days));
        }
        metrics.forecast_failures.set(failures as i64);
    }

    pub(super) fn count_bill(&self, bytes: u64) {
        self.lock().billed.inc_by(bytes);
    }

    pub(super) fn count_webhook_failure(&self) {
        self.lock().webhook_failures.inc();
    }
}
