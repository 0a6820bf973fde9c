//! `jobs.insert`, `jobs.get` and `jobs.cancel`, by way of `gcp-bigquery-client`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use async_trait::async_trait;
use gcp_bigquery_client::{
    auth::Authenticator,
    client_builder::ClientBuilder,
    error::BQError,
    job::JobApi,
    model::{
        job::Job as JobResource, job_configuration::JobConfiguration, job_configuration_query::JobConfigurationQuery,
        job_reference::JobReference,
    },
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    Client, JobRef,
    endpoint::segment,
    failure::Failure,
    method::{self, Method},
    transport::{Outcome, Request},
};
use crate::warehouse::Result;

tokio::task_local! {
    /// The token that the request layer fetched for the attempt under way.
    static TOKEN: String;
}

/// Hands the crate [`TOKEN`]. Over plain HTTP that is empty, since the crate always sends the header.
#[derive(Clone)]
struct AttemptToken;

#[async_trait]
impl Authenticator for AttemptToken {
    async fn access_token(&self) -> std::result::Result<String, BQError> {
        TOKEN.try_with(String::clone).map_err(|_| BQError::NoToken)
    }
}

#[derive(Default)]
pub(super) struct JobCalls {
    /// Built at the first job. The crate's gRPC pool connects only when used, and it never is.
    api: OnceCell<JobApi>,
    /// How many milliseconds to leave a DDL job before the first poll, learnt from the last one.
    pub ddl_millis: AtomicU64,
}

fn job_request<'a>(method: &'static Method, job: &'a JobRef, suffix: &str) -> Request<'a> {
    let path = format!("/projects/{}/jobs/{}{suffix}", segment(&job.project), segment(&job.id));
    Request::new(method, &job.id, path).with("location", job.location.as_deref())
}

impl Client {
    pub(super) async fn insert_job(&self, job: &JobRef, sql: &str, max_bytes_billed: u64) -> Outcome<Value> {
        let resource = JobResource {
            job_reference: Some(JobReference {
                project_id: Some(job.project.clone()),
                job_id: Some(job.id.clone()),
                location: job.location.clone(),
            }),
            configuration: Some(JobConfiguration {
                // The analysis of job history leaves out jobs with this label.
                labels: Some([("tool".to_owned(), "bqpolicy".to_owned())].into()),
                query: Some(JobConfigurationQuery {
                    query: sql.to_owned(),
                    use_legacy_sql: Some(false),
                    // A cached answer would verify nothing, and carries no masking statistics.
                    use_query_cache: Some(false),
                    maximum_bytes_billed: Some(max_bytes_billed.to_string()),
                    ..Default::default()
                }),
                ..Default::default()
            }),
            ..Default::default()
        };
        let (body, path) = (json!(resource), format!("/projects/{}/jobs", segment(&job.project)));
        let request = Request::new(&method::JOBS_INSERT, &job.id, path).body(&body);
        let resource = &resource;
        self.job_call(&request, |api| async move { api.insert(&job.project, resource.clone()).await }).await
    }

    pub(super) async fn get_job(&self, job: &JobRef) -> Result<Value> {
        let get = |api: JobApi| async move { api.get_job(&job.project, &job.id, job.location.as_deref()).await };
        self.job_call(&job_request(&method::JOBS_GET, job, ""), get).await.result
    }

    /// Asks BigQuery to cancel a job, which may finish all the same: follow with [`Self::wait`].
    pub async fn cancel(&self, job: &JobRef) -> Result<()> {
        let cancel = |api: JobApi| async move { api.cancel_job(&job.project, &job.id, job.location.as_deref()).await };
        self.job_call(&job_request(&method::JOBS_CANCEL, job, "/cancel"), cancel).await.result.map(drop)
    }

    /// The whole job resource, with the masking statistics that the crate's type lacks.
    pub async fn job_resource(&self, job: &JobRef) -> Result<Value> {
        self.call(&job_request(&method::JOBS_GET, job, "")).await
    }

    /// Makes a call through the crate. Its types cannot hold every reply (a RANGE column, an error
    /// without `errors`, a proxy's page), so after one that it cannot decode `request` goes out raw.
    async fn job_call<T: Serialize, F>(&self, request: &Request<'_>, typed: impl Fn(JobApi) -> F) -> Outcome<Value>
    where
        F: Future<Output = std::result::Result<T, BQError>>,
    {
        let (raw, typed) = (&AtomicBool::new(false), &typed);
        let attempt = |token: Option<String>| async move {
            if raw.load(Ordering::Relaxed) {
                return self.transport.send(request, token).await;
            }
            let api = self.jobs.api.get_or_try_init(|| self.build_job_api()).await?.clone();
            let reply = TOKEN.scope(token.unwrap_or_default(), typed(api)).await;
            raw.store(matches!(&reply, Err(BQError::RequestError(error)) if error.is_decode()), Ordering::Relaxed);
            reply.map(|reply| json!(reply)).map_err(Failure::from)
        };
        self.transport.retry(request, &self.stop, attempt).await
    }

    async fn build_job_api(&self) -> std::result::Result<JobApi, BQError> {
        let mut builder = ClientBuilder::new();
        builder.with_client(self.transport.http.clone()).with_v2_base_url(self.transport.endpoint.api());
        Ok(builder.build_from_authenticator(Arc::new(AttemptToken)).await?.job().clone())
    }
}
