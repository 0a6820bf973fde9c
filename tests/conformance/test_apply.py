"""`plan` and `apply` on the emulator's real rows, read back with Google's Python client."""

from witnesses.world import DAY_MS, World

APPLY = ("apply", "--auto-approve", "--via", "api")


def test_each_property_is_set_and_cleared(world: World) -> None:
    world.create(labels={"team": "data"}, description="kept")
    world.fill([1, 2])
    world.policy(partition_expiration_days=30, require_partition_filter=True, cluster_by=["kind", "id"])
    world.run("drift", exits=2)
    world.run(*APPLY)
    table = world.table()
    assert (world.days(), table.require_partition_filter, table.clustering_fields) == (30, True, ["kind", "id"])
    world.converged()

    world.policy(partition_expiration_days="never", require_partition_filter=False, cluster_by="none")
    world.run(*APPLY)
    table = world.table()
    assert (world.days(), bool(table.require_partition_filter), table.clustering_fields) == (None, False, None)
    assert (table.labels, table.description, len(world.rows())) == ({"team": "data"}, "kept", 2)
    world.converged()


def test_loss_is_counted_from_real_rows_and_held(world: World) -> None:
    world.create()
    world.fill([1, 100, 100, 200])
    world.policy(partition_expiration_days=30)
    [hazard] = world.run("plan", "--format", "json").json["tables"][0]["hazards"]
    assert hazard["kind"] == "deletes-data"
    assert (hazard["partitions"], hazard["rows"]) == (2, 3)
    world.run(*APPLY, exits=2)
    assert world.days() is None
    world.run(*APPLY, "--allow", "deletes-data")
    assert world.days() == 30


def test_the_archive_statement_copies_exactly_the_rows_at_stake(world: World) -> None:
    world.create()
    world.fill([1, 100, 200])
    world.policy(partition_expiration_days=30)
    [hazard] = world.run("plan", "--format", "json").json["tables"][0]["hazards"]
    world.sql(hazard["remedy"]["text"])
    [archive] = set(world.table_names()) - {"t"}
    assert [row[0] for row in world.rows(archive)] == [100, 200]


def test_ddl_that_is_accepted_and_ignored_is_caught(world: World) -> None:
    """This emulator takes `partition_expiration_days` in DDL and does nothing with it."""
    world.create(timePartitioning={"type": "DAY", "field": "day", "expirationMs": str(30 * DAY_MS)})
    world.policy(partition_expiration_days=60)
    assert "reading it back" in world.run("apply", "--auto-approve", exits=1).stdout
    assert world.days() == 30


def test_a_saved_plan_is_applied_once_and_refused_when_stale(world: World) -> None:
    world.create()
    world.policy(cluster_by="kind")
    world.run("plan", "--out", "plan.json", "--via", "api")
    world.run("apply", "--plan", "plan.json")
    assert world.table().clustering_fields == ["kind"]

    table = world.table()
    table.clustering_fields = ["id"]
    world.client.update_table(table, ["clustering_fields"])
    world.run("apply", "--plan", "plan.json", exits=1)
    assert world.table().clustering_fields == ["id"]


def test_a_dataset_default_is_set(world: World) -> None:
    world.document(datasets=[{"dataset": world.dataset, "default_partition_expiration_days": 30}])
    world.run(*APPLY, "--allow", "deletes-data")
    assert world.client.get_dataset(world.dataset).default_partition_expiration_ms == 30 * DAY_MS
    world.converged()


def test_import_then_plan_is_empty_live_and_from_a_snapshot(world: World) -> None:
    world.create("daily", clustering={"fields": ["kind"]}, requirePartitionFilter=True)
    world.create("日本 語-x", timePartitioning={"type": "HOUR", "field": "ts", "expirationMs": "42"})
    world.create("ingested", timePartitioning={"type": "MONTH"})
    world.create("plain", timePartitioning=None)
    bounds = {"start": "-10", "end": "100", "interval": "7"}
    world.create("ranged", timePartitioning=None, rangePartitioning={"field": "id", "range": bounds})
    world.run("import", world.name("*"), "--out", "policies")
    assert world.run("plan", "--detailed-exitcode", "--format", "json").json["summary"]["in_sync"] == 5
    world.run("snapshot", world.name("*"), "--out", "estate.jsonl")
    world.run("plan", "--detailed-exitcode", "--snapshot", "estate.jsonl")
