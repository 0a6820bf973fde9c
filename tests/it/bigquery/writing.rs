//! Writes of resources: each lands once, and a lost reply is resolved.

use bqpolicy::warehouse::{ErrorKind, Warehouse};
use serde_json::{Value, json};

use super::*;
use crate::fake::Reply;

fn labelled(name: &str, owner: &str) -> Value {
    json!({"tableReference": {"projectId": PROJECT, "datasetId": "d", "tableId": name}, "labels": {"owner": owner}})
}

#[tokio::test]
async fn a_patch_whose_reply_is_lost_lands_once_even_after_a_stop() {
    let w = World::new();
    w.table("d.t");
    let config = Config::default();
    let client = client_with(&w, config.clone()).await;
    let before = client.table(&table("t")).await.unwrap();
    w.fake.lose_reply("tables.patch", 1);
    w.fake.rival("tables.patch", move |_| config.stop.cancel());
    client.write(&expire(Via::Api), None, before.etag()).await.unwrap();
    assert_eq!((w.live("d.t").days(), w.fake.writes().len()), (Some(30.0), 1));
}

#[tokio::test]
async fn a_rivals_edit_is_a_conflict_even_after_a_resend() {
    let w = World::new();
    w.table("d.t");
    let client = client(&w).await;
    let before = client.table(&table("t")).await.unwrap();
    w.live("d.t").expires(400);
    w.fake.fail("tables.patch", 1, Reply::reset());
    let error = client.write(&expire(Via::Api), None, before.etag()).await.unwrap_err();
    assert_eq!((error.kind, w.live("d.t").days()), (ErrorKind::Conflict, Some(400.0)));
}

#[tokio::test]
async fn an_insert_and_a_delete_survive_lost_replies() {
    let w = World::new();
    w.dataset("d");
    let client = client(&w).await;
    w.fake.lose_reply("tables.insert", 1);
    client.insert_table(&dataset(), &labelled("t", "us")).await.unwrap();

    w.fake.fail("tables.insert", 1, Reply::reset());
    let taken = client.insert_table(&dataset(), &labelled("t", "them")).await.unwrap_err();
    assert_eq!(taken.kind, ErrorKind::Duplicate);

    w.fake.lose_reply("tables.delete", 1);
    client.delete_table(&table("t")).await.unwrap();
    assert_eq!(client.delete_table(&table("t")).await.unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(w.fake.writes().len(), 2);
}

#[tokio::test]
async fn grants_are_set_once_and_a_stale_policy_is_a_conflict() {
    let w = World::new();
    w.table("d.t");
    let (client, name) = (client(&w).await, table("t"));
    let mut policy = client.table_iam(&name).await.unwrap();
    policy["bindings"] = json!([{"role": "roles/bigquery.dataViewer", "members": ["group:readers@example.com"]}]);
    w.fake.lose_reply("tables.setIamPolicy", 1);
    assert_eq!(client.set_table_iam(&name, &policy).await.unwrap()["bindings"], policy["bindings"]);
    assert_eq!(client.set_table_iam(&name, &policy).await.unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(w.fake.writes().len(), 1);
}

#[tokio::test]
async fn row_access_policies_come_from_every_page() {
    let w = World::new();
    w.fake.before(|call, _| {
        let next = call.param("pageToken").is_none().then_some("2");
        Some(Reply::ok(json!({"rowAccessPolicies": [{"filterPredicate": "TRUE"}], "nextPageToken": next})))
    });
    assert_eq!(client(&w).await.row_access_policies(&table("t")).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_dataset_default_is_set_and_cleared_either_way() {
    let w = World::new();
    w.dataset("d");
    let client = client(&w).await;
    let (never, month) = (Expiration::Never, Expiration::from_days(30));
    for via in [Via::Ddl, Via::Api] {
        for (from, to) in [(never, month), (month, never)] {
            let changes = vec![Change::DefaultExpiration { from, to }];
            let write = Write { target: Target::Dataset(dataset()), via, changes, partitioning: Partitioning::None };
            let etag = client.dataset(&dataset()).await.unwrap().etag;
            client.write(&write, Some("US"), etag.as_deref()).await.unwrap();
            assert_eq!(w.dataset("d").days(), to.days());
        }
    }
}
