//! A migration in full, from what a run would read first: what `migrate plan` shows.

use jiff::{Timestamp, civil::Date};
use serde::Serialize;

use super::{
    Order, OutlineStep, Phase, Seen, Slice, State, Step, Stop, Strategy, loss, next::Facts, obstacles, outline, script,
};
use crate::model::{Change, Dataset, Hazard, PartitionId, TableRef};

/// The gap is a guess from two assumptions: what the renames and checks take, and how fast BigQuery scans.
const GAP_SECONDS: u64 = 15;
const BYTES_A_SECOND: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub table: TableRef,
    /// `None` when the table needs no migration.
    pub strategy: Option<Strategy>,
    pub reason: Option<String>,
    pub changes: Vec<Change>,
    /// Whether an earlier run began it. The steps are still those of the whole migration.
    pub under_way: bool,
    pub steps: Vec<OutlineStep>,
    /// How many partitions are written, in how many jobs. `None` when they were not counted.
    pub partitions: Option<usize>,
    pub batches: Option<usize>,
    /// The estimated scan.
    pub bytes: Option<u64>,
    pub dollars: Option<f64>,
    /// For how long no table has the name.
    pub expected_gap_seconds: Option<u64>,
    /// The earliest day on which a new or sooner expiration removes rows.
    pub first_deletion: Option<Date>,
    pub hazards: Vec<Hazard>,
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
    /// The steps as a script to run by hand; empty if the migration is refused or under way.
    #[serde(skip)]
    pub script: String,
}

/// The table that is migrated and the strategy, if there is a migration to plan.
fn subject<'a>(order: &Order, facts: Facts<'a>) -> Option<(&'a Seen, Strategy)> {
    match facts.sight.state() {
        State::Idle { live } => (order.needs_migration(&live.table.layout))
            .then(|| (live, Strategy::choose(order.strategy, &live.table.layout, &order.wanted))),
        State::Rewriting { live, .. } => Some((live, Strategy::Rewrite)),
        State::Copying { live: old, .. } | State::Vacant { backup: old, .. } => Some((old, Strategy::Rebuild)),
        State::Swapped { live, backup } if live.phase().is_some_and(|phase| phase != Phase::Done) => {
            Some((backup.unwrap_or(live), Strategy::Rebuild))
        }
        State::Swapped { live, .. } => (order.needs_migration(&live.table.layout))
            .then(|| (live, Strategy::choose(order.strategy, &live.table.layout, &order.wanted))),
        State::Orphaned { .. } | State::Stuck(_) => None,
    }
}

impl Plan {
    /// The plan as far as metadata goes, which is all that a snapshot has.
    pub fn offline(order: &Order, dataset: &Dataset, dollars_per_tib: f64, now: Timestamp) -> Self {
        let mut plan = Self::empty(order);
        if order.needs_migration(&order.subject.layout) {
            let brief = outline::outline(&order.subject, dataset, &order.wanted, order.strategy, dollars_per_tib);
            let unread = "a snapshot has no rows, so batches, loss and attached objects are not checked".to_owned();
            plan.script = script::comments(&brief.steps);
            plan.hazards.extend(
                loss::is_possible(&order.subject.layout, &order.wanted)
                    .then(|| loss::hazard(&order.subject, Some(dataset), &order.wanted, None, now))
                    .flatten(),
            );
            (plan.strategy, plan.reason, plan.steps) = (Some(brief.strategy), Some(brief.reason), brief.steps);
            (plan.bytes, plan.dollars, plan.refusals) = (brief.bytes, brief.dollars, brief.refusals);
            plan.warnings = brief.warnings.into_iter().chain([unread]).collect();
        }
        plan
    }

    /// Warns if `migrate run` would refuse the estimate under this budget.
    pub fn check_budget(&mut self, max_bytes: u64) {
        let refusal = self.bytes.and_then(|bytes| obstacles::over_budget(bytes, max_bytes));
        self.warnings.extend(refusal.map(|why| format!("`migrate run` would refuse: {why}")));
    }

