//! BigQuery in memory, with real rows and a simulated clock. Use it under `#[tokio::test(start_paused = true)]`.

mod connection;
mod rows;
mod store;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bqpolicy::{
    migrate::{Ending, Goal, Limits, Order, Outcome, Plan, Ran, Runner, Statement, Stop, Strategy},
    model::{Case, Clustering, Expiration, Granularity, Layout, Partitioning, Table, TableRef},
    warehouse::{ErrorKind, Result},
};
use connection::Connection;
pub use connection::Faults;
pub use rows::{DAY, HOUR, Row, START, Stored};
use serde_json::{Value, json};
use store::error;
pub use store::{ROW_BYTES, Store};
use tokio::{sync::watch, time::Instant};

pub const COPY: &str = "__bqpolicy_new_t";
pub const BACKUP: &str = "__bqpolicy_backup_t";

/// The statements that open and close the gap.
pub const SET_ASIDE: &str = "RENAME TO `__bqpolicy_backup_t`";
pub const SWAP_IN: &str = "__bqpolicy_new_t` RENAME TO `t`";

/// Whether it is a real job, and its outcome once it has one.
type Job = (bool, watch::Sender<Option<Result<Ran>>>);

/// Something that happens to the dataset.
pub type Event = fn(&mut Store);

type Hook = Box<dyn FnMut(&str, &mut Store) -> Result<()> + Send>;

pub struct Inner {
    pub store: Store,
    pub random: fastrand::Rng,
    /// Every call, and the SQL of every job.
    pub calls: Vec<String>,

    pub jobs: HashMap<String, Job>,
    /// The longest that a job takes.
    pub job_millis: u64,
    hooks: Vec<Hook>,
    began: Instant,
    runs: u32,
}

#[derive(Clone)]
pub struct Cloud(Arc<Mutex<Inner>>);

pub fn by(field: &str, granularity: Granularity) -> Partitioning {
    Partitioning::Column { field: field.into(), granularity }
}

pub fn daily() -> Layout {
    Layout { partitioning: by("day", Granularity::Day), ..Layout::default() }
}

/// What a policy and the command line ask for. What it leaves out keeps its value.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub partitioning: Option<Partitioning>,
    pub expiration: Option<Expiration>,
    pub clustering: Option<Clustering>,
    pub strategy: Option<Strategy>,
    pub allow: Option<&'static str>,
    pub max_downtime: Option<Duration>,
    pub max_bytes: Option<u64>,
}

impl Ask {
    pub fn to(partitioning: Partitioning) -> Self {
        Self { partitioning: Some(partitioning), ..Self::default() }
    }

    pub fn monthly() -> Self {
        Self::to(by("day", Granularity::Month))
    }

    pub fn expiring(self, days: u32) -> Self {
        Self { expiration: Some(Expiration::from_days(days)), ..self }
    }

    pub fn wanted(&self, present: &Layout) -> Layout {
        let partitioning = self.partitioning.as_ref().unwrap_or(&present.partitioning).clone();
        let expiration = partitioning.granularity().map(|_| self.expiration.unwrap_or(present.expiration));
        Layout {
            expiration: expiration.unwrap_or_default(),
            require_filter: present.require_filter && !partitioning.is_none(),
            clustering: self.clustering.as_ref().unwrap_or(&present.clustering).clone(),
            partitioning,
        }
    }

    fn order(&self, subject: Table) -> Order {
        Order {
            wanted: self.wanted(&subject.layout),
            states_expiration: self.expiration.is_some(),
            strategy: self.strategy,
            hazards: Vec::new(),
            allows: self.allow.iter().map(|allow| allow.parse().unwrap()).collect(),
            case: Case::Sensitive,
            subject,
        }
    }

