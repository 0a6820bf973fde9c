//! The request layer: pacing, bounded concurrency, timeouts, retries and stopping.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use http::header::{IF_MATCH, RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Config,
    credentials::Credentials,
    endpoint::Endpoint,
    failure::{Failure, Refusal, causes},
    method::Method,
    pace::Pace,
};
use crate::warehouse::{Error, ErrorKind, Result};

/// BigQuery allows a user 300 requests at once, in all their tools together.
const MOST_IN_FLIGHT: usize = 240;
/// Google compresses a reply only if the user agent has "gzip" in it.
const USER_AGENT: &str = concat!("bqpolicy/", env!("CARGO_PKG_VERSION"), " (gzip)");
/// A call that has failed for this long is worth a warning, and warnings are this far apart.
const PATIENCE: Duration = Duration::from_secs(10);
/// After this many calls of a method give up in a row, the rest get one attempt each until one is answered.
/// It is more than a migration makes, which must keep trying to put its table back.
const OUTAGE: u32 = 100;

pub(super) type Attempt<T> = std::result::Result<T, Failure>;

pub(super) struct Request<'a> {
    pub method: &'static Method,
    /// What an error names: a table, dataset, project or job.
    pub subject: &'a str,
    /// Encoded, from `/projects` on.
    pub path: String,
    pub query: Vec<(&'static str, &'a str)>,
    pub body: Option<&'a Value>,
    pub etag: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn new(method: &'static Method, subject: &'a str, path: String) -> Self {
        Self { method, subject, path, query: vec![("prettyPrint", "false")], body: None, etag: None }
    }

    /// Adds a query parameter, unless its value is `None`.
    pub fn with(mut self, name: &'static str, value: impl Into<Option<&'a str>>) -> Self {
        self.query.extend(value.into().map(|value| (name, value)));
        self
    }

    pub fn body(self, body: &'a Value) -> Self {
        Self { body: Some(body), ..self }
    }
}

/// How a call ended.
pub(super) struct Outcome<T> {
    pub result: Result<T>,
    /// An earlier attempt failed, so a refusal may be the echo of our own write.
    pub resent: bool,
}

/// What the calls of one method share.
struct Lane {
    pace: Pace,
    /// How many have given up since the method last answered.
    given_up: AtomicU32,
}

pub(super) struct Transport {
    pub endpoint: Endpoint,
    pub http: reqwest::Client,
    /// `None` over plain HTTP.
    credentials: Option<Credentials>,
    pub retry_for: Duration,
    lanes: Mutex<HashMap<&'static str, Arc<Lane>>>,
    in_flight: Semaphore,
    warned: Mutex<Option<Instant>>,
}

impl Transport {
    pub async fn connect(config: &Config) -> Result<Self> {
        let endpoint = Endpoint::parse(config.endpoint.as_deref())?;
        let timeout = config.retry_for.clamp(Duration::from_secs(10), Duration::from_secs(60));
        let http = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(timeout / 4)
            .timeout(timeout);
        let (http, credentials) = if endpoint.is_secure() {
            let (credentials, headers) = until_stopped(&config.stop, Credentials::find(config)).await??;
            // Without pings, one dead HTTP/2 connection would time out every retry.
            (http.default_headers(headers).http2_keep_alive_interval(PATIENCE), Some(credentials))
        } else {
            (http.no_proxy().tls_built_in_root_certs(false), None)
        };
        let broken = |error| Error::new(ErrorKind::Unreachable, format!("cannot set up TLS: {}", causes(&error)));
        Ok(Self {
            endpoint,
            http: http.build().map_err(broken)?,
            credentials,
            retry_for: config.retry_for,
            lanes: Mutex::default(),
            in_flight: Semaphore::new(MOST_IN_FLIGHT),
            warned: Mutex::default(),
        })
    }

