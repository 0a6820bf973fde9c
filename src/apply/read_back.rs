//! Checks that every write stuck: by listing, with a get only where the listing disagrees.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, stream};

use super::send::look;
use crate::{
    observe::{self, CONCURRENCY},
    plan::{Live, Outcome, Row},
    warehouse::Warehouse,
};

pub const DID_NOT_STICK: &str = "BigQuery accepted the write, but reading it back shows another value";

pub async fn verify(warehouse: &dyn Warehouse, rows: &mut [Row]) {
    let (tables, mut doubtful): (Vec<_>, Vec<_>) =
        rows.iter_mut().filter(|row| row.outcome == Some(Outcome::Applied)).partition(|row| row.table().is_some());
    let names: Vec<_> = tables.iter().filter_map(|row| row.table()).map(|table| table.name.clone()).collect();
    for (row, listed) in tables.into_iter().zip(observe::named_tables(warehouse, &names).await) {
        let live = row
            .live
            .as_ref()
            .zip(listed.ok().flatten())
            .map(|(was, table)| Live { dataset: Arc::clone(&was.dataset), table: Some(table) });
        if !live.is_some_and(|live| stuck(row, &live)) {
            doubtful.push(row);
        }
    }
    let gets: Vec<_> = doubtful.into_iter().map(|row| confirm(warehouse, row)).collect();
    stream::iter(gets).buffer_unordered(CONCURRENCY).count().await;
}

fn stuck(row: &Row, live: &Live) -> bool {
    row.sent.iter().flat_map(|sent| &sent.changes).all(|change| live.shows(change))
}

/// A read can lag a write by a moment, so a stale answer is asked for again a few times.
async fn confirm(warehouse: &dyn Warehouse, row: &mut Row) {
    let Some(known) = row.live.as_deref() else { return };
    let check = || async {
        let live =
            look(warehouse, known).await.map_err(|error| format!("the write could not be read back: {error}"))?;
        if stuck(row, &live) { Ok(()) } else { Err(DID_NOT_STICK.to_owned()) }
    };
    let patience = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(3);
    if let Err(cause) = check.retry(patience).when(|cause| cause == DID_NOT_STICK).await {
        row.outcome = Some(Outcome::Failed(cause));
    }
}
