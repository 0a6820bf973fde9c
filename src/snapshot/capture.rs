//! Takes a snapshot: every resource whole but for what is private, and the size of every partition.

use std::io;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::record::{END, FORMAT_VERSION, Header, PartitionsRecord};
use crate::{
    model::{TableKind, TableRef, Target},
    observe::{self, CONCURRENCY, Estate},
    warehouse::{Error, Warehouse, if_exists},
};

/// View SQL can hold customer data, and access lists name people.
const PRIVATE: [(&str, &str); 3] = [("", "access"), ("/view", "query"), ("/materializedView", "query")];

pub struct Capture {
    lines: Vec<String>,
    pub tables: usize,
    /// Tables whose partitions could not be read. A plan on the snapshot holds their deletions.
    pub unmeasured: Vec<(TableRef, Error)>,
}

/// Fails if any resource cannot be read, since a table left out would later look as if it did not exist.
pub async fn capture(warehouse: &dyn Warehouse, estate: &Estate, with_partitions: bool) -> anyhow::Result<Capture> {
    let header = Header { format_version: FORMAT_VERSION.to_owned(), taken: Some(warehouse.now()) };
    let datasets = estate.datasets.iter().map(|observed| Target::Dataset(observed.dataset.name.clone()));
    let targets: Vec<_> = datasets.chain(estate.tables().map(|(table, _)| Target::Table(table.name.clone()))).collect();
    let reads: Vec<_> = targets.iter().map(|target| line(warehouse, target)).collect();
    let resources = stream::iter(reads).buffered(CONCURRENCY).try_collect::<Vec<_>>();

    let partitioned: Vec<_> = (estate.tables())
        .filter(|(table, _)| with_partitions && table.kind == TableKind::Table && !table.layout.partitioning.is_none())
        .map(|(table, dataset)| (&table.name, &**dataset))
        .collect();
    let sizes = observe::partitions(warehouse, partitioned.iter().copied(), |name, mut partitions| {
        partitions.sort_by_key(|partition| partition.id);
        serde_json::to_string(&PartitionsRecord::new(name, &partitions))
    });
    let (resources, mut sizes) = futures::join!(resources, sizes);

    let mut lines = vec![serde_json::to_string(&header)?];
    lines.extend(resources?.into_iter().flatten());
    let mut capture =
        Capture { tables: (lines.len() - 1).saturating_sub(estate.datasets.len()), lines, unmeasured: Vec::new() };
    for (name, size) in partitioned.into_iter().filter_map(|(name, _)| sizes.remove_entry(name)) {
        match size {
            Ok(line) => capture.lines.push(line?),
            Err(error) => capture.unmeasured.push((name, error)),
        }
    }
    Ok(capture)
}

/// `None` for a resource that was dropped since it was listed.
async fn line(warehouse: &dyn Warehouse, target: &Target) -> anyhow::Result<Option<String>> {
    let resource = if_exists(warehouse.resource(target).await).with_context(|| format!("cannot read {target}"))?;
    Ok(resource.map(|mut resource| {
        for (parent, key) in PRIVATE {
            resource.pointer_mut(parent).and_then(Value::as_object_mut).map(|parent| parent.shift_remove(key));
        }
        resource.to_string()
    }))
}

impl Capture {
    pub fn add(&mut self, records: Vec<Value>) {
        self.lines.extend(records.iter().map(Value::to_string));
    }

    pub fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out, "{}", json!({"kind": END}))
    }
}