    /// Sends a request until it is answered or `--retry-for` has passed.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request<'_>, stop: &CancellationToken) -> Outcome<T> {
        self.retry(request, stop, |token| self.send(request, token)).await
    }

    /// One attempt, as raw JSON.
    pub async fn send<T: DeserializeOwned>(&self, request: &Request<'_>, token: Option<String>) -> Attempt<T> {
        let url = self.endpoint.api() + &request.path;
        let mut builder = self.http.request(request.method.verb.clone(), url).query(&request.query);
        if let Some(token) = token {
            builder = builder.bearer_auth(token);
        }
        if let Some(etag) = request.etag {
            builder = builder.header(IF_MATCH, etag);
        }
        if let Some(body) = request.body {
            builder = builder.json(body);
        }
        let reply = builder.send().await?;
        let status = reply.status();
        let retry_after = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = reply.bytes().await?;
        if !status.is_success() {
            let retry_after = retry_after.map(Duration::from_secs);
            return Err(Failure::Refused(Refusal { retry_after, ..Refusal::of_reply(status, &body) }));
        }
        let bodiless = request.method.verb == http::Method::DELETE;
        Ok(serde_json::from_slice(if bodiless { b"null" } else { &body })?)
    }

    /// Runs `attempt` with a token, within the limits, until it succeeds, fails for good or time is up.
    ///
    /// `stop` ends a read at any moment. It ends a write only while no attempt can have landed.
    pub async fn retry<T, F>(
        &self,
        request: &Request<'_>,
        stop: &CancellationToken,
        attempt: impl Fn(Option<String>) -> F,
    ) -> Outcome<T>
    where
        F: Future<Output = Attempt<T>>,
    {
        let Request { method, subject, .. } = *request;
        let Lane { pace, given_up } = &*self.lane(method);
        let never = CancellationToken::new();
        let (mut resent, mut in_doubt) = (false, false);
        let attempts = async {
            let (mut stop, mut backoff, mut renewed) = (stop, None::<Backoff>, false);
            loop {
                let admitted = async {
                    pace.admit().await;
                    self.in_flight.acquire().await
                };
                let slot = until_stopped(stop, admitted).await?;
                let backoff = backoff.get_or_insert_with(|| Backoff::new(self.retry_for));
                let (token, result) = match until_stopped(stop, self.token()).await? {
                    Ok(token) if method.writes => (token.clone(), attempt(token).await),
                    Ok(token) => (token.clone(), until_stopped(stop, attempt(token)).await?),
                    Err(failure) => (None, Err(failure)),
                };
                drop(slot);
                pace.answered(result.as_ref().is_err_and(Failure::is_throttle));
                if !result.as_ref().is_err_and(Failure::is_transient) {
                    given_up.store(0, Ordering::Relaxed);
                }
                let failure = match result {
                    Ok(reply) => return Ok(reply),
                    Err(failure) => failure,
                };
                if method.writes && failure.leaves_doubt() {
                    (stop, in_doubt) = (&never, true);
                }
                if let Some((credentials, token)) = self.credentials.as_ref().zip(token.as_deref())
                    && failure.is_bad_token()
                    && !std::mem::replace(&mut renewed, true)
                {
                    credentials.forget(token).await;
                    continue;
                }
                let (transient, at_least) = (failure.is_transient(), failure.retry_after());
                let mut error = failure.into_error(method, subject);
                if let Some(token) = token {
                    // A gateway's error can echo the request's headers.
                    error.message = error.message.replace(&token, "…");
                }
                if !transient {
                    return Err(error);
                }
                if given_up.load(Ordering::Relaxed) >= OUTAGE {
                    let message = format!("{error} (not retried: {OUTAGE} such calls in a row have given up)");
                    return Err(Error::new(ErrorKind::Unreachable, message));
                }
                let Some(delay) = backoff.next(at_least) else {
                    given_up.fetch_add(1, Ordering::Relaxed);
                    return Err(backoff.gave_up(&error));
                };
                self.note_retry(&error, backoff.began);
                until_stopped(stop, sleep(delay)).await?;
                resent = true;
            }
        };
        let result = attempts.await.map_err(|error| match error.kind {
            // Such a refusal of the resend says nothing of the attempt before it.
            ErrorKind::Denied | ErrorKind::Rejected if in_doubt => {
                Error::new(ErrorKind::Unreachable, format!("{error}, after an attempt whose reply was lost"))
            }
            _ => error,
        });
        tracing::debug!(%method, subject, resent, ok = result.is_ok(), "called");
        Outcome { result, resent }
    }

    async fn token(&self) -> Attempt<Option<String>> {
        match &self.credentials {
            Some(credentials) => credentials.token().await.map(Some),
            None => Ok(None),
        }
    }

    fn lane(&self, method: &Method) -> Arc<Lane> {
        let new = || Arc::new(Lane { pace: Pace::new(method.per_second), given_up: AtomicU32::new(0) });
        self.lanes.lock().unwrap().entry(method.name).or_insert_with(new).clone()
    }

    fn note_retry(&self, error: &Error, began: Instant) {
        let mut warned = self.warned.lock().unwrap();
        if began.elapsed() >= PATIENCE && warned.is_none_or(|at| at.elapsed() >= PATIENCE) {
            *warned = Some(Instant::now());
            tracing::warn!("still retrying, for up to {:?} (--retry-for): {error}", self.retry_for);
        } else {
            tracing::debug!("retrying: {error}");
        }
    }
}

/// Jittered, doubling delays that end at a deadline.
pub(super) struct Backoff {
    began: Instant,
    limit: Duration,
    delays: backon::ExponentialBackoff,
}

impl Backoff {
    pub fn new(limit: Duration) -> Self {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(8))
            .with_jitter()
            .without_max_times();
        Self { began: Instant::now(), limit, delays: delays.build() }
    }

    /// The next delay, or `None` once time is up.
    pub fn next(&mut self, at_least: Option<Duration>) -> Option<Duration> {
        let left = self.limit.checked_sub(self.began.elapsed()).filter(|left| !left.is_zero())?;
        Some(self.delays.next()?.max(at_least.unwrap_or_default()).min(left))
    }

    pub fn gave_up(&self, last: &Error) -> Error {
        Error::new(ErrorKind::Unreachable, format!("{last} (gave up after {:?}; see --retry-for)", self.limit))
    }
}

/// The work's result, unless `stop` is cancelled first.
pub(super) async fn until_stopped<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        () = stop.cancelled() => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
        done = work => Ok(done),
    }
}
