//! Every kind of credential, through the real binary and a real TLS handshake. The fake plays the token services.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Value, json};

use super::tls::TlsFront;
use crate::{
    fake::{Call, Refusal, Reply},
    support::{Run, World},
};

/// Every secret here has this in it, and no output may.
const SECRET: &str = "Zq7SecretSecretSecretSecret";

struct Secured {
    w: World,
    front: TlsFront,
}

impl Secured {
    fn new() -> Self {
        let w = World::new();
        w.table("d.t").expires(30);
        w.policy("table: d.t, partition_expiration_days: 60");
        let front = TlsFront::start(w.fake.address());
        w.write("authority.pem", &front.authority);
        Self { w, front }
    }

    /// Reads and a job, with every log on.
    fn apply(&self, args: &str) -> Command {
        let mut command = self.w.command(&format!("apply --auto-approve -vv {args}"));
        command.env("BQPOLICY_ENDPOINT", format!("https://{}", self.front.address));
        command.env("HTTPS_PROXY", format!("http://{}", self.front.address)).env("NO_PROXY", "127.0.0.1");
        command.env("SSL_CERT_FILE", self.w.path("authority.pem")).env("RUST_LOG", "trace");
        command
    }

    fn with_file(&self, credential: &Value, args: &str) -> Command {
        self.w.write("credential.json", credential.to_string());
        let mut command = self.apply(args);
        command.env("GOOGLE_APPLICATION_CREDENTIALS", self.w.path("credential.json"));
        command
    }

    /// Answers requests for a path that ends so. `{n}` in the reply counts the requests.
    fn serve(&self, path_end: &'static str, reply: Value) {
        let mut served = 1..;
        self.w.fake.before(move |call, _| {
            let n = call.path.ends_with(path_end).then(|| served.next())??;
            Some(Reply::ok(reply.to_string().replace("{n}", &n.to_string()).parse().unwrap()))
        });
    }

    fn serve_token(&self, path_end: &'static str, name: &str) {
        let kind = "urn:ietf:params:oauth:token-type:access_token";
        let token = format!("{name}{{n}}{SECRET}");
        self.serve(
            path_end,
            json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600, "issued_token_type": kind}),
        );
    }

    fn serve_impersonation(&self) {
        let reply = json!({"accessToken": format!("robot{{n}}{SECRET}"), "expireTime": "2999-01-01T00:00:00Z"});
        self.serve(":generateAccessToken", reply);
    }

    fn user(&self) -> Value {
        json!({
            "type": "authorized_user", "client_id": "id", "client_secret": SECRET, "refresh_token": format!("refresh{SECRET}"),
            "token_uri": format!("https://{}/oauth/token", self.front.address), "quota_project_id": "from-file",
        })
    }

    fn request_for(&self, path_end: &str) -> Call {
        self.w.fake.calls().into_iter().find(|call| call.path.ends_with(path_end)).expect(path_end)
    }

    /// Runs to success, and returns the token and the quota project that every call to BigQuery carried.
    #[track_caller]
    fn succeeds(&self, command: &mut Command) -> (String, Option<String>) {
        let run = Run::of(command).exits(0).never_says(SECRET);
        assert_eq!(self.w.live("d.t").days(), Some(60.0));
        let calls = self.w.fake.calls();
        let mut sent: Vec<_> = (calls.iter().filter(|call| call.method != "other" && call.status == 200))
            .map(|call| (call.header("authorization").unwrap(), call.header("x-goog-user-project")))
            .collect();
        sent.dedup();
        let [(bearer, project)] = sent[..] else { panic!("{sent:?}") };
        let token = bearer.strip_prefix("Bearer ").unwrap();
        run.never_says(token);
        (token.replace(SECRET, ""), project.map(str::to_owned))
    }
}

/// Made afresh, so that no key is kept in the repository.
fn service_account() -> Value {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    json!({
        "type": "service_account", "project_id": "acme-prod", "client_email": "key@acme-prod.iam.example.com",
        "private_key_id": "1", "private_key": key.serialize_pem(),
    })
}

#[test]
fn a_static_token_outranks_a_file_and_goes_over_http_2() {
    let s = Secured::new();
    let mut command = s.with_file(&s.user(), "--quota-project from-flag");
    let sent = s.succeeds(command.env("GOOGLE_OAUTH_ACCESS_TOKEN", format!("static{SECRET}\n")));
    assert_eq!(sent, ("static".into(), Some("from-flag".into())));
    assert_eq!(s.w.fake.count("other"), 0);
    assert!(s.front.protocols.lock().unwrap().iter().all(|protocol| protocol == "h2"));
}

#[test]
fn a_gcloud_user_is_found_in_the_home_folder() {
    let s = Secured::new();
    s.serve_token("/oauth/token", "user");
    s.w.write(".config/gcloud/application_default_credentials.json", s.user().to_string());
    let sent = s.succeeds(s.apply("").env("GOOGLE_OAUTH_ACCESS_TOKEN", ""));
    assert_eq!(sent, ("user1".into(), Some("from-file".into())));
    assert!(s.request_for("/oauth/token").body.to_string().contains(&format!("refresh{SECRET}")));
}

#[test]
fn a_service_account_key_signs_its_own_token() {
    let s = Secured::new();
    let (token, project) =
        s.succeeds(s.with_file(&service_account(), "").env("GOOGLE_CLOUD_QUOTA_PROJECT", "from-env"));
    // A JWT, whose header begins `{"alg":"RS256"`.
    assert!(token.starts_with("eyJhbGciOiJSUzI1Ni") && token.split('.').count() == 3, "{token}");
    assert_eq!(project.as_deref(), Some("from-env"));
}

