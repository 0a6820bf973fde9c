//! What is tried again, what is not, and what the user is told.

use std::time::Duration;

use bqpolicy::warehouse::{ErrorKind, Warehouse};
use futures::future::join_all;
use serde_json::json;

use super::*;
use crate::fake::{Refusal, Reply};

#[tokio::test]
async fn a_passing_fault_is_retried() {
    let w = World::new();
    w.table("d.t");
    let client = client(&w).await;
    for fault in [
        Refusal::rate_limited().into(),
        Refusal::backend().into(),
        Refusal::new(500, "internalError", "x").into(),
        Reply::html(502),
        Reply::html(429),
        Reply::html(200),
        Reply::reset(),
    ] {
        w.fake.fail("tables.get", 1, fault.clone());
        client.table(&table("t")).await.unwrap();
        assert_eq!(w.fake.take_calls().len(), 2, "{fault:?}");
    }
}

#[tokio::test]
async fn a_final_refusal_is_sent_once_and_says_what_to_do() {
    let w = World::new();
    let client = client(&w).await;
    for (fault, kind, says) in [
        (Refusal::denied().into(), ErrorKind::Denied, "this needs bigquery.tables.get"),
        (Reply::html(403), ErrorKind::Denied, "this needs bigquery.tables.get"),
        (Refusal::new(403, "quotaExceeded", "Quota exceeded").into(), ErrorKind::Rejected, "ten minutes"),
        (Refusal::new(401, "required", "Login Required").into(), ErrorKind::Denied, "http://"),
        (Refusal::not_found("Table").into(), ErrorKind::NotFound, "tables.get acme-prod.d.t"),
        // Taken for "no such table", a wrong endpoint would make an optional policy look clean.
        (Reply::html(404), ErrorKind::Rejected, "check the endpoint"),
        (Reply::html(302), ErrorKind::Rejected, "HTTP 302"),
        (Reply::ok(json!({"kind": "other"})), ErrorKind::Rejected, "tableReference"),
    ] {
        w.fake.fail("tables.get", 1, fault);
        let error = client.table(&table("t")).await.unwrap_err();
        assert!(error.kind == kind && error.message.contains(says), "{error:?}");
        assert_eq!(w.fake.take_calls().len(), 1, "{error}");
    }
}

#[tokio::test]
async fn an_outage_ends_with_its_cause() {
    let w = World::new();
    w.fake.fail("*", usize::MAX, Refusal::backend());
    let client = client_with(&w, Config { retry_for: Duration::from_millis(300), ..Config::default() }).await;
    let error = client.table(&table("t")).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unreachable);
    assert!(error.message.contains("currently unavailable") && error.message.contains("--retry-for"), "{error}");
}

#[tokio::test]
async fn a_long_outage_is_not_waited_out_by_every_call_and_retries_return_after_it() {
    let w = World::new();
    w.table("d.t");
    w.fake.fail("tables.get", usize::MAX, Refusal::backend());
    let client = client_with(&w, Config { retry_for: Duration::from_secs(2), ..Config::default() }).await;
    let name = table("t");
    assert!(join_all((0..100).map(|_| client.table(&name))).await.iter().all(Result::is_err));
    w.fake.take_calls();
    let error = client.table(&name).await.unwrap_err();
    assert!(error.kind == ErrorKind::Unreachable && error.message.contains("not retried"), "{error}");
    assert_eq!(w.fake.take_calls().len(), 1);

    w.fake.clear_hooks();
    client.table(&name).await.unwrap();
    w.fake.fail("tables.get", 1, Refusal::backend());
    client.table(&name).await.unwrap();
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = Some(silent.local_addr().unwrap().to_string());
    let client = Client::connect(Config { endpoint, ..Config::default() }).await.unwrap();
    tokio::time::pause();
    let error = client.table(&table("t")).await.unwrap_err();
    assert!(error.kind == ErrorKind::Unreachable && error.message.contains("gave up after 120s"), "{error}");
}

#[tokio::test]
async fn more_calls_than_a_shared_quota_admits_all_get_through() {
    let w = World::new();
    w.table("d.t");
    w.fake.settings(|settings| settings.quota = Some(60));
    let (client, name) = (client(&w).await, table("t"));
    assert!(join_all((0..200).map(|_| client.table(&name))).await.iter().all(Result::is_ok));
    assert_eq!(w.fake.calls().iter().filter(|call| call.status == 200).count(), 200);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stop_ends_a_read_in_flight_and_sends_nothing_new() {
    let w = World::new();
    w.fake.fail("tables.get", 1, Reply::hang());
    let config = Config::default();
    let client = client_with(&w, config.clone()).await;
    let reader = client.clone();
    let read = tokio::spawn(async move { reader.table(&table("t")).await });
    seen(&w, "tables.get", 1);
    config.stop.cancel();
    assert_eq!(read.await.unwrap().unwrap_err().kind, ErrorKind::Interrupted);
    for via in [Via::Ddl, Via::Api] {
        assert_eq!(client.write(&expire(via), None, None).await.unwrap_err().kind, ErrorKind::Interrupted);
    }
    assert_eq!(w.fake.calls().len(), 1);
}
