//! The wire: hooks, quota, latency, gzip and the call log around each request.

use std::{
    collections::HashMap,
    fs::OpenOptions,
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::request::Parts,
    response::Response,
    serve::ListenerExt,
};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::Instant};

use super::{Call, Refusal, Reply, Service, Shared, fields::Mask, rest};

pub(super) fn serve(listener: std::net::TcpListener, shared: Shared, stopped: oneshot::Receiver<()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::TcpListener::from_std(listener).unwrap().tap_io(|tcp| drop(tcp.set_nodelay(true)));
        let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(shared);
        tokio::spawn(axum::serve(listener, router).into_future());
        let _ = stopped.await;
    });
}

/// A token bucket for each method, holding one second's worth.
#[derive(Default)]
pub(super) struct Quota(HashMap<&'static str, (f64, Instant)>);

impl Quota {
    fn admits(&mut self, method: &'static str, per_second: u32) -> bool {
        // `jobs.get` alone has ten times the quota of the others.
        let rate = f64::from(per_second) * if method == "jobs.get" { 10.0 } else { 1.0 };
        let now = Instant::now();
        let (tokens, then) = self.0.entry(method).or_insert((rate, now));
        *tokens = rate.min(*tokens + (now - std::mem::replace(then, now)).as_secs_f64() * rate);
        let admitted = *tokens >= 1.0;
        *tokens -= f64::from(admitted);
        admitted
    }
}

async fn handle(State(shared): State<Shared>, head: Parts, body: Bytes) -> Response {
    let arrived = Instant::now();
    let mut plain = Vec::new();
    let zipped = GzDecoder::new(&body[..]).read_to_end(&mut plain).is_ok();
    let url = head.uri.to_string();
    let mut call = Call::new(head, if zipped { &plain } else { &body });
    record(&call, &url, &shared);

    let early = shared.lock().intercept(&call);
    let handled = early.is_none();
    let mut reply = match early {
        Some(reply) => reply,
        None => dispatch(&shared, &mut call).await.unwrap_or_else(Reply::from),
    };
    let latency = shared.lock().finish(&mut call, &mut reply, handled);

    let due = arrived + latency + reply.delay;
    let response = encode(&call, reply);
    if due > Instant::now() {
        tokio::time::sleep_until(due).await;
    }
    response
}

async fn dispatch(shared: &Shared, call: &mut Call) -> Result<Reply, Refusal> {
    if call.method.starts_with("jobs.") {
        return super::jobs::handle(shared, call).await.map(Reply::ok);
    }
    let service = &mut *shared.lock();
    let reply = rest::handle(call, &mut service.catalog, &service.settings)?;
    call.wrote = [".patch", ".insert", ".delete", ".setIamPolicy"].iter().any(|verb| call.method.ends_with(verb));
    Ok(reply)
}

impl Service {
    fn intercept(&mut self, call: &Call) -> Option<Reply> {
        if self.settings.quota.is_some_and(|rate| !self.quota.admits(call.method, rate)) {
            return Some(Refusal::rate_limited().into());
        }
        self.hooks.before.iter_mut().find_map(|hook| hook(call, &mut self.catalog))
    }

    /// Logs the call and returns its latency.
    fn finish(&mut self, call: &mut Call, reply: &mut Reply, handled: bool) -> Duration {
        if handled {
            self.hooks.after.iter_mut().for_each(|hook| hook(call, &mut self.catalog, reply));
        }
        call.status = reply.status;
        self.calls.push(call.clone());
        self.settings.call_latency
    }
}

fn encode(call: &Call, mut reply: Reply) -> Response {
    if reply.status == 0 {
        // hyper drops the connection when a body fails.
        let broken = futures::stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset))]);
        return Response::new(Body::from_stream(broken));
    }
    if let (200, Some(fields)) = (reply.status, call.param("fields")) {
        Mask::parse(fields).apply(&mut reply.body);
    }
    let mut response = Response::builder().status(reply.status);
    let (kind, mut bytes) = match reply.body {
        Value::Null => return response.body(Body::empty()).unwrap(),
        Value::String(html) => ("text/html; charset=UTF-8", html.into_bytes()),
        json => ("application/json; charset=UTF-8", serde_json::to_vec(&json).unwrap()),
    };
    // Google compresses only for a client that says "gzip" in both of these headers.
    if ["accept-encoding", "user-agent"].iter().all(|name| call.header(name).is_some_and(|text| text.contains("gzip")))
    {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&bytes).unwrap();
        bytes = encoder.finish().unwrap();
        response = response.header("content-encoding", "gzip");
    }
    response.header("content-type", kind).body(bytes.into()).unwrap()
}

/// Appends the request to a file under `BQPOLICY_TEST_RECORD`, for checks against Google's own descriptions.
fn record(call: &Call, url: &str, shared: &Shared) {
    let Some(folder) = std::env::var_os("BQPOLICY_TEST_RECORD") else { return };
    // The fake's own tests send bad requests on purpose.
    if !call.path.starts_with("/bigquery/") || call.header("x-unrecorded").is_some() {
        return;
    }
    let mut line = json!({"verb": call.verb, "url": url, "path": call.path, "query": call.query, "body": call.body});
    if let Some(sql) = call.sql() {
        // An analyzer needs the schemas of the tables that the statement names.
        let service = shared.lock();
        let tables = service.catalog.datasets.values().flat_map(|dataset| &dataset.tables);
        let named = tables.filter(|(id, _)| sql.contains(&format!(".{id}`")));
        line["tables"] = named.take(20).map(|(_, table)| table.resource.clone()).collect();
    }
    let path = Path::new(&folder).join(format!("requests-{}.jsonl", std::process::id()));
    let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}
