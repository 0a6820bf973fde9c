//! What goes back over the wire: results, BigQuery's errors, and a network's.

use std::time::Duration;

use serde_json::{Value, json};

/// One of BigQuery's errors: <https://docs.cloud.google.com/bigquery/docs/error-messages>.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    pub reason: String,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, reason: &str, message: impl Into<String>) -> Self {
        Self { status, reason: reason.to_owned(), message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "invalid", message)
    }

    pub fn invalid_query(message: impl Into<String>) -> Self {
        Self::new(400, "invalidQuery", message)
    }

    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Self::new(404, "notFound", format!("Not found: {what}"))
    }

    pub fn duplicate(what: impl std::fmt::Display) -> Self {
        Self::new(409, "duplicate", format!("Already Exists: {what}"))
    }

    pub fn denied() -> Self {
        Self::new(403, "accessDenied", "Access Denied: the caller lacks a permission")
    }

    pub fn rate_limited() -> Self {
        Self::new(403, "rateLimitExceeded", "Exceeded rate limits: too many api requests per user per method")
    }

    pub fn backend() -> Self {
        Self::new(503, "backendError", "The service is currently unavailable")
    }

    pub fn stale_etag() -> Self {
        Self::new(412, "failedPrecondition", "Precondition check failed.")
    }

    pub(super) fn proto(&self) -> Value {
        json!({"reason": self.reason, "message": self.message, "domain": "global"})
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    /// 0 resets the connection.
    pub status: u16,
    /// A string is sent as HTML, `Null` as no body, and anything else as JSON.
    pub body: Value,
    /// How much longer than usual the reply takes.
    pub delay: Duration,
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, body, delay: Duration::ZERO }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    /// A proxy's error page.
    pub fn html(status: u16) -> Self {
        Self::new(status, format!("<html><title>Error {status}</title><p>Try again later.</p></html>").into())
    }

    pub fn reset() -> Self {
        Self::new(0, Value::Null)
    }

    /// The connection stays open and silent.
    pub fn hang() -> Self {
        Self { delay: Duration::from_secs(3600), ..Self::reset() }
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.status {
            400 => "INVALID_ARGUMENT",
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            409 => "ALREADY_EXISTS",
            412 => "FAILED_PRECONDITION",
            503 => "UNAVAILABLE",
            _ => "INTERNAL",
        };
        let error =
            json!({"code": refusal.status, "message": refusal.message, "status": status, "errors": [refusal.proto()]});
        Self::new(refusal.status, json!({"error": error}))
    }
}
