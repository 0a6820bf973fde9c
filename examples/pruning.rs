//! Measures the pruning analysis on a folder of SQL. `docs/workload.md` has the method and the figures.
//!
//! A query that runs against a table with a required filter must filter it, so where the folder holds
//! queries that are known to run, every "unfiltered" is a mistake of ours.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use bqpolicy::{
    model::{Case, Table, TableRef},
    text::{bytes, number},
    workload::{
        Class, Verdict, partition_column,
        pruning::{Catalog, Findings, Job, Lookup, analyse},
    },
};
use clap::Parser;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    /// Every `.sql` file under this is one job
    folder: PathBuf,
    /// REST table resources, one after another. Those that require a filter are judged, and views are followed
    #[arg(long)]
    tables: Option<PathBuf>,
    /// The project of two-part names
    #[arg(long, default_value = "project")]
    project: String,
    /// Name each file that does not parse or is not found filtered
    #[arg(long)]
    list: bool,
    /// Time the analysis of this many distinct queries, made by numbering copies of the files
    #[arg(long, value_name = "QUERIES")]
    time: Option<usize>,
    /// Leave out files longer than this
    #[arg(long, value_name = "BYTES")]
    longest: Option<usize>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&arguments.folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "sql") {
            files.push((fs::read_to_string(&path).with_context(|| path.display().to_string())?, path));
        }
    }
    files.retain(|(sql, _)| arguments.longest.is_none_or(|longest| sql.len() <= longest));
    ensure!(!files.is_empty(), "no .sql file under {}", arguments.folder.display());
    let (mut catalog, columns) = catalog(&arguments)?;

    let at = Timestamp::now();
    let job = |sql| Job { sql, project: &arguments.project, referenced: &[], at };
    let jobs: Vec<_> = files.iter().map(|(sql, _)| job(sql)).collect();
    // A name that the resources lack is taken for a table of unknown columns.
    let unknown: Vec<_> = analyse(&jobs, &catalog).into_iter().flat_map(|findings| findings.unknown).collect();
    catalog.learn(unknown.into_iter().map(|name| (name, Lookup::Absent)));

    let Some(queries) = arguments.time else {
        let paths = files.iter().map(|(_, path)| path);
        report(paths.zip(analyse(&jobs, &catalog)), &catalog, &columns, arguments.list);
        return Ok(());
    };
    let texts: Vec<_> = (0..queries).zip(files.iter().cycle()).map(|(n, (sql, _))| format!("-- {n}\n{sql}")).collect();
    let jobs: Vec<_> = texts.iter().map(|sql| job(sql)).collect();
    let start = Instant::now();
    let analysed = analyse(&jobs, &catalog).len();
    let size = bytes(texts.iter().map(|sql| sql.len() as u64).sum());
    println!("{} queries, {size} of SQL: {:.2?}", number(analysed as u64), start.elapsed());
    Ok(())
}

/// With the partition column of each judged table.
fn catalog(arguments: &Arguments) -> Result<(Catalog, BTreeMap<TableRef, String>)> {
    let (mut catalog, mut columns, mut others) = (Catalog::default(), BTreeMap::new(), Vec::new());
    let text = arguments.tables.as_ref().map(fs::read_to_string).transpose().context("--tables")?.unwrap_or_default();
    for resource in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        let resource = resource?;
        let table = Table::deserialize(&resource)?;
        match partition_column(&table.layout.partitioning).filter(|_| table.layout.require_filter) {
            Some(column) => {
                catalog.judge(&table, Case::Sensitive);
                columns.insert(table.name.clone(), column.to_owned());
            }
            None => others.push((table.name, Lookup::of(&resource))),
        }
    }
    catalog.learn(others);
    Ok((catalog, columns))
}

fn report<'a>(
    files: impl Iterator<Item = (&'a PathBuf, Findings)>,
    catalog: &Catalog,
    columns: &BTreeMap<TableRef, String>,
    list: bool,
) {
    let (mut total, mut parsed, mut verdicts) = (0, 0, Vec::new());
    for (path, findings) in files {
        let unparsed = findings.doubt().filter(|doubt| matches!(doubt, Verdict::Unparsed | Verdict::TooLarge));
        (total, parsed) = (total + 1, parsed + usize::from(unparsed.is_none()));
        let reads = (findings.readings.iter()).flat_map(|(name, reading)| {
            catalog.judged(name).map(|table| (reading.filter(&columns[table]).verdict, table))
        });
        let worst = reads.min().map(|(verdict, table)| (findings.doubt().map_or(verdict, |d| d.min(verdict)), table));
        match (worst, unparsed) {
            (Some((verdict, table)), _) if list && verdict != Verdict::Filtered => {
                println!("{}: {table}: {}", path.display(), verdict.cause());
            }
            (None, Some(doubt)) if list => println!("{}: {}", path.display(), doubt.cause()),
            _ => {}
        }
        verdicts.extend(worst.map(|(verdict, _)| verdict));
    }
    let share =
        |part: usize, whole: usize| format!("{part} of {whole} ({:.1}%)", 100.0 * part as f64 / whole.max(1) as f64);
    println!("parsed: {}", share(parsed, total));
    println!("of the files that read a table with a required filter, by their worst read:");
    for class in [Class::Filtered, Class::Uncertain, Class::Unfiltered] {
        println!("  {class:?}: {}", share(verdicts.iter().filter(|v| v.class() == class).count(), verdicts.len()));
    }
}
