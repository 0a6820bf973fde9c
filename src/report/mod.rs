//! Renders values for people and for programs. Every renderer takes a writer, and decides nothing.
//!
//! Text is written with ANSI styles, which the command line strips unless it goes to a terminal.

pub mod advice;
pub mod annotations;
pub mod diagnostics;
pub mod explain;
pub mod findings;
pub mod forecast;
pub mod html;
pub mod markdown;
pub mod migration;
pub mod plan;
pub mod sarif;
pub mod style;

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use crate::{migrate::WorkTable, model::DatasetRef, text, warehouse::Source};

/// Of every JSON output. An added field raises the minor number, and a break the major one.
pub const FORMAT_VERSION: &str = "1.0";

/// Writes `body`'s fields as one JSON object, after `format_version`.
pub fn json(out: &mut dyn Write, body: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format_version: &'static str,
        #[serde(flatten)]
        body: T,
    }
    // The serializer makes many tiny writes, each of which would be a dynamic call.
    let mut out = io::BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, &Versioned { format_version: FORMAT_VERSION, body })?;
    writeln!(out)?;
    out.flush()
}

/// Where the facts come from and which datasets were seen: BigQuery hides those that the caller may not see.
pub fn provenance(source: &Source, datasets: &[DatasetRef]) -> String {
    let seen = match datasets {
        [] => "no dataset".to_owned(),
        [first, ..] if datasets.iter().all(|name| name.project() == first.project()) => {
            let names = text::some_of(datasets.iter().map(DatasetRef::dataset), 8);
            format!("{} in {}: {names}", text::count(datasets.len(), "dataset"), first.project())
        }
        _ => format!("{}: {}", text::count(datasets.len(), "dataset"), text::some_of(datasets, 4)),
    };
    text::one_line(&format!("Read {source}; saw {seen}.")).into_owned()
}

/// A migration's backup, with its age and the way to drop it.
pub fn backup(now: Timestamp, work: &WorkTable) -> String {
    let Some(since) = work.since else {
        return format!("{} is the backup of a migration that has not finished", work.name);
    };
    let age = text::count(now.duration_since(since).as_hours().max(0) / 24, "day");
    let origin = text::name_argument(work.origin.as_str());
    format!("{} is a backup, {age} old; `bqpolicy migrate finish {origin}` drops it", work.name)
}
