//! Jobs: never run twice, always seen to a known end.

use std::time::Duration;

use bqpolicy::{
    bigquery::{JobState, retry_id},
    warehouse::{ErrorKind, Warehouse},
};
use serde_json::json;

use super::*;
use crate::fake::{Answer, Refusal, Reply, merge};

const DML: &str = "DELETE FROM `acme-prod.d.t` WHERE TRUE";

fn world() -> World {
    let w = World::new();
    w.table("d.t");
    w.fake.on_sql(|job, _| (job.sql == DML).then(|| Ok(Answer { affected_rows: Some(7), ..Answer::new(&[], []) })));
    w
}

#[tokio::test]
async fn a_job_is_ours_by_id_and_label_and_runs_where_it_is_told() {
    let w = World::new();
    w.dataset("d").location("europe-west2");
    w.table("d.t");
    w.fake.settings(|settings| settings.job_latency = Duration::from_millis(50));
    let client = client_with(&w, Config { billing_project: Some("payer".into()), ..Config::default() }).await;
    let receipt = client.write(&expire(Via::Ddl), Some("europe-west2"), None).await.unwrap();
    let insert = &w.fake.calls()[0];
    assert_eq!((&receipt.job_id, insert.name.project.as_str()), (&insert.job_id, "payer"));
    assert!(receipt.job_id.unwrap().starts_with("bqpolicy_"));
    assert_eq!(insert.body["configuration"]["labels"], json!({"tool": "bqpolicy"}));
    assert_eq!(insert.query_settings()["maximumBytesBilled"], "10485760");
    assert_eq!(w.live("d.t").days(), Some(30.0));
}

#[tokio::test]
async fn whatever_replaces_the_reply_the_job_runs_once() {
    let lost = [Reply::reset(), Reply::html(502), Refusal::backend().into(), Refusal::rate_limited().into()];
    for instead in lost {
        let (w, mut instead) = (world(), Some(instead));
        w.fake.after(move |_, _, reply| *reply = instead.take().unwrap_or(reply.clone()));
        // BigQuery can refuse the ID as taken, and then for a moment not find it.
        w.fake.fail("jobs.get", 1, Refusal::not_found("Job"));
        let job = client(&w).await.run(&statement(StatementKind::Dml, DML)).await.unwrap();
        assert_eq!((job.affected_rows, w.fake.writes().len()), (Some(7), 1));
        assert!(w.fake.calls().iter().all(|call| call.job_id.as_ref() == Some(&job.reference.id)));
    }
}

#[tokio::test]
async fn a_job_that_failed_on_the_backend_runs_again_and_a_rerun_of_the_command_finds_it() {
    for reason in ["jobBackendError", "jobRateLimitExceeded", "backendError", "rateLimitExceeded"] {
        let w = World::new();
        w.table("d.t");
        w.fake.fail_job("DROP", 1, Refusal::new(400, reason, "Retrying the job may solve the problem."));
        let drop = statement(StatementKind::Ddl, "DROP TABLE `acme-prod.d.t`").with_id("step");
        for _ in 0..2 {
            assert_eq!(client(&w).await.run(&drop).await.unwrap().reference.id, retry_id("bqpolicy_step", 1));
        }
        assert_eq!(w.fake.writes().len(), 1, "{reason}");
    }
}

#[tokio::test]
async fn a_job_that_cannot_be_polled_is_not_run_again() {
    let w = world();
    w.fake.settings(|settings| settings.job_latency = Duration::from_millis(20));
    w.fake.fail("jobs.get", usize::MAX, Refusal::backend());
    let client = client_with(&w, Config { retry_for: Duration::from_millis(300), ..Config::default() }).await;
    let error = client.run(&statement(StatementKind::Dml, DML)).await.unwrap_err();
    assert!(error.kind == ErrorKind::Unreachable && error.message.contains("outcome is unknown"), "{error}");
    assert_eq!(w.fake.count("jobs.insert"), 1);
}

