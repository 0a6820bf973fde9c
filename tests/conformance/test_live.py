"""The lifecycle, and what bqpolicy assumes of BigQuery without having seen it.

`tests/conformance/run live PROJECT` runs these in a real project, each in a scratch dataset that it then deletes.
Otherwise they run on the emulator, which shows that the tests work and says nothing about BigQuery.
"""

from datetime import UTC, datetime

import pytest
from google.api_core.exceptions import BadRequest, Conflict, PreconditionFailed
from google.cloud import bigquery

from witnesses.world import COLUMNS, DAY_MS, World

MONTHLY = {"field": "day", "granularity": "month"}
IGNORES_DDL = pytest.mark.beyond_emulator("ignores partition_expiration_days in DDL")


def migrate(live: World, verb: str, *args: str, exits: int = 0) -> None:
    live.run("migrate", verb, live.name(), "--auto-approve", *args, exits=exits)


def expiring(days: float, unit: str = "DAY", field: str = "day") -> dict[str, str]:
    return {"type": unit, "field": field, "expirationMs": str(round(days * DAY_MS))}


def rename(live: World, old: str, new: str) -> None:
    live.sql(f"ALTER TABLE `{live.name(old)}` RENAME TO `{new}`")


class TestLifecycle:
    @pytest.mark.parametrize("via", ["api", pytest.param("ddl", marks=IGNORES_DDL)])
    def test_import_change_and_clear(self, live: World, via: str) -> None:
        live.create()
        live.fill([1, 100])
        live.run("import", live.name(), "--out", "imported")
        live.run("plan", "--detailed-exitcode", "--policies", "imported")

        apply = ("apply", "--auto-approve", "--via", via, "--allow", "breaks-queries")
        live.policy(partition_expiration_days=30, require_partition_filter=True, cluster_by="kind")
        live.run(*apply, exits=2)
        assert (live.days(), len(live.rows())) == (None, 2)
        live.run(*apply, "--allow", "deletes-data")
        table = live.table()
        assert (live.days(), table.require_partition_filter, table.clustering_fields) == (30, True, ["kind"])
        live.converged()

        live.policy(partition_expiration_days="never", require_partition_filter=False, cluster_by="none")
        live.run(*apply)
        assert (live.days(), live.table().clustering_fields) == (None, None)
        live.converged()

    def test_rebuild_roll_back_rebuild_and_finish(self, live: World) -> None:
        live.create(timePartitioning=expiring(400), requirePartitionFilter=True, labels={"team": "data"})
        live.fill([1, 1, 40, 80])
        rows = live.rows()
        live.policy(partition_by=MONTHLY)
        for verb, unit in [("run", "MONTH"), ("rollback", "DAY"), ("run", "MONTH"), ("finish", "MONTH")]:
            migrate(live, verb)
            assert (live.table().time_partitioning.type_, live.days(), live.rows()) == (unit, 400, rows)
        assert (live.table_names(), live.table().labels) == (["t"], {"team": "data"})
        live.converged()

    def test_rewrite(self, live: World) -> None:
        live.create(clustering={"fields": ["id", "kind"]})
        live.fill([1, 2, 3])
        rows = live.rows()
        live.policy(cluster_by=["kind", "id"])
        migrate(live, "run")
        assert (live.table().clustering_fields, live.rows()) == (["kind", "id"], rows)
        live.converged()


