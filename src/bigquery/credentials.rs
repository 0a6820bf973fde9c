//! Access tokens: `GOOGLE_OAUTH_ACCESS_TOKEN`, else Application Default Credentials, either of
//! which may impersonate a service account. No error made here holds a secret.

use std::{
    env, fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use google_cloud_auth::{
    credentials::{self as google, CacheableResource, CredentialsProvider, EntityTag, impersonated},
    errors::CredentialsError,
};
use http::{Extensions, HeaderMap, HeaderValue, header::AUTHORIZATION};

use super::{
    Config,
    failure::{Failure, causes},
};
use crate::{
    text,
    warehouse::{Error, ErrorKind, Result},
};

const QUOTA_PROJECT: &str = "x-goog-user-project";
const WAYS_OUT: &str = "Run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS to a \
                        credential file or GOOGLE_OAUTH_ACCESS_TOKEN to a token, or work offline with --snapshot";
/// Tries at the first token. Few, because a machine with no credentials also looks like a passing fault.
const FIRST_TRIES: usize = 3;

type Fetched = std::result::Result<HeaderMap, CredentialsError>;

pub(super) struct Credentials {
    source: Mutex<Arc<google::Credentials>>,
    impersonate: Option<String>,
    /// The library sets no timeout of its own, and a metadata address can swallow packets for ever.
    timeout: Duration,
}

impl Credentials {
    /// Finds credentials and proves them by getting a token. Also returns the headers that every
    /// request carries beside the token.
    pub async fn find(config: &Config) -> Result<(Self, HeaderMap)> {
        let unusable = |why: &dyn fmt::Display| {
            Error::new(ErrorKind::Denied, format!("no usable Google credentials: {why}. {WAYS_OUT}"))
        };
        let credentials = Self {
            source: Mutex::new(source(config.impersonate.as_deref()).map_err(|why| unusable(&why))?.into()),
            impersonate: config.impersonate.clone(),
            timeout: config.retry_for.clamp(Duration::from_secs(2), Duration::from_secs(15)),
        };
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
        let first = (|| credentials.headers()).retry(delays.with_max_times(FIRST_TRIES - 1));
        let first = credentials.in_time(first.when(CredentialsError::is_transient)).await;
        let mut found = first.map_err(|error| unusable(&describe(&error)))?;
        let project = match config.quota_project.clone().or_else(|| variable("GOOGLE_CLOUD_QUOTA_PROJECT")) {
            Some(project) => Some(HeaderValue::try_from(&project).map_err(|_| {
                Error::new(ErrorKind::Rejected, format!("the quota project {project:?} is not a project ID"))
            })?),
            None => found.remove(QUOTA_PROJECT),
        };
        let mut headers = HeaderMap::new();
        if let Some(project) = project {
            headers.insert(QUOTA_PROJECT, project);
        }
        Ok((credentials, headers))
    }

    /// A current token. The library caches it and refreshes it ahead of time.
    pub async fn token(&self) -> std::result::Result<String, Failure> {
        let headers = self.in_time(self.headers()).await.map_err(|error| {
            let why = format!("cannot refresh the access token: {}", describe(&error));
            if error.is_transient() { Failure::Unsent(why) } else { Failure::Final(ErrorKind::Denied, why) }
        })?;
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let missing = || Failure::Final(ErrorKind::Denied, "the credentials gave no access token".to_owned());
        token.map(|(_scheme, token)| token.to_owned()).ok_or_else(missing)
    }

    /// Drops a token that BigQuery refused. The library's clock stops while a laptop sleeps, so it
    /// can take an expired token for a good one.
    pub async fn forget(&self, refused: &str) {
        let used = self.source.lock().unwrap().clone();
        if self.token().await.is_ok_and(|token| token == refused) {
            self.renew(&used);
        }
    }

    async fn headers(&self) -> Fetched {
        let used = self.source.lock().unwrap().clone();
        // The library repeats a failure from its cache, a permanent one for ever, which would end `watch`.
        match used.headers(Extensions::new()).await.inspect_err(|_| self.renew(&used))? {
            CacheableResource::New { data, .. } => Ok(data),
            CacheableResource::NotModified => unreachable!("no entity tag was offered"),
        }
    }

    async fn in_time(&self, fetch: impl Future<Output = Fetched>) -> Fetched {
        let late = |_| CredentialsError::from_msg(true, format!("no token came within {:?}", self.timeout));
        tokio::time::timeout(self.timeout, fetch).await.map_err(late)?
    }

    /// Looks the credentials up afresh, once however many calls found `stale` wanting.
    fn renew(&self, stale: &Arc<google::Credentials>) {
        let mut current = self.source.lock().unwrap();
        if Arc::ptr_eq(&current, stale)
            && let Ok(fresh) = source(self.impersonate.as_deref())
        {
            *current = fresh.into();
        }
    }
}

/// CI systems set a secret that is missing to the empty string.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn source(impersonate: Option<&str>) -> std::result::Result<google::Credentials, String> {
    let own = if let Some(token) = variable("GOOGLE_OAUTH_ACCESS_TOKEN") {
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .ok()
            .filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or("GOOGLE_OAUTH_ACCESS_TOKEN holds a space or another character that no token has")?;
        bearer.set_sensitive(true);
        StaticToken(bearer).into()
    } else if variable("GOOGLE_APPLICATION_CREDENTIALS")
        .is_some_and(|path| path.contains(['{', '\n']) || path.len() > 1024)
    {
        // The library would report the "file name", private key and all.
        return Err("GOOGLE_APPLICATION_CREDENTIALS must be the path of a file, not its contents".to_owned());
    } else {
        google::Builder::default().build().map_err(|error| describe(&error))?
    };
    let Some(account) = impersonate else { return Ok(own) };
    if account.is_empty() || !account.chars().all(|c| c.is_ascii_alphanumeric() || "@.-_".contains(c)) {
        return Err(format!("{account:?} is not the email address of a service account"));
    }
    let builder = impersonated::Builder::from_source_credentials(own).with_target_principal(account);
    builder.build().map_err(|error| describe(&error))
}

