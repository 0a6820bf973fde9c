//! `--max-bytes-billed` bounds a command, not a query.

use std::time::Duration;

use bqpolicy::warehouse::{ErrorKind, Warehouse};
use futures::future::join_all;

use super::*;
use crate::fake::Answer;

const GIB: u64 = 1 << 30;

/// `SELECT n` bills n GiB.
fn world() -> World {
    let w = World::new();
    w.table("d.t");
    w.fake.on_sql(|job, _| {
        let size: u64 = job.sql.strip_prefix("SELECT ")?.parse().unwrap();
        Some(Ok(Answer { bytes_billed: size * GIB, ..Answer::new(&["n"], []) }))
    });
    w
}

#[tokio::test]
async fn queries_in_flight_together_bill_no_more_than_the_limit() {
    let w = world();
    w.fake.settings(|settings| settings.job_latency = Duration::from_millis(20));
    let (client, three) = (client(&w).await, query("SELECT 3"));
    let results = join_all((0..8).map(|_| client.query(&three))).await;
    let refused: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert_eq!((refused.len(), w.fake.bytes_billed(), client.bytes_billed()), (5, 9 * GIB, 9 * GIB));
    for error in refused {
        assert!(error.kind == ErrorKind::OverBudget && error.message.contains("--max-bytes-billed"), "{error}");
    }
}

#[tokio::test]
async fn one_query_may_take_it_all_and_ddl_runs_regardless() {
    let w = world();
    let client = client(&w).await;
    client.query(&query("SELECT 10")).await.unwrap();
    w.fake.take_calls();
    assert_eq!(client.query(&query("SELECT 1")).await.unwrap_err().kind, ErrorKind::OverBudget);
    assert_eq!((client.budget_left(), w.fake.calls().len()), (0, 0));
    client.write(&expire(Via::Ddl), None, None).await.unwrap();

    client.reset_budget();
    client.query(&query("SELECT 1")).await.unwrap();
    assert_eq!(client.bytes_billed(), GIB);
}
