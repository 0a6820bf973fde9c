//! The BigQuery client. Every call passes through one request layer, [`transport`].
//!
//! Jobs run through `gcp-bigquery-client`, whose job calls are proven against the real service.
//! Tables and datasets travel as raw JSON, because that crate's types drop attributes (masking
//! policies among them) and can send neither `null` nor `If-Match`.

mod budget;
mod credentials;
mod endpoint;
mod failure;
mod job;
mod job_calls;
mod metadata;
mod method;
mod pace;
mod resources;
mod rows;
mod run;
mod transport;
mod warehouse;

use std::{sync::Arc, time::Duration};

pub use job::{Job, JobRef, JobState, Statement, StatementKind};
pub use run::retry_id;
use tokio_util::sync::CancellationToken;

use self::{budget::Budget, job_calls::JobCalls, transport::Transport};
use crate::warehouse::Result;

#[derive(Clone)]
pub struct Config {
    /// The root to which `/bigquery/v2` is added. `None` is Google's.
    pub endpoint: Option<String>,
    /// How long one call is retried.
    pub retry_for: Duration,
    /// Where jobs run. `None` is the project of the data.
    pub billing_project: Option<String>,
    /// What all queries together may bill.
    pub max_bytes_billed: u64,
    /// A service account to act as.
    pub impersonate: Option<String>,
    pub quota_project: Option<String>,
    /// Once cancelled, nothing new is sent, and a write already sent is seen through.
    pub stop: CancellationToken,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoint: None,
            retry_for: Duration::from_secs(120),
            billing_project: None,
            max_bytes_billed: 10 << 30,
            impersonate: None,
            quota_project: None,
            stop: CancellationToken::new(),
        }
    }
}

/// Clones share their connections, rate limits and budget.
#[derive(Clone)]
pub struct Client {
    transport: Arc<Transport>,
    jobs: Arc<JobCalls>,
    budget: Arc<Budget>,
    billing_project: Option<String>,
    stop: CancellationToken,
}

impl Client {
    /// Sends nothing to BigQuery. For an `https` endpoint it fetches a token, so that missing
    /// credentials are one error rather than one a dataset.
    pub async fn connect(config: Config) -> Result<Self> {
        Ok(Self {
            transport: Arc::new(Transport::connect(&config).await?),
            jobs: Arc::default(),
            budget: Arc::new(Budget::new(config.max_bytes_billed)),
            billing_project: config.billing_project,
            stop: config.stop,
        })
    }

    /// The same client under another stop token, such as a fresh one to clean up after a signal.
    #[must_use]
    pub fn with_stop(&self, stop: CancellationToken) -> Self {
        Self { stop, ..self.clone() }
    }

    /// Forgets what was billed, as if a new command began.
    pub fn reset_budget(&self) {
        self.budget.reset();
    }

    /// How many more bytes this command may bill.
    pub fn budget_left(&self) -> u64 {
        self.budget.left()
    }
}