#[tokio::test]
async fn a_refused_resend_does_not_hide_that_the_job_may_have_run() {
    let w = world();
    w.fake.lose_reply("jobs.insert", 1);
    w.fake.before(|_, catalog| {
        catalog.table("d.t").resource["timePartitioning"].get("expirationMs").map(|_| Refusal::denied().into())
    });
    let error = client(&w).await.write(&expire(Via::Ddl), None, None).await.unwrap_err();
    assert_eq!((error.kind, w.live("d.t").days()), (ErrorKind::Unreachable, Some(30.0)));
}

#[tokio::test]
async fn a_denied_job_names_the_permission() {
    let w = world();
    let client = client(&w).await;
    w.fake.fail("jobs.insert", 1, Refusal::denied());
    w.fake.fail_job("ALTER", 1, Refusal::denied());
    for permission in ["bigquery.jobs.create", "bigquery.tables.delete"] {
        let error = client.write(&expire(Via::Ddl), None, None).await.unwrap_err();
        assert!(error.kind == ErrorKind::Denied && error.message.contains(permission), "{error}");
    }
}

#[tokio::test]
async fn replies_that_the_job_crate_cannot_decode_are_still_understood() {
    let w = world();
    let client = client(&w).await;
    let bare = json!({"error": {"code": 403, "message": "Request is prohibited by organization's policy"}});
    w.fake.fail("jobs.insert", 2, Reply::new(403, bare));
    let error = client.run(&statement(StatementKind::Dml, DML)).await.unwrap_err();
    assert!(error.message.contains("organization's policy") && w.fake.count("jobs.insert") == 2, "{error}");

    let range = json!({"statistics": {"query": {"schema": {"fields": [{"name": "r", "type": "RANGE"}]}}}});
    w.fake.after(move |_, _, reply| merge(&mut reply.body, &range));
    assert_eq!(client.run(&statement(StatementKind::Dml, DML)).await.unwrap().affected_rows, Some(7));
    assert_eq!(w.fake.writes().len(), 1);
}

#[tokio::test]
async fn a_failed_query_does_not_repeat_what_it_read() {
    let w = World::new();
    w.fake.fail_job("SELECT", 1, Refusal::invalid_query("Bad int64 value: SELECT * WHERE email = 'ada@example.com'"));
    let error = client(&w).await.query(&query("SELECT 1")).await.unwrap_err();
    assert!(error.message.contains("Bad int64 value") && !error.message.contains("ada"), "{error}");
}

#[tokio::test]
async fn a_stop_sees_ddl_through_a_lost_reply_to_its_end() {
    let w = world();
    w.fake.settings(|settings| settings.job_latency = Duration::from_millis(400));
    let config = Config::default();
    let client = client_with(&w, config.clone()).await;
    w.fake.lose_reply("jobs.insert", 1);
    w.fake.rival("jobs.insert", move |_| config.stop.cancel());
    client.write(&expire(Via::Ddl), None, None).await.unwrap();
    assert_eq!((w.live("d.t").days(), w.fake.writes().len(), w.fake.count("jobs.cancel")), (Some(30.0), 1, 0));
}

#[tokio::test]
async fn a_stop_cancels_a_query_and_a_long_write() {
    for (kind, sql) in [(StatementKind::Select, "SELECT 1"), (StatementKind::Dml, DML)] {
        let w = world();
        w.fake.settings(|settings| settings.job_latency = Duration::from_secs(3600));
        let config = Config::default();
        let client = client_with(&w, config.clone()).await;
        w.fake.rival("jobs.get", move |_| config.stop.cancel());
        assert_eq!(client.run(&statement(kind, sql).with_id("long")).await.unwrap_err().kind, ErrorKind::Interrupted);

        let client = client.with_stop(Default::default());
        let job = client.wait(&client.job_ref(PROJECT, Some("US"), "long")).await.unwrap();
        assert!(matches!(job.state, JobState::Failed(error) if error.kind == ErrorKind::Interrupted));
        assert_eq!(client.job(&client.job_ref(PROJECT, Some("US"), "other")).await, Ok(None));
    }
}
