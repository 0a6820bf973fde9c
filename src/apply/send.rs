//! The writes of one table or dataset, each after a fresh look at it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    model::Write,
    plan::{Expiry, Live, Outcome, Row, Sent},
    warehouse::{ErrorKind, Result, Warehouse},
};

pub enum Attempt {
    /// [`Outcome::Applied`] here still awaits its read-back.
    Ended(Outcome),
    /// It is no longer what was judged. This is how it is now.
    Moved(Box<Live>),
}

/// `count_rows` also takes new or removed rows as a move. That is asked once only, or a busy table would never be written.
pub async fn send(
    warehouse: &dyn Warehouse,
    mut row: Row,
    count_rows: bool,
    stop: &CancellationToken,
) -> (Row, Attempt) {
    let attempt = match try_send(warehouse, &mut row, count_rows, stop).await {
        Ok(attempt) => attempt,
        Err(error) if error.kind == ErrorKind::Interrupted && row.sent.is_empty() => {
            Attempt::Ended(Outcome::NotStarted)
        }
        Err(error) => Attempt::Ended(Outcome::Failed(error.to_string())),
    };
    (row, attempt)
}

async fn try_send(
    warehouse: &dyn Warehouse,
    row: &mut Row,
    count_rows: bool,
    stop: &CancellationToken,
) -> Result<Attempt> {
    let Some(mut expected) = row.live.as_deref().cloned() else { return Ok(Attempt::Ended(Outcome::Unneeded)) };
    for (at, write) in row.writes.clone().iter().enumerate() {
        let live = match stop.run_until_cancelled(look(warehouse, &expected)).await {
            Some(live) => live?,
            None => return Ok(Attempt::Ended(Outcome::NotStarted)),
        };
        if at > 0 && !row.writes[at - 1].changes.iter().all(|change| live.shows(change)) {
            return Ok(Attempt::Ended(Outcome::Failed(super::read_back::DID_NOT_STICK.to_owned())));
        }
        if has_moved(&expected, &live) || (count_rows && write.deletes() && rows_have_moved(row, &live, at == 0)) {
            return Ok(Attempt::Moved(Box::new(live)));
        }
        let etag = live.table.as_ref().map_or(live.dataset.etag.as_deref(), |table| table.etag());
        match warehouse.write(write, live.dataset.location.as_deref(), etag).await {
            Ok(receipt) => record(row, write, receipt.job_id),
            Err(error) if error.kind == ErrorKind::Conflict => {
                // BigQuery can answer 412 to a patch that it has made.
                let live = look(warehouse, &expected).await?;
                if write.changes.iter().all(|change| live.shows(change)) {
                    record(row, write, None);
                }
                return Ok(Attempt::Moved(Box::new(live)));
            }
            Err(error) if error.kind == ErrorKind::Unreachable => {
                return Ok(Attempt::Ended(Outcome::Failed(format!(
                    "{error}; the write may have been made, and `plan` will tell"
                ))));
            }
            Err(error) => return Err(error),
        }
        if let Some(table) = &mut expected.table {
            table.layout = table.layout.after(&write.changes);
        }
    }
    Ok(Attempt::Ended(Outcome::Applied))
}

pub async fn look(warehouse: &dyn Warehouse, known: &Live) -> Result<Live> {
    Ok(match &known.table {
        Some(table) => Live { dataset: Arc::clone(&known.dataset), table: Some(warehouse.table(&table.name).await?) },
        None => Live { dataset: Arc::new(warehouse.dataset(&known.dataset.name).await?), table: None },
    })
}

fn has_moved(expected: &Live, live: &Live) -> bool {
    match expected.table.as_ref().zip(live.table.as_ref()) {
        Some((a, b)) => {
            (a.created, a.kind, a.expires, &a.labels) != (b.created, b.kind, b.expires, &b.labels)
                || !a.layout.diff(&b.layout).is_empty()
        }
        None => expected.dataset.default_partition_expiration != live.dataset.default_partition_expiration,
    }
}

/// Whether the table was written to since its loss was measured. Our own earlier write also moves its time.
fn rows_have_moved(row: &Row, live: &Live, untouched: bool) -> bool {
    let detail = live.table.as_ref().and_then(|table| table.detail.as_deref());
    let (Some(Expiry { measure: Ok(measure), streaming, .. }), Some(detail)) = (&row.expiry, detail) else {
        return false;
    };
    detail.size.is_some_and(|size| size.rows != measure.total_rows)
        || (untouched && detail.modified > Some(measure.at))
        || (detail.streaming && !streaming)
}

fn record(row: &mut Row, write: &Write, job_id: Option<String>) {
    for change in &write.changes {
        let (from, to) = change.spelled();
        tracing::info!(table = row.name, property = change.property().key(), from, to, job_id, "wrote");
    }
    row.sent.push(Sent { via: write.via, changes: write.changes.clone(), job_id });
}
