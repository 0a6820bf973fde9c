//! One run's connection: calls that take time, replies that get lost, and jobs that outlive their run.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use bqpolicy::{
    migrate::{Attachments, Backend, Ran, Statement},
    model::{Dataset, Partition, TableRef},
    warehouse::{ErrorKind, Result},
};
use jiff::Timestamp;
use serde_json::Value;
use tokio::{sync::Notify, time::sleep};

use super::{
    Cloud,
    store::{Store, error},
};

/// What goes wrong for one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The run dies at this moment, counting the one before and the one after each call that can write.
    pub dies_at: Option<usize>,
    /// One write in this many lands, and is reported as failed.
    pub loses_one_in: Option<u32>,
    /// One write in this many is held up for minutes before it is sent.
    pub stalls_one_in: Option<u32>,
}

pub struct Connection {
    pub cloud: Cloud,
    pub faults: Faults,
    pub moments: AtomicUsize,
    pub died: Notify,
}

impl Connection {
    async fn moment(&self) {
        if Some(self.moments.fetch_add(1, Ordering::Relaxed)) == self.faults.dies_at {
            self.died.notify_one();
            std::future::pending::<()>().await;
        }
    }

    fn strikes(&self, one_in: Option<u32>) -> bool {
        one_in.is_some_and(|n| self.cloud.lock().random.u32(0..n) == 0)
    }

    async fn read<T>(&self, call: &str, read: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        self.cloud.delay(100).await;
        self.cloud.call(call, read)
    }

    async fn before_write(&self) {
        self.moment().await;
        self.cloud.delay(if self.strikes(self.faults.stalls_one_in) { 120_000 } else { 100 }).await;
    }

    async fn write<T>(&self, call: &str, write: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        self.before_write().await;
        let result = self.cloud.call(call, write);
        self.moment().await;
        if self.strikes(self.faults.loses_one_in) {
            // BigQuery can answer 412 to a patch that landed.
            let is_conflict = call.starts_with("patch") && self.strikes(Some(2));
            return Err(error(if is_conflict { ErrorKind::Conflict } else { ErrorKind::Unreachable }, "no reply"));
        }
        result
    }

    async fn wait(&self, job: &str) -> Result<Ran> {
        let mut outcome = self.cloud.lock().jobs[job].1.subscribe();
        outcome.wait_for(Option::is_some).await.unwrap().clone().unwrap()
    }
}

#[async_trait]
impl Backend for Connection {
    fn now(&self) -> Timestamp {
        Timestamp::from_millisecond(self.cloud.lock().store.now_ms).unwrap()
    }

    async fn dataset(&self) -> Result<Dataset> {
        self.read("get dataset", |store| Ok(store.dataset.clone())).await
    }

    async fn table(&self, name: &TableRef) -> Result<Option<Value>> {
        self.read(&format!("get {}", name.table()), |store| Ok(store.get(name.table()))).await
    }

    async fn attachments(&self, table: &TableRef, thorough: bool) -> Result<Attachments> {
        let all = self.read("get attachments", |store| Ok(store.find(table.table())?.attachments.clone())).await?;
        Ok(if thorough { all } else { Attachments { row_policies: all.row_policies, ..Attachments::default() } })
    }

    async fn partitions(&self, table: &TableRef) -> Result<Vec<Partition>> {
        self.read("get partitions", |store| Ok(store.find(table.table())?.partitions())).await
    }

    async fn create(&self, resource: &Value) -> Result<Value> {
        self.write(&format!("create {}", resource["tableReference"]["tableId"]), |store| store.create(resource)).await
    }

    async fn patch(&self, table: &TableRef, body: &Value, etag: Option<&str>) -> Result<Value> {
        let patch = |store: &mut Store| {
            if store.find(table.table())?.resource["etag"] != etag.expect("every patch is under If-Match") {
                return Err(error(ErrorKind::Conflict, "Precondition check failed"));
            }
            store.edit(table.table(), body)
        };
        self.write(&format!("patch {} {body}", table.table()), patch).await
    }

    async fn grants(&self, table: &TableRef) -> Result<Value> {
        self.read("get grants", |store| Ok(store.find(table.table())?.grants.clone())).await
    }

    async fn set_grants(&self, table: &TableRef, policy: &Value) -> Result<Value> {
        let set = |store: &mut Store| {
            store.find(table.table())?.grants = policy.clone();
            Ok(policy.clone())
        };
        self.write("grant", set).await
    }

    async fn run(&self, statement: &Statement, job: &str) -> Result<Ran> {
        if matches!(statement, Statement::Peek { .. } | Statement::Count { .. }) {
            self.cloud.start(statement, job);
            return self.wait(job).await;
        }
        self.before_write().await;
        self.cloud.start(statement, job);
        self.moment().await;
        if self.strikes(self.faults.loses_one_in) {
            sleep(Duration::from_millis(10)).await;
            return Err(error(ErrorKind::Unreachable, "no reply"));
        }
        self.wait(job).await
    }

    async fn cancel(&self, job: &str) -> Result<()> {
        self.cloud.call(&format!("cancel {job}"), |_| Ok(()))
    }

    async fn fence(&self, job: &str) -> Result<bool> {
        self.before_write().await;
        let placeholder = || (false, tokio::sync::watch::Sender::new(Some(Ok(Ran::default()))));
        let is_real = self.cloud.lock().jobs.entry(job.to_owned()).or_insert_with(placeholder).0;
        let _ = self.wait(job).await;
        Ok(is_real)
    }
}
