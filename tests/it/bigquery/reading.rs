//! Listings, gets and rows.

use bqpolicy::{
    model::{PartitionId, Size},
    warehouse::{ErrorKind, Warehouse},
};
use serde_json::json;

use super::*;
use crate::fake::{Answer, Reply};

#[tokio::test]
async fn datasets_come_from_every_page_with_hidden_ones_and_unreachable_regions() {
    let w = World::new();
    for name in ["_hidden", "a", "b"] {
        w.dataset(name);
    }
    w.dataset("far").location("europe-west1");
    w.fake.catalog(|catalog| catalog.unreachable.push("europe-west1".into()));
    w.fake.settings(|settings| settings.list_page = 2);
    let listing = client(&w).await.datasets(PROJECT).await.unwrap();
    assert_eq!(listing.names.iter().map(DatasetRef::dataset).collect::<Vec<_>>(), ["_hidden", "a", "b"]);
    assert_eq!(listing.unreachable, ["europe-west1"]);
}

#[tokio::test]
async fn a_masked_and_compressed_listing_tells_all_that_a_get_does_but_the_detail() {
    let w = World::new();
    w.table("d.t")
        .expires(30)
        .filtered()
        .cluster(&["id"])
        .label("k", "v")
        .set(json!({"expirationTime": "4000000000000"}));
    w.table("d.u").by_range("id", 0, 100, 10);
    w.table("d.v").view();
    let client = client(&w).await;
    let page = client.tables(&dataset(), None).await.unwrap();
    assert_eq!((page.tables.len(), page.total, page.next), (3, Some(3), None));
    for listed in page.tables {
        let mut got = client.table(&listed.name).await.unwrap();
        assert!(got.detail.take().is_some());
        assert_eq!(listed, got);
    }
    let list = &w.fake.calls()[0];
    assert!(list.param("fields").is_some() && list.param("maxResults") == Some("1000"));
    // With both of these the fake, like Google, compresses its reply.
    assert!(["accept-encoding", "user-agent"].iter().all(|name| list.header(name).unwrap().contains("gzip")));
}

#[tokio::test]
async fn awkward_names_reach_their_own_table() {
    let w = World::new();
    w.table("example.com:legacy.d.日本 語-x").expires(7);
    let name = TableRef::new("example.com:legacy", "d", "日本 語-x");
    assert_eq!(client(&w).await.table(&name).await.unwrap().name, name);
}

#[tokio::test]
async fn a_page_token_that_repeats_is_an_error_and_not_a_loop() {
    let w = World::new();
    w.fake.fail("*", usize::MAX, Reply::ok(json!({"nextPageToken": "again"})));
    let client = client(&w).await;
    assert!(client.datasets(PROJECT).await.unwrap_err().message.contains("page token"));
    assert!(client.tables(&dataset(), Some("again")).await.unwrap_err().message.contains("page token"));
}

#[tokio::test]
async fn rows_come_from_every_page_and_a_short_result_is_an_error() {
    let w = World::new();
    w.fake.settings(|settings| settings.result_page = 2);
    let rows = (0..5).map(|n| json!([n, 1_700_000_000_000_001_i64, null]));
    w.fake.on_sql(move |_, _| Some(Ok(Answer::new(&["n INTEGER", "at TIMESTAMP", "nothing"], rows.clone()))));
    let client = client(&w).await;
    let rows = client.query(&query("SELECT 1")).await.unwrap();
    assert_eq!((rows.len(), &rows[4][..]), (5, &[Some("4".into()), Some("1700000000000001".into()), None][..]));

    w.fake.after(|_, _, reply| drop(reply.body.as_object_mut().unwrap().remove("pageToken")));
    assert_eq!(client.query(&query("SELECT 1")).await.unwrap_err().kind, ErrorKind::Unreachable);
}

#[tokio::test]
async fn partitions_take_one_query_in_the_datasets_location() {
    let w = World::new();
    w.dataset("d").location("asia-northeast1");
    w.table("d.t").partition("20260101", 3, 30).partition("__NULL__", 1, 10);
    w.table("d.empty");
    w.table("d.unasked").partition("20260101", 1, 1);
    let client = client(&w).await;
    let home = client.dataset(&dataset()).await.unwrap();
    let found = client.partitions(&home, &[table("t"), table("empty")]).await.unwrap();
    let sizes: Vec<_> = found[&table("t")].iter().map(|p| (p.id, p.rows, p.bytes, p.modified.is_some())).collect();
    assert_eq!(sizes, [(PartitionId::Key(20260101), 3, 30, true), (PartitionId::Null, 1, 10, true)]);
    assert_eq!((found.len(), found[&table("empty")].len(), w.fake.count("jobs.insert")), (2, 0, 1));

    let sizes = client.sizes(PROJECT, Some("asia-northeast1")).await.unwrap();
    assert_eq!(sizes[&table("unasked")], Size { rows: 1, bytes: 1, partitions: Some(1) });
}

#[tokio::test]
async fn a_name_in_another_case_does_not_pass_for_an_empty_table() {
    let w = World::new();
    w.dataset("d").case_insensitive();
    w.table("d.Events").partition("20260101", 3, 30);
    let client = client(&w).await;
    let home = client.dataset(&dataset()).await.unwrap();
    assert_eq!(client.partitions(&home, &[table("EVENTS")]).await.unwrap()[&table("EVENTS")][0].rows, 3);
}
