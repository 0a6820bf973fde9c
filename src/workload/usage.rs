//! Joins what BigQuery says of a job with what its text shows, into one usage for each table.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Verdict,
    jobs::{DBT_COMMENT, Group},
    pruning::{Catalog, Findings},
    record::{Reading, Usage, WriteKind, Writing},
    writer::Tool,
};
use crate::model::TableRef;

/// By the names that [`Catalog::judged`] takes.
pub(super) fn usages(group: Group, findings: Findings, catalog: &Catalog, keep_text: bool) -> Vec<(TableRef, Usage)> {
    let mut written: BTreeMap<_, _> = findings.written.iter().cloned().collect();
    if let Some((table, how)) =
        group.destination.as_ref().and_then(|name| catalog.judged(name).next()).zip(write_kind(&group))
    {
        written.entry(table.clone()).or_insert(how);
    }
    let mut readings = if group.is_query { readings(&group, findings, catalog) } else { BTreeMap::new() };
    let names: BTreeSet<_> = readings.keys().chain(written.keys()).cloned().collect();

    let tool = (!written.is_empty()).then(|| tool(&group)).flatten();
    let text: Option<Arc<str>> = group.text.filter(|text| keep_text && !text.is_empty()).map(Into::into);
    let usage = |name: TableRef| {
        let writes = written.get(&name).map(|&how| Writing { how, partitions: group.partitions });
        let usage = Usage {
            job_id: match name.project() == group.project {
                true => group.job_id.clone(),
                false => format!("{}:{}", group.project, group.job_id),
            },
            jobs: group.jobs,
            // BigQuery gives one figure for the whole job.
            bytes: group.bytes / group.referenced.len().max(1) as u64,
            reads: readings.remove(&name),
            writes,
            tool: writes.and(tool),
            principals: group.principals.lines().map(str::to_owned).collect(),
            text: text.clone(),
        };
        (name, usage)
    };
    names.into_iter().map(usage).collect()
}

fn readings(group: &Group, findings: Findings, catalog: &Catalog) -> BTreeMap<TableRef, Reading> {
    let doubt = match group.text {
        None => Some(Verdict::NotFetched),
        Some(_) => findings.doubt(),
    };
    let mut readings = BTreeMap::from_iter(findings.readings);
    for filter in readings.values_mut().flat_map(|reading| reading.columns.values_mut()) {
        filter.verdict = doubt.into_iter().fold(filter.verdict, Verdict::min);
    }
    // BigQuery also lists a table that a job only writes, alters or names in a CTE that it never uses.
    let explained = |names: &mut dyn Iterator<Item = &TableRef>| -> BTreeSet<_> {
        names.flat_map(|name| catalog.judged(name)).cloned().collect()
    };
    let unseen = match doubt {
        Some(doubt) => Some((doubt, explained(&mut readings.keys()))),
        None => findings.queries.then(|| (Verdict::HiddenSource, explained(&mut findings.named.iter()))),
    };
    if let Some((verdict, explained)) = unseen {
        for name in group.referenced.iter().filter(|name| catalog.judged(name).any(|table| !explained.contains(table)))
        {
            readings.entry(name.clone()).or_insert_with(|| Reading::all(verdict));
        }
    }
    readings
}

/// How a job writes its destination table, where its text does not say.
fn write_kind(group: &Group) -> Option<WriteKind> {
    match group.statement_type.as_str() {
        _ if !group.is_query => Some(WriteKind::Job),
        "" | "SELECT" => Some(WriteKind::Job),
        "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "TRUNCATE_TABLE" => Some(WriteKind::Dml),
        "CREATE_TABLE_AS_SELECT" => Some(WriteKind::Replace),
        _ => None,
    }
}

fn tool(group: &Group) -> Option<Tool> {
    const DBT_MARKS: [&str; 4] = [DBT_COMMENT, r#""app":"dbt""#, "DBT_INTERNAL_DEST", "__dbt_tmp"];
    let text = group.text.as_deref().unwrap_or_default();
    let labels = group.labels.lines().filter_map(|label| label.split_once('='));
    (DBT_MARKS.iter().any(|mark| text.contains(mark)).then_some(Tool::Dbt).into_iter())
        .chain(labels.filter_map(|(key, value)| Tool::of_label(key, value)))
        .chain(Tool::named_in(&group.job_id))
        .chain(group.principals.lines().filter_map(Tool::named_in))
        // These manage the resource, and a job that runs under their account is someone's script.
        .find(|tool| !matches!(tool, Tool::Terraform | Tool::ConfigConnector))
}