#[test]
fn workload_identity_federation_trades_a_ci_token_and_then_impersonates() {
    let s = Secured::new();
    s.serve("/oidc", json!({"value": format!("oidc{SECRET}")}));
    s.serve_token("/sts/token", "federated");
    s.serve_impersonation();
    let root = format!("https://{}", s.front.address);
    let credential = json!({
        "type": "external_account",
        "audience": "//iam.example.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{root}/sts/token"),
        "service_account_impersonation_url": format!("{root}/v1/projects/-/serviceAccounts/ci@example.com:generateAccessToken"),
        "credential_source": {
            "url": format!("{root}/oidc"),
            "headers": {"Authorization": format!("Bearer runner{SECRET}")},
            "format": {"type": "json", "subject_token_field_name": "value"},
        },
    });
    assert_eq!(s.succeeds(&mut s.with_file(&credential, "")), ("robot1".into(), None));
    assert!(s.request_for("/sts/token").body.to_string().contains(&format!("subject_token=oidc{SECRET}")));
    assert_eq!(
        s.request_for(":generateAccessToken").header("authorization"),
        Some(&*format!("Bearer federated1{SECRET}"))
    );
}

#[test]
fn the_flag_impersonates_a_service_account() {
    let s = Secured::new();
    s.serve_impersonation();
    let mut key = service_account();
    // The library derives the host of its IAM service from this.
    key["universe_domain"] = "bqpolicy.localhost".into();
    let sent = s.succeeds(&mut s.with_file(&key, "--impersonate-service-account robot@example.com"));
    assert_eq!(sent.0, "robot1");
    s.request_for("/serviceAccounts/robot@example.com:generateAccessToken");
}

#[test]
fn the_metadata_server_is_the_last_resort_and_may_stumble_once() {
    let s = Secured::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    // Not the fake, since a reply counts only with the header that names its flavour.
    let server = thread::spawn(move || {
        let body = json!({"access_token": format!("machine{SECRET}"), "token_type": "Bearer", "expires_in": 3600});
        ["503 Service Unavailable", "200 OK"].map(|status| {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 {status}\r\nMetadata-Flavor: Google\r\nConnection: close\r\n\r\n{body}").unwrap();
            head
        })
    });
    assert_eq!(s.succeeds(s.apply("").env("GCE_METADATA_HOST", address.to_string())), ("machine".into(), None));
    assert!(server.join().unwrap()[1][0].contains("/computeMetadata/v1/instance/service-accounts/default/token"));
}

#[test]
fn a_token_that_bigquery_refuses_is_replaced() {
    let s = Secured::new();
    s.serve_token("/oauth/token", "user");
    s.w.fake.before(|call, _| {
        call.header("authorization")?.contains("user1").then(|| Refusal::new(401, "authError", "Expired").into())
    });
    assert_eq!(s.succeeds(&mut s.with_file(&s.user(), "")).0, "user2");
}

#[test]
fn no_credentials_is_one_error_with_the_way_out() {
    for silence in [Reply::html(404), Reply::hang()] {
        let s = Secured::new();
        s.w.fake.fail("other", usize::MAX, silence);
        let run = Run::of(&mut s.apply("--retry-for 1s")).exits(1).says("gcloud auth application-default login");
        assert_eq!((run.stderr.matches("no usable Google credentials").count(), s.w.fake.count("datasets")), (1, 0));
    }
}

#[test]
fn no_failure_repeats_a_secret() {
    let s = Secured::new();
    let fails = |command: &mut Command, cause| drop(Run::of(command).exits(1).says(cause).never_says(SECRET));
    fails(s.apply("").env("GOOGLE_APPLICATION_CREDENTIALS", s.user().to_string()), "not its contents");
    fails(s.apply("").env("GOOGLE_OAUTH_ACCESS_TOKEN", format!("Bearer {SECRET}")), "holds a space");
    fails(&mut s.with_file(&json!({"type": "service_account", "private_key": [SECRET]}), ""), "no usable");

    let echo = json!({"error": "invalid_grant", "error_description": format!("Bad token refresh{SECRET}")});
    s.w.fake.fail("other", 1, Reply::new(400, echo));
    fails(&mut s.with_file(&s.user(), ""), "invalid_grant");

    s.w.fake.before(|call, _| {
        Some(Refusal::new(401, "authError", format!("Bad {}", call.header("authorization")?)).into())
    });
    fails(s.apply("").env("GOOGLE_OAUTH_ACCESS_TOKEN", SECRET), "expired or revoked");
}

#[test]
fn a_server_under_an_unknown_authority_gets_no_token() {
    let s = Secured::new();
    s.w.write("authority.pem", &TlsFront::start(s.w.fake.address()).authority);
    Run::of(s.apply("").env("GOOGLE_OAUTH_ACCESS_TOKEN", SECRET)).exits(1).says("SSL_CERT_FILE");
    assert!(s.w.fake.calls().is_empty());
}

#[test]
fn over_plain_http_no_credential_is_sought_or_sent_and_no_proxy_used() {
    let s = Secured::new();
    let mut command = s.with_file(&json!("not even a credential"), "");
    command.env("BQPOLICY_ENDPOINT", format!("http://me:{SECRET}@{}", s.w.fake.address())).env_remove("NO_PROXY");
    command.env("GOOGLE_OAUTH_ACCESS_TOKEN", SECRET).env("HTTP_PROXY", format!("http://{}", s.front.address));
    Run::of(&mut command).exits(0).never_says(SECRET);
    for call in s.w.fake.calls() {
        assert!(call.method != "other" && call.header("authorization").is_none_or(|value| value.trim() == "Bearer"));
    }
}
