//! The fake's own promises, on which every other test leans.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    fake::{Refusal, Reply},
    support::World,
};

async fn send(w: &World, request: &str, body: Value) -> reqwest::Result<(u16, Value)> {
    let (verb, path) = request.split_once(' ').unwrap();
    let url = format!("{}/bigquery/v2/projects/acme-prod/{path}", w.fake.url());
    let client =
        reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).user_agent("test (gzip)").build()?;
    let reply = client.request(verb.parse().unwrap(), url).header("x-unrecorded", "1").json(&body).send().await?;
    Ok((reply.status().as_u16(), reply.json().await?))
}

async fn get(w: &World, path: &str) -> (u16, Value) {
    send(w, &format!("GET {path}"), Value::Null).await.unwrap()
}

async fn query(w: &World, sql: &str) -> Value {
    send(w, "POST queries", json!({"query": sql, "useLegacySql": false})).await.unwrap().1
}

#[tokio::test]
async fn an_expiration_deletes_old_partitions_for_good() {
    let w = World::new();
    w.table("d.t").ages([0, 30, 31, 400]);
    query(&w, "ALTER TABLE `acme-prod.d.t` SET OPTIONS (partition_expiration_days = 30)").await;
    query(&w, "ALTER TABLE `acme-prod.d.t` SET OPTIONS (partition_expiration_days = NULL)").await;
    assert_eq!((w.live("d.t").rows(), w.live("d.t").days(), w.fake.writes().len()), (2, None, 2));
}

#[tokio::test]
async fn listings_are_paged_and_masked_and_hold_no_schema() {
    let w = World::new();
    for name in ["d.a", "d.b", "d.c"] {
        w.table(name).filtered();
    }
    let (_, page) = get(&w, "datasets/d/tables?maxResults=2").await;
    assert_eq!((&page["totalItems"], &page["nextPageToken"]), (&json!(3), &json!("+/c=")));
    assert_eq!(
        (&page["tables"][1]["requirePartitionFilter"], &page["tables"][1]["schema"]),
        (&json!(true), &json!(null))
    );
    let (_, page) = get(&w, "datasets/d/tables?pageToken=%2B%2Fc%3D&fields=tables(type,tableReference/tableId)").await;
    assert_eq!(page, json!({"tables": [{"type": "TABLE", "tableReference": {"tableId": "c"}}]}));
}

#[tokio::test]
async fn a_patch_that_bigquery_refuses_changes_nothing() {
    let w = World::new();
    let before = w.table("d.t").resource();
    for patch in [
        json!({"timePartitioning": {"type": "MONTH"}}),
        json!({"timePartitioning": {"expirationMs": "0"}}),
        json!({"clustering": {"fields": ["amount"]}}),
        json!({"clustering": {"fields": ["id", "ID"]}}),
        json!({"labels": {"Team": "x"}}),
    ] {
        assert_eq!(send(&w, "PATCH datasets/d/tables/t", patch).await.unwrap().0, 400);
    }
    assert_eq!((w.live("d.t").resource(), w.fake.writes().len()), (before, 0));
}

#[tokio::test]
async fn partitions_are_read_by_column_name_for_at_most_a_thousand_tables() {
    let w = World::new();
    for n in 0..1001 {
        w.table(&format!("d.t{n}")).partition("20200101", n, 5);
    }
    let sql = "SELECT total_rows, partition_id FROM `acme-prod.d`.INFORMATION_SCHEMA.PARTITIONS";
    assert_eq!(query(&w, sql).await["error"]["code"], 400);
    let reply = query(&w, &format!("{sql} WHERE table_name IN ('t7', 'absent')")).await;
    assert_eq!(reply["rows"], json!([{"f": [{"v": "7"}, {"v": "20200101"}]}]));
    assert_eq!(w.fake.bytes_billed(), 10 << 20);
}

#[tokio::test]
async fn a_slow_job_writes_once_when_it_ends_and_is_found_by_its_location() {
    let w = World::new();
    w.dataset("d").location("asia-east1");
    w.table("d.t");
    w.fake.settings(|settings| settings.job_latency = Duration::from_millis(20));
    let sql = "ALTER TABLE `acme-prod.d.t` SET OPTIONS (require_partition_filter = true)";
    let job = json!({
        "jobReference": {"jobId": "one", "location": "asia-east1"},
        "configuration": {"query": {"query": sql, "useLegacySql": false}},
    });
    assert_eq!(send(&w, "POST jobs", job.clone()).await.unwrap().1["status"]["state"], "RUNNING");
    assert_eq!(send(&w, "POST jobs", job).await.unwrap().0, 409);
    assert_eq!(get(&w, "jobs/one").await.0, 404);
    assert_eq!(get(&w, "queries/one?location=asia-east1").await.1["jobComplete"], true);
    assert_eq!((w.live("d.t").requires_filter(), w.fake.writes().len()), (true, 1));
}

#[tokio::test]
async fn faults_strike_as_often_as_asked_and_a_lost_reply_still_writes() {
    let w = World::new();
    w.table("d.t");
    w.fake.fail("tables.get d.t", 1, Refusal::rate_limited());
    w.fake.fail("tables.list", 1, Reply::reset());
    w.fake.lose_reply("tables.patch", 1);
    assert_eq!([get(&w, "datasets/d/tables/t").await.0, get(&w, "datasets/d/tables/t").await.0], [403, 200]);
    assert!(send(&w, "GET datasets/d/tables", Value::Null).await.is_err());
    assert!(send(&w, "PATCH datasets/d/tables/t", json!({"clustering": {"fields": ["id"]}})).await.is_err());
    assert_eq!(w.live("d.t").clustering(), ["id"]);
}
