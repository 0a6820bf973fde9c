//! Why one attempt failed, whether to try again, and what to tell the user.
//!
//! Reasons are those of <https://docs.cloud.google.com/bigquery/docs/error-messages>. The status
//! alone misleads: a rate limit is a 403, and a job that may succeed next time is a 400.

use std::time::Duration;

use gcp_bigquery_client::error::BQError;
use serde_json::Value;

use super::method::Method;
use crate::{
    text,
    warehouse::{Error, ErrorKind},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The server answered with an error.
    Refused(Refusal),
    /// The request never left.
    Unsent(String),
    /// No answer came, or none that can be read. A write may have landed.
    Lost(String),
    /// Trying again cannot help.
    Final(ErrorKind, String),
}

/// An error reply, or the `errorResult` of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Refusal {
    /// Zero for a job's error.
    pub status: u16,
    pub reason: String,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// Reads an error reply. A body that is not Google's, such as a proxy's page, is not repeated.
    pub fn of_reply(status: http::StatusCode, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = |pointer| body.pointer(pointer).and_then(Value::as_str);
        Self {
            status: status.as_u16(),
            reason: text("/error/errors/0/reason").unwrap_or_default().to_owned(),
            message: text("/error/message").map_or_else(|| format!("HTTP {status}"), str::to_owned),
            retry_after: None,
        }
    }

    fn is_rate_limit(&self) -> bool {
        match self.reason.as_str() {
            "rateLimitExceeded" | "userRateLimitExceeded" | "jobRateLimitExceeded" => true,
            reason => self.status == 429 && reason != "quotaExceeded",
        }
    }

    pub fn is_transient(&self) -> bool {
        const REASONS: [&str; 5] =
            ["backendError", "internalError", "badGateway", "jobBackendError", "jobInternalError"];
        self.is_rate_limit() || REASONS.contains(&self.reason.as_str()) || matches!(self.status, 408 | 500 | 502..=504)
    }

    pub fn kind(&self) -> ErrorKind {
        match (self.status, self.reason.as_str()) {
            (412, _) | (409, "aborted") => ErrorKind::Conflict,
            (_, "bytesBilledLimitExceeded") => ErrorKind::OverBudget,
            (_, "stopped") => ErrorKind::Interrupted,
            (_, "quotaExceeded") => ErrorKind::Rejected,
            _ if self.is_transient() => ErrorKind::Unreachable,
            // A 404 with no reason comes from something that is not BigQuery, and says nothing of the table.
            (_, "notFound") => ErrorKind::NotFound,
            (409, _) | (_, "duplicate") => ErrorKind::Duplicate,
            (401 | 403, _) | (_, "accessDenied") => ErrorKind::Denied,
            _ => ErrorKind::Rejected,
        }
    }

    /// BigQuery's message with the way out. `permission` is named unless the message names one.
    pub fn explain(&self, permission: &str) -> String {
        let names_permission = self.message.split("bigquery.").skip(1).any(|rest| !rest.starts_with("googleapis"));
        let advice = match (self.status, self.reason.as_str()) {
            (401, _) => "the credential is missing, expired or revoked, and none is sent over http://".to_owned(),
            (_, "quotaExceeded") => "a quota is used up: try again in ten minutes or more".to_owned(),
            (404, "") => "the reply is not BigQuery's: check the endpoint".to_owned(),
            (403, "" | "forbidden") | (_, "accessDenied") if !names_permission => format!("this needs {permission}"),
            _ => return text::one_line(&self.message).into_owned(),
        };
        format!("{} ({advice})", text::one_line(&self.message))
    }
}

impl Failure {
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.is_transient(),
            Self::Unsent(_) | Self::Lost(_) => true,
            Self::Final(..) => false,
        }
    }

    /// Whether the method's quota is spent. A limit on one table or dataset says nothing of the others.
    pub fn is_throttle(&self) -> bool {
        let local = |message: &str| ["for this table", "for this dataset"].iter().any(|part| message.contains(part));
        matches!(self, Self::Refused(refusal) if refusal.is_rate_limit() && !local(&refusal.message))
    }

    /// Whether a write that failed this way may have been made all the same.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.is_transient() && !refusal.is_rate_limit(),
            Self::Lost(_) => true,
            Self::Unsent(_) | Self::Final(..) => false,
        }
    }

    pub fn is_bad_token(&self) -> bool {
        matches!(self, Self::Refused(Refusal { status: 401, .. }))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused(refusal) = self { refusal.retry_after } else { None }
    }

    pub fn into_error(self, method: &Method, subject: &str) -> Error {
        let (kind, why) = match self {
            Self::Refused(refusal) => (refusal.kind(), refusal.explain(method.permission)),
            Self::Unsent(why) | Self::Lost(why) => (ErrorKind::Unreachable, why),
            Self::Final(kind, why) => (kind, why),
        };
        Error::new(kind, format!("{method} {subject}: {why}"))
    }
}