/// The library's errors quote token endpoints and credential files, so what may be a secret is cut:
/// a string that a decoder quotes, and any long unbroken run of a token's characters.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let said = causes(error);
    let said = said.split_once("string \"").map_or(said.as_str(), |(before, _)| before);
    let in_token = |c: char| c.is_ascii_alphanumeric() || "-_+".contains(c);
    let cut = |piece: &str| {
        let word = piece.trim_end_matches(|c| !in_token(c));
        let random = word.len() >= 24 && word.contains(char::is_lowercase) && word.contains(char::is_uppercase);
        if random { format!("…{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    let said: String = said.split_inclusive(|c| !in_token(c)).map(cut).collect();
    text::one_line(&said.split_whitespace().collect::<Vec<_>>().join(" ")).trim_end_matches('.').to_owned()
}

/// Marked sensitive, so `Debug` does not show it.
#[derive(Debug)]
struct StaticToken(HeaderValue);

impl CredentialsProvider for StaticToken {
    async fn headers(&self, _: Extensions) -> std::result::Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data = HeaderMap::from_iter([(AUTHORIZATION, self.0.clone())]);
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_be_a_secret_is_cut_from_an_error() {
        let said = |text: &str| describe(&std::io::Error::other(text));
        assert_eq!(said("bad ya29.a0AfH6SMBx7Qw9ZkLmNoPqRsTuVwXyZ, sorry"), "bad ya29.…, sorry");
        assert_eq!(said("invalid type: string \"hunter2\", expected a map"), "invalid type:");
        let useful = "iam.serviceAccounts.getAccessToken denied; see GOOGLE_APPLICATION_CREDENTIALS";
        assert_eq!(said(useful), useful);
    }
}
