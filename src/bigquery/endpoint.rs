//! Where the API is, from the spellings that people and emulators use.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;

use crate::warehouse::{Error, ErrorKind, Result};

const GOOGLE: &str = "https://bigquery.googleapis.com";
const API_PATH: &str = "/bigquery/v2";

/// A root URL with no user name, password or query, so it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Endpoint(String);

impl Endpoint {
    pub fn parse(typed: Option<&str>) -> Result<Self> {
        // What was typed may hold a password, so no error repeats it.
        let refuse = |why: &dyn fmt::Display| {
            let message = format!("the endpoint is not usable ({why}): write it as https://HOST or http://HOST:PORT");
            Error::new(ErrorKind::Rejected, message)
        };
        let typed = typed.unwrap_or(GOOGLE).trim();
        let bare = !typed.contains("://");
        let mut url = Url::parse(&format!("{}{typed}", if bare { "http://" } else { "" })).map_err(|e| refuse(&e))?;
        // A bare host is how BIGQUERY_EMULATOR_HOST is written, but Google's own hosts speak only TLS.
        if bare && url.domain().is_some_and(|host| host.ends_with(".googleapis.com")) {
            url = Url::parse(&format!("https://{typed}")).map_err(|e| refuse(&e))?;
        }
        if !matches!(url.scheme(), "http" | "https") {
            return Err(refuse(&"its scheme is neither http nor https"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(refuse(&"it has a `?` or a `#`"));
        }
        let path = url.path().trim_end_matches('/');
        Ok(Self(url.origin().ascii_serialization() + path.strip_suffix(API_PATH).unwrap_or(path)))
    }

    pub fn is_secure(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// The URL under which `/projects/…` lies.
    pub fn api(&self) -> String {
        format!("{}{API_PATH}", self.0)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A name as one segment of a path.
pub(super) fn segment(name: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_a_printable_root() {
        for (typed, root) in [
            (None, "https://bigquery.googleapis.com"),
            (Some("localhost:9050"), "http://localhost:9050"),
            (Some("[::1]:9050"), "http://[::1]:9050"),
            (Some("bigquery.eu.rep.googleapis.com"), "https://bigquery.eu.rep.googleapis.com"),
            (Some(" HTTP://Host:1/ "), "http://host:1"),
            (Some("https://host/proxy/bigquery/v2/"), "https://host/proxy"),
            (Some("https://me:hunter2@host"), "https://host"),
        ] {
            assert_eq!(Endpoint::parse(typed).unwrap().to_string(), root);
        }
    }

    #[test]
    fn a_refusal_does_not_repeat_what_was_typed() {
        for typed in ["ftp://me:hunter2@host", "https://host?key=hunter2", "https://me:hunter2@host:port", ""] {
            let message = Endpoint::parse(Some(typed)).unwrap_err().message;
            assert!(message.contains("https://HOST") && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(segment("a b/é?x:y-z_1").to_string(), "a%20b%2F%C3%A9%3Fx%3Ay-z_1");
    }
}
