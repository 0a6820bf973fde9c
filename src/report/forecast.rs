//! The output of `forecast`.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets::NOTHING};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    provenance,
    style::{BAD, CAUTION, CODE, FAINT, STRONG},
};
use crate::{
    forecast::{Forecast, Growth, Row, WaysOut},
    model::{DatasetRef, Expiration, Partitioning, TableRef},
    observe::Failure,
    text::{self as words, bytes, count, number, one_line},
    warehouse::Source,
};

/// Unless all are asked for: how many tables are listed, and for how many the ways out are spelled out.
const LISTED: usize = 30;
const ADVISED: usize = 5;
/// A limit further off than this needs no advice yet.
const ADVISED_WITHIN_DAYS: u32 = 3650;

pub struct Outlook<'a> {
    pub source: Source,
    pub as_of: Timestamp,
    pub datasets: Vec<DatasetRef>,
    /// Sorted by name.
    pub rows: &'a [Row],
    pub failures: &'a [Failure],
    pub bytes_billed: u64,
}

/// The tables that have a forecast, the nearest to the limit first.
pub fn by_urgency(rows: &[Row]) -> Vec<(&Row, &Forecast)> {
    let mut known: Vec<_> = rows.iter().filter_map(|row| Some((row, row.forecast.as_ref().ok()?))).collect();
    known.sort_by_key(|(_, it)| (it.days_left.unwrap_or(u32::MAX), std::cmp::Reverse(it.partitions)));
    known
}

/// The tables that have none, by reason.
pub fn unknowns(rows: &[Row], most: usize) -> Vec<String> {
    let mut failed: Vec<_> =
        rows.iter().filter_map(|row| Some((&row.forecast.as_ref().err()?.message, &row.table))).collect();
    failed.sort();
    let sentence = |same: &[(&String, &TableRef)]| {
        format!("no forecast for {}: {}", words::some_of(same.iter().map(|(_, table)| table), most), same[0].0)
    };
    failed.chunk_by(|a, b| a.0 == b.0).map(sentence).collect()
}

/// The unit or kind of a table's partitions, in a word.
pub fn unit(partitioning: &Partitioning) -> String {
    match partitioning.granularity() {
        Some(unit) => unit.to_string(),
        None if partitioning.is_none() => "none".to_owned(),
        None => "range".to_owned(),
    }
}

fn pace(growth: Option<Growth>) -> String {
    let rate = |per_day: f64| {
        let (rate, period) = [(1.0, "day"), (30.44, "month")]
            .into_iter()
            .find(|(days, _)| per_day * days >= 0.5)
            .unwrap_or((365.25, "year"));
        format!("{} a {period}", (per_day * rate * 10.0).round() / 10.0)
    };
    match growth {
        Some(Growth::Measured { per_day }) => rate(per_day),
        Some(Growth::Assumed { per_day }) => format!("{} (assumed)", rate(per_day)),
        Some(Growth::Idle) => "idle".to_owned(),
        Some(Growth::Bounded) => "fixed".to_owned(),
        None => String::new(),
    }
}