/// An error and its causes, each said once.
pub(super) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut said = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !said.contains(&cause) {
            said = format!("{said}: {cause}");
        }
    }
    said
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let origin = error.url().map(|url| format!(" to {}", url.origin().ascii_serialization())).unwrap_or_default();
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()).last();
        let why = root.map(ToString::to_string).unwrap_or_default();
        if error.is_builder() {
            Self::Final(ErrorKind::Rejected, format!("cannot make the request: {why}"))
        } else if !error.is_connect() {
            Self::Lost(format!("no complete reply: {why}"))
        } else if why.contains("certificate") {
            let advice = "SSL_CERT_FILE can name a private authority";
            Self::Final(ErrorKind::Unreachable, format!("cannot connect{origin}: {why} ({advice})"))
        } else {
            Self::Unsent(format!("cannot connect{origin}: {why}"))
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        if error.is_data() {
            Self::Final(ErrorKind::Rejected, format!("the reply has an unexpected shape: {error}"))
        } else {
            Self::Lost("the reply is not complete JSON".to_owned())
        }
    }
}

impl From<BQError> for Failure {
    fn from(error: BQError) -> Self {
        match error {
            BQError::ResponseError { error } => Self::Refused(Refusal {
                status: error.error.code.try_into().unwrap_or_default(),
                reason: error.error.errors.first().and_then(|first| first.get("reason")).cloned().unwrap_or_default(),
                message: error.error.message,
                retry_after: None,
            }),
            // The decoder's message can quote the reply, which holds the statement.
            BQError::RequestError(error) if error.is_decode() => Self::Lost("the reply cannot be read".to_owned()),
            BQError::RequestError(error) => error.into(),
            other => Self::Unsent(other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(status: u16, reason: &str, message: &str) -> Refusal {
        let body = json!({"error": {"message": message, "errors": [{"reason": reason}]}});
        Refusal::of_reply(status.try_into().unwrap(), body.to_string().as_bytes())
    }

    #[test]
    fn the_reason_decides_before_the_status() {
        use ErrorKind::*;
        for (status, reason, retried, kind) in [
            (403, "rateLimitExceeded", true, Unreachable),
            (403, "quotaExceeded", false, Rejected),
            (403, "accessDenied", false, Denied),
            (400, "jobBackendError", true, Unreachable),
            (400, "invalidQuery", false, Rejected),
            (429, "", true, Unreachable),
            (502, "", true, Unreachable),
            (501, "notImplemented", false, Rejected),
            (404, "notFound", false, NotFound),
            (404, "", false, Rejected),
            (409, "duplicate", false, Duplicate),
            (409, "aborted", false, Conflict),
            (412, "conditionNotMet", false, Conflict),
        ] {
            let refusal = refusal(status, reason, "");
            assert_eq!((refusal.is_transient(), refusal.kind()), (retried, kind), "{status} {reason}");
        }
    }

    #[test]
    fn one_busy_table_does_not_slow_the_method() {
        let throttles = |message| Failure::Refused(refusal(403, "rateLimitExceeded", message)).is_throttle();
        assert!(throttles("Exceeded rate limits: too many api requests per user per method for this user_method"));
        assert!(!throttles("Exceeded rate limits: too many table update operations for this table."));
    }

    #[test]
    fn a_denial_names_one_permission() {
        let explain = |message| refusal(403, "accessDenied", message).explain("bigquery.tables.get");
        assert_eq!(explain("Access Denied"), "Access Denied (this needs bigquery.tables.get)");
        assert_eq!(explain("Permission bigquery.tables.delete denied"), "Permission bigquery.tables.delete denied");
    }
}
