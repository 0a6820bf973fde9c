//! `check`, `forecast` and `report`, and standards as they bind `plan`, `apply` and `migrate`.

mod binding;
mod check;
mod fetching;
mod forecast;
mod formats;

use serde_json::Value;

use crate::support::{Run, World};

const GIB: u64 = 1 << 30;
const RECOMMENDED: &str = include_str!("../../../policies/standards/recommended.yaml");
const PII: &str = "{name: pii, table: '*.*', labels: {class: pii}, rule: max-retention, with: {days: 400}}";

fn standard(w: &World, keys: &str) {
    w.document(&format!("standards: [{{name: s, table: '*.*', {keys}}}]"));
}

#[track_caller]
fn check(w: &World, args: &str) -> Run {
    w.run(&format!("check --format json {args}"))
}

/// The unwaived findings, each as `dataset.table standard`.
#[track_caller]
fn broken(run: &Run) -> Vec<String> {
    let report = run.json();
    let standing = report["findings"].as_array().unwrap().iter().filter(|finding| finding["waived"] == false);
    let text = |value: &Value| value.as_str().unwrap().trim_start_matches("acme-prod.").to_owned();
    standing.map(|finding| format!("{} {}", text(&finding["table"]), text(&finding["standard"]))).collect()
}
