//! One table's advice, with the reasons for it. Pure.

use std::fmt::Write;

use super::{
    Advice, CostlyQuery, Readiness, Saving,
    layout::{CLUSTERED_SHARE, GOOD_PARTITION_BYTES, UNKNOWN_SHARE, WORTHWHILE_BYTES, Workload},
    spread::{LATE_DAYS, Spread, unit_days},
};
use crate::{
    model::{Change, Dataset, Granularity, Layout, Partitioning, Table},
    text::{bytes, count, number, typed_name, yaml_scalar},
    workload::{
        Class, HISTORY_DAYS, History, Subject, Verdict, assess, partition_column,
        record::{Usage, WriteKind},
    },
};

const COSTLY_QUERIES: usize = 5;
/// Late writes on this many days, or by this many jobs, are a habit and not a backfill.
const HABIT: u64 = 5;

fn total<'a>(usages: impl IntoIterator<Item = &'a &'a Usage>, of: fn(&Usage) -> u64) -> u64 {
    usages.into_iter().fold(0, |sum, usage| sum.saturating_add(of(usage)))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub(super) fn judge(table: &Table, dataset: &Dataset, history: &History, spread: &Spread, price: f64) -> Advice {
    let record = history.of(&table.name);
    let usages: Vec<&Usage> = record.into_iter().flat_map(|record| &record.queries).map(AsRef::as_ref).collect();
    let reads = usages.iter().copied().filter(|usage| usage.reads.is_some()).collect();
    let (workload, live) = (Workload { table, reads, days: spread.days }, &table.layout);
    let (mut advised, mut evidence) = (live.clone(), Vec::new());

    if workload.size() >= WORTHWHILE_BYTES {
        advised.partitioning = workload.partitioning();
        advised.clustering = workload.clustering(&advised.partitioning);
        evidence.extend(explain(&workload, &advised));
    } else if !workload.reads.is_empty() {
        evidence.push(format!("at {} it is too small for any layout to save bytes", bytes(workload.size() as u64)));
    }
    evidence.extend(late_arrivals(table, &usages, spread));

    let hazards = |wanted: &Layout| assess(&Subject { table, dataset, wanted }, history).hazards;
    let column = partition_column(&advised.partitioning).map(str::to_owned);
    let required = live.require_filter && column.as_deref() == partition_column(&live.partitioning);
    // What ran under a required filter met it, whatever its text looks like.
    let verdict = |usage: &Usage| if required { Some(Verdict::Filtered) } else { usage.verdict(column.as_deref()?) };
    let filter = column.clone().map(|column| {
        let of =
            |class| workload.reads.iter().filter(|usage| verdict(usage).map(Verdict::class) == Some(class)).count();
        let [filtered, unfiltered, uncertain] = [Class::Filtered, Class::Unfiltered, Class::Uncertain].map(of);
        let [with, without] =
            [true, false].map(|require_filter| hazards(&Layout { require_filter, ..advised.clone() }));
        let complete = record.is_some_and(|record| !record.partial);
        let can_be_required = required || (filtered > 0 && unfiltered + uncertain == 0 && complete && with == without);
        Readiness { column, required, can_be_required, filtered, unfiltered, uncertain }
    });
    advised.require_filter = filter.as_ref().is_some_and(|filter| filter.can_be_required);

    let mut warnings: Vec<_> = hazards(&advised).iter().map(|h| format!("{}: {}", h.kind, h.message)).collect();
    if advised.partitioning.field() != live.partitioning.field() && live.expiration.millis().is_some() {
        warnings.push("the partition expiration would count from the new column, which can delete rows".to_owned());
    }
    let costly = workload.reads.iter().filter_map(|usage| {
        let cause = verdict(usage).filter(|&verdict| verdict != Verdict::Filtered)?;
        Some(CostlyQuery {
            job_id: usage.job_id.clone(),
            jobs: usage.jobs,
            bytes: usage.bytes,
            verdict: cause.class(),
            cause,
            remedy: cause.remedy(column.as_deref()?),
            principals: usage.principals.clone(),
            query: usage.text.as_deref().map(str::to_owned),
        })
    });
    let (changes, scanned) = (live.diff(&advised), total(&workload.reads, |usage| usage.bytes));
    Advice {
        table: table.name.clone(),
        queries: workload.reads.len(),
        jobs: total(&workload.reads, |usage| usage.jobs),
        bytes: scanned,
        policy: (!changes.is_empty()).then(|| policy(table, &changes)),
        changes,
        evidence,
        warnings,
        filter,
        estimated_saving: saving(
            &workload,
            &advised,
            scanned,
            record.map_or(HISTORY_DAYS, |record| record.days),
            price,
        ),
        costly_queries: costly.take(COSTLY_QUERIES).collect(),
        profile: Vec::new(),
    }
}

