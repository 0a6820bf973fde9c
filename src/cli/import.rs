//! `bqpolicy import`.

use std::{collections::HashSet, path::PathBuf};

use anyhow::Result;

use super::{
    Exit, Globals, output,
    snapshot::{read_whole, refuse_failures},
};
use crate::{
    files,
    model::{DatasetRef, Expiration, Selector, TableKind},
    observe::{Observed, confirm_filter_flags},
    policy::import::document,
    report::provenance,
    text::count,
};

/// Write policies that say exactly what live tables are, one file a dataset
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy import 'acme-prod.*.*' --out policies")]
pub struct Args {
    /// The tables: [project.]dataset.table, with * and ?
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<Selector>,
    /// The folder that gets PROJECT/DATASET.yaml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Overwrite files that exist
    #[arg(long)]
    force: bool,
}

/// `PROJECT/DATASET.yaml`, numbered where a file system that ignores case would take two for one.
fn file_name(dataset: &DatasetRef, taken: &mut HashSet<String>) -> String {
    let safe = |name: &str| {
        name.chars().take(200).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect::<String>()
    };
    let stem = format!("{}/{}", safe(dataset.project()), safe(dataset.dataset()));
    let mut name = format!("{stem}.yaml");
    for twin in 2.. {
        if taken.insert(name.to_ascii_lowercase()) {
            break;
        }
        name = format!("{stem}-{twin}.yaml");
    }
    name
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let backend = globals.open().await?;
    let (warehouse, (mut estate, selectors)) =
        (backend.warehouse(), read_whole(globals, &backend, &args.selectors).await?);
    let tables = estate.datasets.iter_mut().flat_map(|observed| &mut observed.tables).collect();
    refuse_failures(&confirm_filter_flags(warehouse, tables).await)?;

    let (mut documents, mut names, mut imported) = (Vec::new(), HashSet::new(), 0);
    for Observed { dataset, tables, .. } in estate.datasets.iter().filter(|observed| !observed.dataset.read_only) {
        let tables: Vec<_> =
            tables.iter().filter(|table| table.kind == TableKind::Table && !table.name.is_work_table()).collect();
        let whole = selectors.iter().any(|selector| selector.covers_dataset(&dataset.name, dataset.case));
        let default =
            Some(dataset.default_partition_expiration).filter(|&default| whole && default != Expiration::Never);
        if default.is_some() || !tables.is_empty() {
            imported += tables.len();
            documents.push((args.out.join(file_name(&dataset.name, &mut names)), document(dataset, default, &tables)));
        }
    }
    files::create_all(&documents, args.force)?;
    output::print(|out| {
        writeln!(out, "{}", provenance(&warehouse.source(), &estate.dataset_names()))?;
        write!(
            out,
            "Imported {} into {} under {}.",
            count(imported, "table"),
            count(documents.len(), "file"),
            args.out.display()
        )?;
        match estate.tables().count() - imported {
            0 => writeln!(out),
            others => {
                writeln!(out, " Passed over {} that no policy can change, such as views.", count(others, "other"))
            }
        }
    })?;
    Ok(Exit::Clean)
}