class TestAssumptions:
    def test_a_listing_carries_all_four_properties(self, live: World) -> None:
        live.create(timePartitioning=expiring(30), requirePartitionFilter=True, clustering={"fields": ["kind"]})
        [entry] = [table.to_api_repr() for table in live.client.list_tables(live.dataset)]
        assert entry["timePartitioning"]["expirationMs"] == str(30 * DAY_MS)
        assert (entry["requirePartitionFilter"], entry["clustering"]) == (True, {"fields": ["kind"]})

    def test_a_stale_etag_is_refused(self, live: World) -> None:
        live.create()
        first, second = live.table(), live.table()
        first.description, second.description = "first", "second"
        live.client.update_table(first, ["description"])
        with pytest.raises(PreconditionFailed):
            live.client.update_table(second, ["description"])

    def test_a_job_id_is_taken_once(self, live: World) -> None:
        job = {"job_id": live.dataset, "job_retry": None}
        live.client.query("SELECT 1", **job).result()
        with pytest.raises(Conflict):
            live.client.query("SELECT 2", **job)

    @pytest.mark.beyond_emulator("enforces no limit on bytes billed")
    def test_a_query_over_its_limit_fails_with_a_reason_of_its_own(self, live: World) -> None:
        live.create()
        live.fill([1])
        config = bigquery.QueryJobConfig(maximum_bytes_billed=1, use_query_cache=False)
        with pytest.raises(Exception, match="bytesBilledLimitExceeded"):
            live.client.query(f"SELECT * FROM `{live.name()}`", config, job_retry=None).result()

    @IGNORES_DDL
    @pytest.mark.parametrize("days", ["0.1", "1.0000001", "33.333333333"])
    def test_fractional_days_read_back_as_they_were_set(self, live: World, days: str) -> None:
        live.create()
        live.policy(partition_expiration_days=days)
        live.run("apply", "--auto-approve", "--allow", "deletes-data")
        live.converged()

    @pytest.mark.parametrize("unit", ["HOUR", "DAY", "MONTH", "YEAR"])
    def test_no_partition_expires_before_its_start_is_that_old(self, live: World, unit: str) -> None:
        live.create(timePartitioning={"type": unit, "field": "ts"})
        live.fill([400])
        [(start,)] = live.sql(f"SELECT TIMESTAMP_TRUNC(ts, {unit}) FROM `{live.name()}`")
        age = (datetime.now(UTC) - start).total_seconds() / 86_400
        live.policy(partition_expiration_days=f"{age + 0.02:.4f}")
        live.run("apply", "--auto-approve", "--via", "api")
        assert live.sql(f"SELECT COUNT(*) FROM `{live.name()}`") == [(1,)]

    def test_rows_without_a_date_do_not_expire(self, live: World) -> None:
        live.create()
        live.sql(f"INSERT INTO `{live.name()}` (id, day) VALUES (1, NULL), (2, DATE '1950-01-01')")
        live.policy(partition_expiration_days=1)
        live.run("apply", "--auto-approve", "--via", "api", "--allow", "deletes-data")
        assert live.sql(f"SELECT COUNT(*) FROM `{live.name()}`") == [(2,)]

    @pytest.mark.beyond_emulator("never moves lastModifiedTime")
    @pytest.mark.parametrize(
        "write", ["INSERT INTO {} (id) VALUES (9)", "UPDATE {} SET id = 9 WHERE TRUE", "DELETE FROM {} WHERE id = 1"]
    )
    def test_every_write_moves_the_modification_time(self, live: World, write: str) -> None:
        live.create()
        live.fill([1, 2])
        before = live.table().modified
        live.sql(write.format(f"`{live.name()}`"))
        assert live.table().modified > before

    def test_a_rename_keeps_identity_and_brings_back_no_default(self, live: World) -> None:
        dataset = live.client.get_dataset(live.dataset)
        dataset.default_partition_expiration_ms = DAY_MS
        live.client.update_dataset(dataset, ["default_partition_expiration_ms"])
        live.create("old", labels={"mark": "1"})
        table = live.table("old")
        table.time_partitioning.expiration_ms = None
        live.client.update_table(table, ["time_partitioning"])
        rename(live, "old", "t")
        assert (live.days(), live.table().labels, live.table().created) == (None, {"mark": "1"}, table.created)

    def test_a_rename_onto_a_name_that_is_taken_fails(self, live: World) -> None:
        live.create("old")
        live.create("t")
        with pytest.raises((BadRequest, Conflict)):
            rename(live, "old", "t")
        assert live.table_names() == ["old", "t"]

    @pytest.mark.parametrize(
        ("kind", "value"), [("GEOGRAPHY", "ST_GEOGPOINT(1.1, 2.2)"), ("JSON", """JSON '{"b": 1.5, "a": [null]}'""")]
    )
    def test_a_copy_has_the_fingerprint_of_its_source(self, live: World, kind: str, value: str) -> None:
        live.create(columns=[*COLUMNS, {"name": "odd", "type": kind}])
        live.sql(f"INSERT INTO `{live.name()}` (id, day, odd) VALUES (1, '2020-01-01', {value})")
        live.policy(partition_by=MONTHLY)
        migrate(live, "run")
        assert len(live.rows()) == 1

    @pytest.mark.parametrize("kind", ["DATE", "DATETIME", "TIMESTAMP"])
    def test_a_table_that_requires_a_filter_can_be_read_whole(self, live: World, kind: str) -> None:
        live.create(columns=[{"name": "day", "type": kind}])
        live.sql(f"INSERT INTO `{live.name()}` (day) VALUES (NULL), ({kind} '1950-01-01'), ({kind} '2020-01-01')")
        table = live.table()
        table.require_partition_filter = True
        live.client.update_table(table, ["require_partition_filter"])
        live.policy(partition_by=MONTHLY)
        migrate(live, "run")
        assert len(live.rows()) == 3

    @pytest.mark.beyond_emulator("cannot write _PARTITIONTIME")
    def test_ingestion_times_survive_a_copy(self, live: World) -> None:
        live.create(timePartitioning={"type": "DAY"})
        live.sql(f"INSERT INTO `{live.name()}` (_PARTITIONTIME, id) VALUES (TIMESTAMP '2020-02-03', 1)")
        live.policy(partition_by={"ingestion_time": True, "granularity": "month"})
        migrate(live, "run", "--allow", "breaks-queries")
        assert live.sql(f"SELECT _PARTITIONTIME FROM `{live.name()}`") == [(datetime(2020, 2, 1, tzinfo=UTC),)]
