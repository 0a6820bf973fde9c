//! The request layer, against the fake and against loopback servers that play Google's token services.

mod budget;
mod credentials;
mod faults;
mod jobs;
mod reading;
mod retries;
mod tls;
mod writing;

use bqpolicy::{
    bigquery::{Client, Config, Statement, StatementKind},
    model::{Change, DatasetRef, Expiration, Granularity, Partitioning, TableRef, Target, Via, Write},
    warehouse::Query,
};

use crate::{
    fake::{DAY_MS, PROJECT},
    support::{World, eventually},
};

async fn client(w: &World) -> Client {
    client_with(w, Config::default()).await
}

async fn client_with(w: &World, config: Config) -> Client {
    Client::connect(Config { endpoint: Some(w.fake.url()), ..config }).await.unwrap()
}

fn dataset() -> DatasetRef {
    DatasetRef::new(PROJECT, "d")
}

fn table(name: &str) -> TableRef {
    dataset().table(name)
}

/// Gives `d.t` an expiration of 30 days.
fn expire(via: Via) -> Write {
    Write {
        target: Target::Table(table("t")),
        via,
        changes: vec![Change::Expiration { from: Expiration::Never, to: Expiration::from_millis(Some(30 * DAY_MS)) }],
        partitioning: Partitioning::Column { field: "day".into(), granularity: Granularity::Day },
    }
}

fn query(sql: &str) -> Query {
    Query { sql: sql.to_owned(), project: PROJECT.to_owned(), location: Some("US".to_owned()) }
}

fn statement(kind: StatementKind, sql: &str) -> Statement {
    Statement::new(kind, sql, PROJECT, Some("US"))
}

/// [`eventually`], for a test that runs the client on its other threads.
fn seen(w: &World, pattern: &str, times: usize) {
    eventually(|| w.fake.count(pattern) >= times);
}