pub fn text(out: &mut dyn Write, outlook: &Outlook<'_>, all: bool) -> io::Result<()> {
    let (listed, advised, named) = if all { (usize::MAX, usize::MAX, usize::MAX) } else { (LISTED, ADVISED, 3) };
    writeln!(out, "{FAINT}{}{FAINT:#}\n", provenance(&outlook.source, &outlook.datasets))?;
    let known = by_urgency(outlook.rows);
    if !known.is_empty() {
        let mut table = Table::new();
        table.load_style(NOTHING).set_header([
            "table",
            "unit",
            "expiration",
            "partitions",
            "growth",
            "limit reached",
            "days left",
        ]);
        for (row, forecast) in known.iter().take(listed) {
            table.add_row([
                one_line(row.table.as_str()).into_owned(),
                unit(&row.layout.partitioning),
                row.layout.expiration.to_string(),
                forecast.partitions.map_or("?".to_owned(), number),
                pace(forecast.growth),
                forecast.limit_reached_on.map_or("never".to_owned(), |date| date.to_string()),
                forecast.days_left.map(|days| number(days.into())).unwrap_or_default(),
            ]);
        }
        for (at, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2)).set_cell_alignment(if [2, 3, 6].contains(&at) {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            });
        }
        writeln!(out, "{}", table.trim_fmt())?;
        if known.len() > listed {
            writeln!(out, "and {} further from the limit; --all lists them", number((known.len() - listed) as u64))?;
        }
        writeln!(out)?;
    }
    let within =
        |days: u32| known.iter().filter(move |(_, forecast)| forecast.days_left.is_some_and(|left| left <= days));
    for (row, forecast) in within(ADVISED_WITHIN_DAYS).take(advised) {
        if let Some((date, ways)) = forecast.limit_reached_on.zip(forecast.ways_out.as_deref()) {
            writeln!(
                out,
                "{CAUTION}{}{CAUTION:#} meets the limit of 10,000 partitions on {date}.",
                one_line(row.table.as_str())
            )?;
            ways_out(out, ways)?;
        }
    }
    let unread =
        outlook.failures.iter().map(|failure| format!("{} could not be read: {}", failure.scope, failure.error));
    unread
        .chain(unknowns(outlook.rows, named))
        .try_for_each(|line| writeln!(out, "{BAD}unknown:{BAD:#} {}", one_line(&line)))?;
    let unknown = outlook.rows.len() - known.len() + outlook.failures.len();
    writeln!(
        out,
        "{STRONG}Forecast: {} at the limit within a year, {} later{} ({}). Billed {}.{STRONG:#}",
        number(within(365).count() as u64),
        number((within(u32::MAX).count() - within(365).count()) as u64),
        if unknown > 0 { format!(", {} unknown", number(unknown as u64)) } else { String::new() },
        count(outlook.rows.len(), "partitioned table"),
        bytes(outlook.bytes_billed),
    )
}

fn ways_out(out: &mut dyn Write, WaysOut { expiration, coarser }: &WaysOut) -> io::Result<()> {
    let loss = match expiration.deletes_partitions.zip(expiration.deletes_bytes) {
        Some((0, _)) => ", which deletes nothing today".to_owned(),
        Some((partitions, size)) => {
            format!(", which deletes {} ({}) today", count(partitions, "partition"), bytes(size))
        }
        None => ", which deletes older rows".to_owned(),
    };
    writeln!(out, "  Either the longest safe expiration{loss}:")?;
    writeln!(out, "    {CODE}partition_expiration_days: {}{CODE:#}", expiration.partition_expiration_days)?;
    let size = coarser.partitions.map(|n| format!(" in {}", count(n, "partition"))).unwrap_or_default();
    writeln!(out, "  or a migration to a coarser unit, which keeps the rows{size}:")?;
    coarser.settings().iter().try_for_each(|line| writeln!(out, "    {CODE}{}{CODE:#}", one_line(line)))?;
    writeln!(out)
}

pub fn json(out: &mut dyn Write, outlook: &Outlook<'_>) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        source: &'a Source,
        as_of: Timestamp,
        datasets_seen: &'a [DatasetRef],
        bytes_billed: u64,
        tables: Vec<Entry<'a>>,
        unread: Vec<serde_json::Value>,
    }
    #[derive(Serialize)]
    struct Entry<'a> {
        table: &'a TableRef,
        partition_by: &'a Partitioning,
        partition_expiration_days: Expiration,
        #[serde(flatten)]
        forecast: &'a Forecast,
        /// Where this is set, the nulls beside it mean "not known", not "never".
        error: Option<&'a str>,
    }
    let blank = Forecast::default();
    let entries = outlook.rows.iter().map(|row| Entry {
        table: &row.table,
        partition_by: &row.layout.partitioning,
        partition_expiration_days: row.layout.expiration,
        forecast: row.forecast.as_ref().unwrap_or(&blank),
        error: row.forecast.as_ref().err().map(|error| error.message.as_str()),
    });
    let unread =
        |failure: &Failure| serde_json::json!({"tables": failure.scope.to_string(), "error": failure.error.message});
    let report = Report {
        source: &outlook.source,
        as_of: outlook.as_of,
        datasets_seen: &outlook.datasets,
        bytes_billed: outlook.bytes_billed,
        tables: entries.collect(),
        unread: outlook.failures.iter().map(unread).collect(),
    };
    super::json(out, &report)
}