    /// Why a run of this order would stop before it began.
    pub fn objection(&self, order: &Order) -> Option<Stop> {
        let held: Vec<_> = self.hazards.iter().filter(|hazard| !order.allows(hazard.kind)).cloned().collect();
        if self.refusals.is_empty() {
            (!held.is_empty()).then_some(Stop::Held(held))
        } else {
            Some(Stop::Refused(self.refusals.clone()))
        }
    }

    fn empty(order: &Order) -> Self {
        Self {
            table: order.subject.name.clone(),
            strategy: None,
            reason: None,
            changes: order.subject.layout.diff(&order.wanted),
            under_way: false,
            steps: Vec::new(),
            partitions: None,
            batches: None,
            bytes: None,
            dollars: None,
            expected_gap_seconds: None,
            first_deletion: None,
            hazards: order.hazards.clone(),
            refusals: Vec::new(),
            warnings: Vec::new(),
            script: String::new(),
        }
    }

    pub(super) fn reads(order: &Order, facts: Facts) -> Vec<Step> {
        subject(order, facts)
            .map_or_else(Vec::new, |(old, strategy)| facts.checks(old, &order.wanted, strategy).pending)
    }

    /// `refusals` and `unread` are what the reads turned up, and which of them could not be made.
    pub(super) fn new(order: &Order, facts: Facts, per_tib: f64, refusals: Vec<String>, unread: Vec<String>) -> Self {
        let mut plan = Self::empty(order);
        let Some((old, strategy)) = subject(order, facts) else { return plan };
        let (table, wanted, sight) = (&order.subject, &order.wanted, facts.sight);
        let checks = facts.checks(old, wanted, strategy);
        let partitions = checks.partitions.as_deref();

        plan.under_way = sight.record().is_some_and(|record| record.phase != Phase::Done);
        for refusal in checks.refusals.into_iter().chain(refusals) {
            if !plan.refusals.contains(&refusal) {
                plan.refusals.push(refusal);
            }
        }
        if plan.under_way {
            plan.refusals.extend(sight.holder().and_then(|new| facts.changed_target(order, new, strategy)));
        } else if matches!(sight.state(), State::Swapped { .. }) {
            plan.refusals.push(obstacles::NOT_CLOSED.to_owned());
        }

        let batches = if checks.batches.is_empty() { vec![Slice::All] } else { checks.batches };
        let steps = outline::steps(table, wanted, strategy, &batches, Some(sight.now), order.states_expiration);
        let bytes = outline::scan(table, old.size(), wanted, strategy, batches.len());
        (plan.strategy, plan.reason) = (Some(strategy), Some(outline::reason(&table.layout, wanted, strategy)));
        plan.steps = steps.iter().map(OutlineStep::from).collect();
        plan.partitions = partitions.map(|all| if wanted.partitioning.is_none() { 1 } else { all.len() });
        plan.batches = partitions.map(|_| batches.len());
        (plan.bytes, plan.dollars) = (Some(bytes), Some(outline::dollars(bytes, per_tib)));
        plan.expected_gap_seconds =
            (strategy == Strategy::Rebuild).then(|| GAP_SECONDS + old.size().bytes / BYTES_A_SECOND);

        plan.hazards.splice(0..0, facts.loss(&old.table, wanted, partitions));
        plan.warnings = obstacles::warnings(&table.layout, wanted, strategy);
        if loss::is_possible(&table.layout, wanted) {
            plan.first_deletion = partitions.and_then(|partitions| loss::first_deletion(wanted, partitions, sight.now));
            if partitions.unwrap_or_default().iter().any(|partition| !matches!(partition.id, PartitionId::Key(_))) {
                let undated = "rows with a NULL or out-of-range key are not counted as lost: Google does not say \
                               that they expire";
                plan.warnings.push(undated.to_owned());
            }
        }
        plan.warnings.extend(wanted.limit_warning());
        plan.warnings.extend(facts.known.inspection.iter().flat_map(|(_, attached)| attached.caveats.clone()));
        plan.warnings.extend(unread);
        if plan.refusals.is_empty() && !plan.under_way {
            plan.script = script::script(&steps, old, wanted, sight.now);
        }
        plan
    }
}
