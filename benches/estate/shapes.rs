//! The estates that are timed, each in the fake, in a snapshot file and in a policy folder.

use std::fmt::Write;

use bqpolicy::text::count;
use serde_json::{Value, json};

use crate::{
    fake::{PROJECT, Table},
    support::World,
};

const STANDARDS: &str = include_str!("../../policies/standards/recommended.yaml");

#[derive(Clone, Copy)]
pub enum Naming {
    /// An entry for each table.
    Exact,
    /// This many patterns in each dataset, which share its tables out.
    Patterns(usize),
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub datasets: usize,
    pub per_dataset: usize,
    pub columns: usize,
    pub partitions: i64,
    /// One table in this many has drifted.
    pub drifted: usize,
    /// How many days too long a drifted expiration is. To shorten one takes a measurement, and here loses no row.
    pub excess: i32,
    pub naming: Naming,
    /// The commands that are also run against the API. One that needs a call for each table would only time the quota.
    pub by_api: &'static str,
}

pub const ORDINARY: Shape = Shape {
    name: "ordinary-10000",
    datasets: 100,
    per_dataset: 100,
    columns: 6,
    partitions: 10,
    drifted: 100,
    excess: 30,
    naming: Naming::Exact,
    by_api: "plan drift check forecast advise explain report import apply",
};

const PLANS: Shape = Shape { by_api: "plan", ..ORDINARY };

pub const SHAPES: [Shape; 11] = [
    Shape {
        name: "ordinary-10",
        datasets: 1,
        per_dataset: 10,
        by_api: "plan drift check forecast advise explain report import snapshot apply",
        ..ORDINARY
    },
    ORDINARY,
    Shape {
        name: "ordinary-100000",
        per_dataset: 1000,
        by_api: "plan drift check forecast advise explain report import",
        ..ORDINARY
    },
    Shape { name: "longer-1000", datasets: 10, drifted: 1, excess: -30, by_api: "snapshot apply", ..ORDINARY },
    Shape { name: "shorter-1000", datasets: 10, drifted: 1, by_api: "apply", ..ORDINARY },
    Shape { name: "one-dataset", datasets: 1, per_dataset: 50_000, naming: Naming::Patterns(1), ..PLANS },
    Shape { name: "tiny-datasets", datasets: 2000, per_dataset: 2, naming: Naming::Patterns(1), ..PLANS },
    Shape { name: "patterns", naming: Naming::Patterns(50), ..PLANS },
    Shape { name: "wide", datasets: 1, columns: 10_000, drifted: 1, ..PLANS },
    // A policy cannot ask to keep all of 10,000 days.
    Shape { name: "partitions", datasets: 1, partitions: 9900, drifted: 1, ..PLANS },
    Shape { name: "all-drifted", drifted: 1, by_api: "plan drift", ..ORDINARY },
];

impl Shape {
    pub fn describe(&self) -> String {
        let tables = self.datasets * self.per_dataset;
        let naming = match self.naming {
            Naming::Exact => count(tables, "exact name"),
            Naming::Patterns(each) => count(self.datasets * each, "pattern"),
        };
        format!(
            "{} in {}, each of {} and {}; {naming}; {} to give a {} expiration.",
            count(tables, "table"),
            count(self.datasets, "dataset"),
            count(self.columns, "column"),
            count(self.partitions, "partition"),
            count(tables.div_ceil(self.drifted), "table"),
            if self.excess > 0 { "shorter" } else { "longer" },
        )
    }

    /// The expiration that the policies ask for.
    fn days(&self) -> i32 {
        365.max(self.partitions as i32 + 1)
    }

    /// `t0`, `t1`, …; under patterns the name also holds its pattern's number.
    fn table_name(&self, n: usize) -> String {
        match self.naming {
            Naming::Patterns(each) if n > 0 => format!("t{}_{n}", Self::group(n % each)),
            Naming::Patterns(_) | Naming::Exact => format!("t{n}"),
        }
    }

    /// No group's name starts with another's, and the first is `0`.
    fn group(n: usize) -> String {
        if n == 0 { "0".to_owned() } else { format!("g{n:04}") }
    }

    pub fn build(&self) -> World {
        let w = World::new();
        let model = w.table("d0.t0").filtered().cluster(&["kind"]).fill(0..self.partitions, 1000, 1 << 20);
        let model = (6..self.columns).fold(model, |table, n| table.column(&format!("column_{n}"), "STRING"));
        let Table { mut resource, partitions, .. } = model.with(|table| table.clone());
        resource.as_object_mut().unwrap().retain(|key, _| !["id", "tableReference", "etag"].contains(&key.as_str()));

        let mut records = String::new();
        let sizes = Value::from_iter(partitions.iter().map(|p| json!([p.id, p.rows, p.bytes])));
        let sizes = format!(r#""partitions":{sizes}"#);
        let filters = json!({
            "day": {"verdict": "filtered", "shape": "range", "days": 7},
            "user_id": {"verdict": "filtered", "shape": "equality"},
        });
        let reads = json!({"columns": filters, "otherwise": "no-predicate"});
        let query = json!({"job_id": "lookup", "jobs": 30, "bytes": 1 << 30, "reads": reads});
        let history = format!(r#""days":30,"projects":["{PROJECT}"],"queries":[{query}]"#);
        for dataset in 0..self.datasets {
            for n in 0..self.per_dataset {
                let name = format!("d{dataset}.{}", self.table_name(n));
                let extra = if (dataset * self.per_dataset + n).is_multiple_of(self.drifted) { self.excess } else { 0 };
                let table = w.table(&name).set(resource.clone()).expires(self.days() + extra);
                table.with(|table| table.partitions.clone_from(&partitions));
                for (kind, rest) in [("partitions", &sizes), ("history", &history)] {
                    writeln!(records, r#"{{"kind":"bqpolicy#{kind}","table":"{PROJECT}.{name}",{rest}}}"#).unwrap();
                }
            }
            w.write(&format!("policies/d{dataset}.yaml"), self.policies(dataset));
        }
        w.write("policies/standards/recommended.yaml", STANDARDS);
        w.write_snapshot("estate.jsonl");
        w.write("estate.jsonl", w.read("estate.jsonl") + &records);
        w
    }

    fn policies(&self, dataset: usize) -> String {
        let names: Vec<_> = match self.naming {
            Naming::Exact => (0..self.per_dataset).map(|n| self.table_name(n)).collect(),
            Naming::Patterns(each) => (0..each).map(|n| format!("t{}*", Self::group(n))).collect(),
        };
        let entry = |name: &String| {
            format!(
                "  - table: d{dataset}.{name}\n    partition_by: {{field: day}}\n    partition_expiration_days: {}\n    \
                 require_partition_filter: true\n    cluster_by: [kind]\n",
                self.days()
            )
        };
        format!("version: 1\nproject: {PROJECT}\npolicies:\n{}", names.iter().map(entry).collect::<String>())
    }
}
