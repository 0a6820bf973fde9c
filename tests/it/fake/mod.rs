//! A fake BigQuery on loopback. It shares no code with the product, so that it can disagree with it.
//!
//! It keeps resources and per-partition statistics, not rows. Hooks run under the fake's lock: they
//! get the [`Catalog`] as an argument and must not call the [`Fake`] itself.

mod call;
mod catalog;
mod ddl;
mod fields;
mod http;
mod jobs;
mod reply;
mod rest;
mod rules;
mod select;
mod table;
mod views;

use std::{
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

pub use call::Call;
pub use catalog::{Catalog, Dataset, Name, PROJECT};
pub use jobs::{Answer, Statement};
pub use reply::{Refusal, Reply};
pub use table::{DAY_MS, Partition, Table, merge};
use tokio::sync::oneshot;

/// How the service behaves. The default answers at once and has no quota.
#[derive(Clone, Debug)]
pub struct Settings {
    pub call_latency: Duration,
    /// A job takes effect when it ends.
    pub job_latency: Duration,
    /// Calls a second per method, past which the answer is 403 `rateLimitExceeded`.
    pub quota: Option<u32>,
    /// The most entries in a page of datasets or tables.
    pub list_page: usize,
    /// The most rows in a page of query results.
    pub result_page: usize,
    /// Whether listings carry `requirePartitionFilter`, as BigQuery's do and some emulators' do not.
    pub lists_filter_flag: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            call_latency: Duration::ZERO,
            job_latency: Duration::ZERO,
            quota: None,
            list_page: 1000,
            result_page: 100_000,
            lists_filter_flag: true,
        }
    }
}

type Before = Box<dyn FnMut(&Call, &mut Catalog) -> Option<Reply> + Send>;
type After = Box<dyn FnMut(&Call, &mut Catalog, &mut Reply) + Send>;
type OnSql = Box<dyn FnMut(&Statement, &mut Catalog) -> Option<Result<Answer, Refusal>> + Send>;

#[derive(Default)]
struct Hooks {
    before: Vec<Before>,
    after: Vec<After>,
    sql: Vec<OnSql>,
}

#[derive(Default)]
struct Service {
    settings: Settings,
    catalog: Catalog,
    jobs: jobs::Jobs,
    quota: http::Quota,
    hooks: Hooks,
    calls: Vec<Call>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Service>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Service> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The running service. Dropping it stops it, and fails the test if a hook panicked.
pub struct Fake {
    shared: Shared,
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Fake {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        let shared = Shared::default();
        let served = shared.clone();
        thread::spawn(move || http::serve(listener, served, stopped));
        Self { shared, address, _stop: stop }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The value of `--endpoint`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn settings(&self, edit: impl FnOnce(&mut Settings)) {
        edit(&mut self.shared.lock().settings);
    }

    /// Reads or edits what is stored, with no call logged.
    pub fn catalog<T>(&self, with: impl FnOnce(&mut Catalog) -> T) -> T {
        with(&mut self.shared.lock().catalog)
    }

    /// Runs before each call. A reply is sent in place of handling the call.
    pub fn before(&self, hook: impl FnMut(&Call, &mut Catalog) -> Option<Reply> + Send + 'static) {
        self.shared.lock().hooks.before.push(Box::new(hook));
    }

    /// Runs after each call that was handled, and may change the reply.
    pub fn after(&self, hook: impl FnMut(&Call, &mut Catalog, &mut Reply) + Send + 'static) {
        self.shared.lock().hooks.after.push(Box::new(hook));
    }

    /// Is offered each statement before the fake's own SQL is. An `Err` fails the job.
    pub fn on_sql(
        &self,
        hook: impl FnMut(&Statement, &mut Catalog) -> Option<Result<Answer, Refusal>> + Send + 'static,
    ) {
        self.shared.lock().hooks.sql.push(Box::new(hook));
    }

    /// Answers the next `times` calls that fit `pattern` (see [`Call::is`]) with `reply`, unhandled.
    pub fn fail(&self, pattern: &str, times: usize, reply: impl Into<Reply>) {
        let (pattern, reply, mut left) = (pattern.to_owned(), reply.into(), 0..times);
        self.before(move |call, _| (call.is(&pattern) && left.next().is_some()).then(|| reply.clone()));
    }

    /// Handles the next `times` calls that fit `pattern`, then resets the connection.
    pub fn lose_reply(&self, pattern: &str, times: usize) {
        let (pattern, mut left) = (pattern.to_owned(), 0..times);
        self.after(move |call, _, reply| {
            if call.is(&pattern) && left.next().is_some() {
                *reply = Reply::reset();
            }
        });
    }

    /// Fails the next `times` jobs whose SQL contains `text`.
    pub fn fail_job(&self, text: &str, times: usize, refusal: Refusal) {
        let (text, mut left) = (text.to_owned(), 0..times);
        self.on_sql(move |job, _| (job.sql.contains(&text) && left.next().is_some()).then(|| Err(refusal.clone())));
    }

    /// Makes a rival's edit just before the next call that fits `pattern`.
    pub fn rival(&self, pattern: &str, edit: impl FnOnce(&mut Catalog) + Send + 'static) {
        let (pattern, mut edit) = (pattern.to_owned(), Some(edit));
        self.before(move |call, catalog| {
            edit.take_if(|_| call.is(&pattern))?(catalog);
            None
        });
    }

    pub fn clear_hooks(&self) {
        self.shared.lock().hooks = Hooks::default();
    }

    /// Every call so far, in the order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.lock().calls.clone()
    }

    /// [`Self::calls`], and the log starts anew.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.lock().calls)
    }

    /// The calls whose write was accepted.
    pub fn writes(&self) -> Vec<Call> {
        self.shared.lock().calls.iter().filter(|call| call.wrote).cloned().collect()
    }

    /// How many calls fit `pattern`.
    pub fn count(&self, pattern: &str) -> usize {
        self.shared.lock().calls.iter().filter(|call| call.is(pattern)).count()
    }

    /// The SQL of every call that carried any.
    pub fn sql(&self) -> Vec<String> {
        self.shared.lock().calls.iter().filter_map(|call| call.sql().map(str::to_owned)).collect()
    }

    pub fn bytes_billed(&self) -> u64 {
        self.shared.lock().jobs.billed
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        assert!(thread::panicking() || !self.shared.0.is_poisoned(), "the fake BigQuery, or a hook in it, panicked");
    }
}
