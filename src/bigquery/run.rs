//! Running a statement to its end, never twice.
//!
//! The job's ID is ours, so sending it again after a lost reply finds the first job instead of
//! starting a second. A statement runs again, under a new ID, only once its job is known to have failed.

use std::{sync::atomic::Ordering, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    Client, Job, JobRef, JobState, Statement, StatementKind,
    budget::Claim,
    transport::{Backoff, until_stopped},
};
use crate::warehouse::{Error, ErrorKind, Result, if_exists};

const ID_PREFIX: &str = "bqpolicy_";
const SHORTEST_POLL: Duration = Duration::from_millis(25);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// How long a stop waits for BigQuery to hear that a read is no longer wanted.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// Explains the denial of a job whose statement is not known.
const ANY_PERMISSIONS: &str = "access to the tables that the job names";

/// The ID under which a statement runs again for the `n`th time, counting from 1.
pub fn retry_id(id: &str, n: u32) -> String {
    format!("{id}_retry{n}")
}

impl Client {
    /// Names the job that a statement with this project, location and ID runs as.
    pub fn job_ref(&self, project: &str, location: Option<&str>, id: &str) -> JobRef {
        JobRef {
            project: self.billing_project.as_deref().unwrap_or(project).to_owned(),
            id: format!("{ID_PREFIX}{}", id.strip_prefix(ID_PREFIX).unwrap_or(id)),
            location: location.map(str::to_owned),
        }
    }

    /// Runs a statement within the budget, and returns its job if that succeeded.
    ///
    /// A job that already has the statement's ID is adopted. One that fails on the backend, on a
    /// rate limit or on too small a share of the budget runs again as `ID_retry1`, `ID_retry2`, ….
    /// After `Unreachable`, the job may still be running.
    pub async fn run(&self, statement: &Statement) -> Result<Job> {
        let id = statement.id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        let first = self.job_ref(&statement.project, statement.location.as_deref(), &id);
        let mut claim = match statement.kind {
            StatementKind::Ddl => Claim::Free,
            StatementKind::Metadata => Claim::Small,
            StatementKind::Dml | StatementKind::Select => Claim::Large,
        };
        let (mut reference, mut reruns, mut backoff) = (first.clone(), 0, None);
        loop {
            let job = self.run_once(statement, &reference, claim).await?;
            let JobState::Failed(error) = &job.state else { return Ok(job) };
            match (error.kind, claim) {
                // Going over `maximumBytesBilled` costs nothing.
                (ErrorKind::OverBudget, Claim::Small | Claim::Large) => claim = Claim::Everything,
                (ErrorKind::OverBudget, _) => return Err(self.budget.exceeded(error.message.trim_end_matches('.'))),
                (ErrorKind::Unreachable, _) => {
                    let backoff = backoff.get_or_insert_with(|| Backoff::new(self.transport.retry_for));
                    let delay = backoff.next(None).ok_or_else(|| backoff.gave_up(error))?;
                    tracing::debug!("running again: {error}");
                    until_stopped(&self.stop, sleep(delay)).await?;
                }
                _ => return Err(error.clone()),
            }
            reruns += 1;
            reference.id = retry_id(&first.id, reruns);
        }
    }

    /// The job as it is now, or `None` if there is none.
    pub async fn job(&self, job: &JobRef) -> Result<Option<Job>> {
        Ok(if_exists(self.get_job(job).await)?.map(|resource| Job::read(job, &resource, ANY_PERMISSIONS)))
    }

    /// Waits for a job to succeed or fail.
    pub async fn wait(&self, job: &JobRef) -> Result<Job> {
        let found = Job::read(job, &self.get_job(job).await?, ANY_PERMISSIONS);
        Ok(self.poll(found, SHORTEST_POLL, ANY_PERMISSIONS).await?.0)
    }

    /// Starts or adopts one job, and returns it once it has succeeded or failed.
    async fn run_once(&self, statement: &Statement, reference: &JobRef, claim: Claim) -> Result<Job> {
        let share = until_stopped(&self.stop, self.budget.reserve(claim)).await??;
        let unseen = |state| Job { reference: reference.clone(), state, affected_rows: None, bytes_billed: 0 };
        let started = match self.insert_job(reference, &statement.sql, share.cap).await.result {
            Ok(resource) => Job::read(reference, &resource, statement.kind.permissions()),
            Err(error) if error.kind == ErrorKind::OverBudget => unseen(JobState::Failed(error)),
            // The ID is taken, or the statement itself met a name that is: only the job can tell.
            Err(error) if error.kind == ErrorKind::Duplicate && !error.message.contains("Exists: Table") => {
                unseen(JobState::Running)
            }
            Err(error) => {
                if error.kind != ErrorKind::Unreachable {
                    share.settle(0);
                }
                return Err(error);
            }
        };
        let job = self.see_through(started, statement.kind).await?;
        share.settle(job.bytes_billed);
        tracing::debug!(job_id = job.reference.id, bytes_billed = job.bytes_billed, "job ended");
        Ok(job)
    }

    async fn see_through(&self, job: Job, kind: StatementKind) -> Result<Job> {
        let (unstoppable, permissions) = (self.unstoppable(), kind.permissions());
        if kind == StatementKind::Ddl {
            // DDL jobs take much the same time, so a little less than the last one's saves most polls.
            let learnt = &self.jobs.ddl_millis;
            let first = Duration::from_millis(learnt.load(Ordering::Relaxed));
            let (job, took) = unstoppable.poll(job, first, permissions).await?;
            learnt.store(took.min(LONGEST_POLL).as_millis() as u64 * 4 / 5, Ordering::Relaxed);
            return Ok(job);
        }
        match self.poll(job.clone(), SHORTEST_POLL, permissions).await {
            Err(error) if error.kind == ErrorKind::Interrupted => {
                // If this fails, the job ends by itself, within its share of the budget.
                let _ = timeout(CANCEL_GRACE, unstoppable.cancel(&job.reference)).await;
                if kind != StatementKind::Dml {
                    return Err(error);
                }
                Ok(unstoppable.poll(job, SHORTEST_POLL, permissions).await?.0)
            }
            ended => Ok(ended?.0),
        }
    }

    /// Polls a job to its end, ever more slowly. Also returns when the last poll was sent.
    async fn poll(&self, mut job: Job, first: Duration, permissions: &str) -> Result<(Job, Duration)> {
        let began = Instant::now();
        let (mut delay, mut took, mut missing) = (first, Duration::ZERO, None);
        while job.state == JobState::Running {
            until_stopped(&self.stop, sleep(delay.max(SHORTEST_POLL))).await?;
            took = began.elapsed();
            delay = (began.elapsed() / 4).min(LONGEST_POLL);
            match self.get_job(&job.reference).await {
                Ok(resource) => job = Job::read(&job.reference, &resource, permissions),
                // A job that was just made can be missing for a moment.
                Err(error) if error.kind == ErrorKind::NotFound => {
                    let backoff = missing.get_or_insert_with(|| Backoff::new(self.transport.retry_for));
                    delay = backoff.next(None).ok_or_else(|| backoff.gave_up(&error))?;
                }
                Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                // Whatever kept us from seeing the job, it may yet succeed.
                Err(error) => {
                    return Err(Error::new(ErrorKind::Unreachable, format!("{error}; the job's outcome is unknown")));
                }
            }
        }
        Ok((job, took))
    }
}