    fn limits(&self) -> Limits {
        let max_downtime = self.max_downtime.unwrap_or(Duration::from_secs(600));
        Limits { max_downtime, max_bytes: self.max_bytes.unwrap_or(1 << 40) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Run,
    Rollback,
    Finish,
}

pub fn resource(name: &str, layout: &Layout) -> Value {
    let columns = [("id", "INTEGER"), ("day", "DATE"), ("ts", "TIMESTAMP"), ("dt", "DATETIME"), ("kind", "INTEGER")];
    let mut resource = json!({
        "tableReference": {"projectId": "acme-prod", "datasetId": "d", "tableId": name},
        "schema": {"fields": columns.map(|(name, kind)| json!({"name": name, "type": kind}))},
    });
    if let Some((key, value)) = layout.partitioning.to_resource() {
        (resource[key], resource["requirePartitionFilter"]) = (value, layout.require_filter.into());
    }
    if let Some(ms) = layout.expiration.millis() {
        resource["timePartitioning"]["expirationMs"] = ms.into();
    }
    if !layout.clustering.is_none() {
        resource["clustering"] = layout.clustering.to_resource();
    }
    resource
}

impl Cloud {
    /// A dataset with one table, `t`, whose rows were ingested at their `ts`.
    pub fn new(layout: &Layout, rows: impl IntoIterator<Item = Row>) -> Self {
        let (mut store, unit) = (Store::new(), layout.partitioning.granularity().unwrap_or_default());
        store.create(&resource("t", layout)).unwrap();
        let ingested = |row: &Row| unit.floor(rows::at(row.ts.filter(|ts| *ts > 0).unwrap_or(START))).as_second();
        store.write("t", |all| all.extend(rows.into_iter().map(|row| (row, ingested(&row))))).unwrap();
        let (random, began, (calls, jobs, hooks)) = (fastrand::Rng::with_seed(0), Instant::now(), Default::default());
        Self(Arc::new(Mutex::new(Inner { store, random, calls, jobs, job_millis: 3000, hooks, began, runs: 0 })))
    }

    /// A daily table with a row for every fifth day of the last 100.
    pub fn ordinary() -> Self {
        Self::new(&daily(), (0..100).step_by(5).map(Row::aged))
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        let mut inner = self.0.lock().unwrap();
        inner.store.now_ms = START * 1000 + i64::try_from(inner.began.elapsed().as_millis()).unwrap();
        inner
    }

    pub fn with<T>(&self, with: impl FnOnce(&mut Store) -> T) -> T {
        with(&mut self.lock().store)
    }

    pub fn edit(&self, name: &str, patch: &Value) {
        self.with(|store| store.edit(name, patch)).unwrap();
    }

    #[track_caller]
    pub fn rows(&self, name: &str) -> Vec<Row> {
        self.lock().store.table(name).sorted_rows()
    }

    #[track_caller]
    pub fn layout(&self) -> Layout {
        self.lock().store.table("t").layout().clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.with(|store| store.tables.keys().cloned().collect())
    }

    /// The calls so far that can change something; the log starts anew.
    pub fn take_writes(&self) -> Vec<String> {
        let calls = std::mem::take(&mut self.lock().calls);
        calls.into_iter().filter(|call| !call.starts_with("get ") && !call.starts_with("SELECT")).collect()
    }

    /// Runs before every call and job. An error fails that.
    pub fn hook(&self, hook: impl FnMut(&str, &mut Store) -> Result<()> + Send + 'static) {
        self.lock().hooks.push(Box::new(hook));
    }

    pub fn clear_hooks(&self) {
        self.lock().hooks.clear();
    }

    /// Acts once, just before the first call or job that contains `text`.
    pub fn before(&self, text: &'static str, action: impl FnOnce(&mut Store) + Send + 'static) {
        let mut action = Some(action);
        self.hook(move |call, store| {
            action.take_if(|_| call.contains(text)).into_iter().for_each(|action| action(store));
            Ok(())
        });
    }

    /// Denies every call or job that contains `text`.
    pub fn deny(&self, text: &'static str) {
        self.hook(
            move |call, _| if call.contains(text) { Err(error(ErrorKind::Denied, "Access Denied")) } else { Ok(()) },
        );
    }

    pub async fn delay(&self, most_millis: u64) {
        let millis = self.lock().random.u64(1..=most_millis);
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }

    fn call<T>(&self, call: &str, effect: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let Inner { store, calls, hooks, .. } = &mut *self.lock();
        calls.push(call.to_owned());
        hooks.iter_mut().try_for_each(|hook| hook(call, store))?;
        effect(store)
    }

    /// Starts a job, unless its ID is taken.
    fn start(&self, statement: &Statement, id: &str) {
        if self.lock().jobs.contains_key(id) {
            return;
        }
        let outcome = watch::Sender::new(None);
        self.lock().jobs.insert(id.to_owned(), (true, outcome.clone()));
        let (cloud, commit) = (self.clone(), self.call(&statement.sql(), |store| store.begin(statement)));
        tokio::spawn(async move {
            let most = cloud.lock().job_millis;
            cloud.delay(most).await;
            outcome.send_replace(Some(commit.and_then(|commit| cloud.with(commit))));
        });
    }

    fn connect(&self, faults: Faults) -> (Connection, String) {
        let mut inner = self.lock();
        inner.runs += 1;
        let (moments, died) = Default::default();
        (Connection { cloud: self.clone(), faults, moments, died }, format!("run{}x", inner.runs))
    }

    /// One command, as the command line gives it. `None` if it died.
    pub async fn command(&self, verb: Verb, ask: &Ask, faults: Faults) -> Option<Outcome> {
        let (connection, name) = self.connect(faults);
        let mut runner = Runner::new(&connection, &TableRef::new("acme-prod", "d", "t"), ask.limits(), &name);
        let command = async {
            let goal = match verb {
                Verb::Run => match runner.look().await.map(|sight| sight.subject()) {
                    Ok(Some(subject)) => Goal::Run(Box::new(ask.order(subject))),
                    _ => return Outcome::of(Err(Stop::Failed("there is no table to judge".to_owned()))),
                },
                Verb::Rollback => Goal::Rollback,
                Verb::Finish => Goal::Finish,
            };
            runner.drive(&goal).await
        };
        tokio::select! {
            biased;
            () = connection.died.notified() => None,
            outcome = command => Some(outcome),
        }
    }

    pub async fn run(&self, ask: &Ask) -> std::result::Result<Ending, Stop> {
        self.command(Verb::Run, ask, Faults::default()).await.unwrap().result
    }

    pub async fn rollback(&self) -> std::result::Result<Ending, Stop> {
        self.command(Verb::Rollback, &Ask::default(), Faults::default()).await.unwrap().result
    }

    pub async fn finish(&self) -> std::result::Result<Ending, Stop> {
        self.command(Verb::Finish, &Ask::default(), Faults::default()).await.unwrap().result
    }

    pub async fn plan(&self, ask: &Ask) -> Plan {
        let (connection, name) = self.connect(Faults::default());
        let mut runner = Runner::new(&connection, &TableRef::new("acme-prod", "d", "t"), ask.limits(), &name);
        let sight = runner.look().await.unwrap();
        runner.plan(&ask.order(sight.subject().unwrap()), &sight, 6.25).await.unwrap()
    }

    /// Kills a command once it has sent a call or job that contains `text`, and lets that job end.
    pub async fn kill_after(&self, verb: Verb, ask: &Ask, text: &'static str) {
        let sent = Arc::new(tokio::sync::Notify::new());
        let signal = Arc::clone(&sent);
        self.before(text, move |_| signal.notify_one());
        tokio::select! {
            biased;
            () = sent.notified() => {}
            outcome = self.command(verb, ask, Faults::default()) => panic!("{text} was never sent: {outcome:?}"),
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}

/// Asserts that a command gave up, and said this.
#[track_caller]
pub fn assert_stops(result: std::result::Result<Ending, Stop>, saying: &str) {
    assert!(result.is_err() && format!("{result:?}").contains(saying), "expected {saying:?} in {result:?}");
}
