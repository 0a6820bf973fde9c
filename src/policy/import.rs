//! Policy text that says exactly what live tables are.

use std::{collections::HashMap, fmt::Write};

use super::values::may_be_thousands;
use crate::{
    model::{Dataset, Expiration, Layout, Partitioning, Table},
    text::{typed_name, yaml_scalar},
};

/// One document for a dataset. Tables with the same layout share an entry.
///
/// `default` is the dataset's default partition expiration, if that is to be managed too.
pub fn document(dataset: &Dataset, default: Option<Expiration>, tables: &[&Table]) -> String {
    let mut groups: HashMap<String, Vec<&Table>> = HashMap::new();
    for table in tables {
        groups.entry(settings(&table.layout)).or_default().push(table);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.iter_mut().for_each(|(_, tables)| tables.sort_by_key(|table| &table.name));
    groups.sort_by(|a, b| a.1[0].name.cmp(&b.1[0].name));

    let mut out = format!("version: 1\nproject: {}\n", yaml_scalar(dataset.name.project()));
    if let Some(default) = default {
        let (name, days) = (yaml_scalar(dataset.name.dataset()), days(default));
        let _ = write!(out, "\ndatasets:\n  - dataset: {name}\n    default_partition_expiration_days: {days}\n");
    }
    for (at, (settings, tables)) in groups.iter().enumerate() {
        out.push_str(if at == 0 { "\npolicies:\n  - table:" } else { "\n  - table:" });
        let lead = if tables.len() == 1 { " " } else { "\n      - " };
        for table in tables {
            let name = format!("{}.{}", table.name.dataset(), table.name.table());
            let _ = write!(out, "{lead}{}", yaml_scalar(&typed_name(&name)));
        }
        out.push('\n');
        out.push_str(settings);
    }
    out
}

/// The lines of an entry that state a layout. Properties that the partitioning rules out are left unsaid.
pub fn settings(layout: &Layout) -> String {
    let mut out = format!("    partition_by: {}\n", layout.partitioning);
    if layout.partitioning.granularity().is_some() {
        let _ = writeln!(out, "    partition_expiration_days: {}", days(layout.expiration));
    }
    if layout.partitioning != Partitioning::None {
        let _ = writeln!(out, "    require_partition_filter: {}", layout.require_filter);
    }
    let _ = writeln!(out, "    cluster_by: {}", layout.clustering);
    out
}

/// An expiration as a policy file must spell it.
pub fn days(expiration: Expiration) -> String {
    let text = expiration.to_string();
    if may_be_thousands(&text) { text + "0" } else { text }
}
