//! A migration in brief, from metadata alone: what `plan` shows for each table that needs one.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Axis, Move, Names, Purpose, Route, Side, Slice, Statement, Step, Strategy, obstacles, slice::BATCH};
use crate::model::{Change, ColumnName, Dataset, Expiration, Layout, Partitioning, Size, Table};

const TIB: f64 = (1_u64 << 40) as f64;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OutlineStep {
    pub summary: String,
    pub sql: Option<String>,
}

impl From<&Step> for OutlineStep {
    fn from(step: &Step) -> Self {
        Self { summary: step.summary(), sql: step.sql() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outline {
    /// Why the change cannot be made in place.
    pub reason: String,
    pub strategy: Strategy,
    pub steps: Vec<OutlineStep>,
    /// The estimated scan; `None` when the table's size is not known.
    pub bytes: Option<u64>,
    pub dollars: Option<f64>,
    /// Why `migrate run` would refuse, each with its way out.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

/// The migration of `table` to `wanted`. It reads nothing, so it shows one batch and only the refusals that
/// these values give away; `migrate plan` counts the batches and checks the rest.
pub fn outline(
    table: &Table,
    dataset: &Dataset,
    wanted: &Layout,
    strategy: Option<Strategy>,
    dollars_per_tib: f64,
) -> Outline {
    let strategy = Strategy::choose(strategy, &table.layout, wanted);
    let steps = steps(table, wanted, strategy, &[Slice::All], None, wanted.partitioning.granularity().is_some());
    let names = Names::of(&table.name);
    let bytes = table.size().map(|size| scan(table, size, wanted, strategy, 1));
    Outline {
        reason: reason(&table.layout, wanted, strategy),
        strategy,
        steps: steps.iter().filter_map(|step| brief(step, &names, wanted)).collect(),
        bytes,
        dollars: bytes.map(|bytes| dollars(bytes, dollars_per_tib)),
        refusals: obstacles::refusals(table, dataset, wanted, strategy),
        warnings: obstacles::warnings(&table.layout, wanted, strategy),
    }
}

/// A step as a reviewer needs it, or `None` for one that another's line covers.
fn brief(step: &Step, names: &Names, wanted: &Layout) -> Option<OutlineStep> {
    let mut brief = OutlineStep::from(step);
    match step {
        Step::Grant { .. } => return None,
        Step::Create { .. } => brief.summary.push_str(", and copy the grants"),
        Step::Query(Statement::Count { side, .. }) if side.table == names.live => return None,
        Step::Query(Statement::Count { side, .. }) => {
            let summary = if side.table == names.copy {
                "Verify the copy by count and fingerprint, and repair it"
            } else {
                "Verify and repair again, now that no writer can reach the old table by name"
            };
            brief = OutlineStep { summary: summary.to_owned(), sql: None };
        }
        Step::Query(_) if !wanted.partitioning.is_none() => brief.summary.push_str(", at most 4,000 partitions a job"),
        _ => {}
    }
    Some(brief)
}

pub(super) fn dollars(bytes: u64, per_tib: f64) -> f64 {
    bytes as f64 / TIB * per_tib
}

pub(super) fn reason(from: &Layout, to: &Layout, strategy: Strategy) -> String {
    let reason = if from.partitioning != to.partitioning {
        "BigQuery cannot change the partitioning of a table"
    } else if from.clustering == to.clustering {
        "an earlier migration is unfinished"
    } else if strategy == Strategy::Rewrite {
        "existing rows stay sorted by the old cluster columns until they are rewritten"
    } else {
        "existing rows stay sorted by the old cluster columns until they are copied"
    };
    reason.to_owned()
}

/// The bytes that a migration scans when nothing is written meanwhile.
pub(super) fn scan(table: &Table, size: Size, wanted: &Layout, strategy: Strategy, batches: usize) -> u64 {
    let one_column = size.bytes / table.columns().map_or(1, |columns| columns.len().max(1) as u64);
    match strategy {
        // An UPDATE bills the column that it reads and every partition that it touches.
        Strategy::Rewrite => size.bytes.saturating_add(one_column),
        // The copy, a fingerprint of each table, and one more of the old table once it is set aside.
        Strategy::Rebuild => {
            let copies = if prunes(&table.layout.partitioning, &wanted.partitioning) { 1 } else { batches.max(1) };
            size.bytes.saturating_mul(copies as u64 + 3)
        }
    }
}

/// Whether a batch of new partitions reads only its own share of the old table.
fn prunes(from: &Partitioning, to: &Partitioning) -> bool {
    !from.is_none() && from.field() == to.field()
}

/// The most of a table's `partitions` in one batch. Where batches cost no extra scan they are also kept small,
/// since an interrupted one is done again and a query may run for only six hours.
pub(super) fn batch_limit(table: &Table, wanted: &Layout, partitions: usize) -> usize {
    const BATCH_BYTES: u64 = 1 << 39;
    if wanted.partitioning.is_none() {
        return usize::MAX;
    }
    let bytes =
        table.size().filter(|_| prunes(&table.layout.partitioning, &wanted.partitioning)).map_or(0, |s| s.bytes);
    match bytes.div_ceil(BATCH_BYTES) {
        0 | 1 => BATCH,
        batches => partitions.div_ceil(usize::try_from(batches).unwrap_or(usize::MAX)).clamp(1, BATCH),
    }
}

/// A longer or cleared expiration, which goes out before anything else.
pub(super) fn lengthen(table: &Table, to: Expiration) -> Option<Step> {
    let from = table.layout.expiration;
    let change = Change::Expiration { from, to };
    (to > from && !to.matches(from)).then(|| Step::patch(&table.name, Purpose::Lengthen, vec![change], Map::new()))
}

/// The layout of a new table while it is filled: nothing expires, and nothing needs a filter.
pub(super) fn bare(wanted: &Layout) -> Layout {
    Layout { expiration: Expiration::Never, require_filter: false, ..wanted.clone() }
}

/// The column that a rewrite sets to itself: the leading cluster column, as in Google's recipe.
pub(super) fn rewritten_column(table: &Table, wanted: &Layout) -> ColumnName {
    let any = table.columns().and_then(<[_]>::first).map(|column| &column.name);
    wanted.clustering.0.first().or(table.layout.clustering.0.first()).or(any).cloned().unwrap_or_else(|| "".into())
}

/// The steps of an undisturbed migration, without its checks and bookkeeping.
pub(super) fn steps(
    table: &Table,
    wanted: &Layout,
    strategy: Strategy,
    batches: &[Slice],
    now: Option<Timestamp>,
    states_expiration: bool,
) -> Vec<Step> {
    let names = Names::of(&table.name);
    let mut steps = Vec::from_iter(lengthen(table, wanted.expiration).filter(|_| states_expiration));
    let reached = match strategy {
        Strategy::Rewrite => {
            let clustering = wanted.clustering.clone();
            let change = Change::Clustering { from: table.layout.clustering.clone(), to: clustering.clone() };
            steps.push(Step::patch(&names.live, Purpose::Recluster, vec![change], Map::new()));
            let side = Side::new(table, Axis::of(&table.layout.partitioning, table));
            let column = rewritten_column(table, wanted);
            steps.extend(batches.iter().map(|slice| {
                Step::Query(Statement::Rewrite { side: side.clone(), slice: slice.clone(), column: column.clone() })
            }));
            let expiration = table.layout.expiration.max(wanted.expiration);
            Layout { expiration, require_filter: table.layout.require_filter, ..wanted.clone() }
        }
        Strategy::Rebuild => {
            let route = Route::new(table, &wanted.partitioning, now);
            let old = Side::new(table, route.old);
            let new = Side { axis: route.new, required: None, ..old.named(&names.copy) };
            let digest = |side| Step::Query(Statement::Count { side, slice: Slice::All, fingerprint: true });
            steps.push(Step::Create { table: names.copy.clone(), layout: bare(wanted), resource: Value::Null });
            steps.push(Step::Grant { from: names.live.clone(), to: names.copy.clone() });
            steps.extend(
                (batches.iter().cloned())
                    .map(|slice| Step::Query(Statement::Copy { from: old.clone(), to: new.clone(), slice })),
            );
            steps.extend([
                digest(old.clone()),
                digest(new),
                Step::Rename { why: Move::SetAside, from: names.live.clone(), to: names.backup.clone() },
                digest(old.named(&names.backup)),
                Step::Rename { why: Move::SwapIn, from: names.copy, to: names.live.clone() },
            ]);
            bare(wanted)
        }
    };
    let changes = reached.diff(wanted);
    steps.extend((!changes.is_empty()).then(|| Step::patch(&names.live, Purpose::Complete, changes, Map::new())));
    steps
}