fn explain(workload: &Workload<'_>, advised: &Layout) -> Vec<String> {
    let filtered = |column: &str| {
        format!("{} of the bytes scanned are in queries that narrow {column}", percent(workload.share(column)))
    };
    let mut evidence = Vec::new();
    if let Some(column) = partition_column(&advised.partitioning) {
        evidence.push(filtered(column));
    }
    if let Some(unit) = advised.partitioning.granularity() {
        let each = workload.partition_bytes(unit);
        let small = each < GOOD_PARTITION_BYTES && unit <= Granularity::Day;
        let aside = if small { "; under about 10 GB, a coarser unit with clustering does as well" } else { "" };
        evidence.push(format!("a partition for each {unit} holds about {}{aside}", bytes(each as u64)));
    }
    let clustered = advised.clustering.0.iter().filter(|&name| advised.partitioning.field() != Some(name));
    evidence.extend(clustered.map(|name| filtered(name.as_str())));
    evidence
}

/// Rows that arrive late land in old partitions of a time column, and each write there is billed for
/// the whole partition and ends its long-term price. Under ingestion time they land in today's.
fn late_arrivals(table: &Table, usages: &[&Usage], spread: &Spread) -> Option<String> {
    let Partitioning::Column { field, granularity } = &table.layout.partitioning else { return None };
    let on_time = (LATE_DAYS / unit_days(*granularity)).ceil() + 1.0;
    let is_wide = |usage: &&Usage| {
        usage.writes.is_some_and(|w| w.how != WriteKind::Replace && w.partitions as f64 > on_time * usage.jobs as f64)
    };
    let wide: Vec<_> = usages.iter().copied().filter(is_wide).collect();
    let jobs = total(&wide, |usage| usage.jobs);
    let seen = if jobs >= HABIT {
        let partitions = total(&wide, |usage| usage.writes.map_or(0, |writing| writing.partitions));
        format!("{} each modified about {} partitions", count(jobs, "write"), number(partitions / jobs))
    } else if spread.late_days as u64 >= HABIT {
        let (partitions, days) = (count(spread.late_partitions, "partition"), count(spread.late_days, "day"));
        format!("{partitions} were written over a week after they ended, on {days}")
    } else {
        return None;
    };
    let ingestion = Partitioning::Ingestion { granularity: *granularity };
    Some(format!(
        "late-arriving data keeps rewriting old partitions: {seen}. Consider ingestion time, `partition_by: {ingestion}`, \
         with {field} as the first cluster column; queries then prune partitions only by _PARTITIONTIME"
    ))
}

fn saving(workload: &Workload<'_>, advised: &Layout, scanned: u64, days: u32, price: f64) -> Option<Saving> {
    let saved = (scanned as f64 * (1.0 - workload.cost(advised))).round();
    (saved >= 1.0).then(|| Saving {
        bytes: saved as u64,
        dollars: saved / (1_u64 << 40) as f64 * price,
        days,
        basis: format!(
            "rows spread evenly over {}; a time filter of unknown width keeps {} and one on the first cluster \
             column {}; ${price} a TiB",
            count(workload.days.ceil() as u64, "day"),
            percent(UNKNOWN_SHARE),
            percent(CLUSTERED_SHARE)
        ),
    })
}

/// Only what changes is stated, so the rest stays unmanaged or with the entry that has it now.
fn policy(table: &Table, changes: &[Change]) -> String {
    // A space at the end is part of the name only inside backticks.
    let name = typed_name(table.name.as_str());
    let mut out = format!("version: 1\npolicies:\n  - table: {}\n", yaml_scalar(&name));
    for change in changes {
        let _ = writeln!(out, "    {}: {}", change.property(), change.spelled().1);
    }
    out
}
