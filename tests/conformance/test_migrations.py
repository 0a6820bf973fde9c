"""Migrations on the emulator's real rows, with every request and statement judged by the other witnesses."""

import re
from typing import Any

import pytest

from witnesses.analyzer import Analyzer
from witnesses.recording import Request, Resource
from witnesses.world import COLUMNS, DAY_MS, World

MONTHLY = {"field": "day", "granularity": "month"}
WITH_DATETIME = [*COLUMNS, {"name": "dt", "type": "DATETIME"}]
ID_RANGE = {"start": -10, "end": 100, "interval": 7}

# Each layout as a policy spells it, and as a table resource does.
LAYOUTS: dict[str, tuple[Any, Resource]] = {
    "none": ("none", {"timePartitioning": None}),
    "range": (
        {"field": "id", "range": ID_RANGE},
        {
            "timePartitioning": None,
            "rangePartitioning": {"field": "id", "range": {key: str(n) for key, n in ID_RANGE.items()}},
        },
    ),
    **{
        f"{field}-{unit}": (
            {"field": field, "granularity": unit},
            {"timePartitioning": {"type": unit.upper(), "field": field}},
        )
        for field in ("day", "ts", "dt")
        for unit in ("hour", "day", "month", "year")
    },
    **{
        f"ingestion-{unit}": (
            {"ingestion_time": True, "granularity": unit},
            {"timePartitioning": {"type": unit.upper()}},
        )
        for unit in ("hour", "day", "month", "year")
    },
}

# Every kind of source meets every kind of target, and every time unit is a target for some column type.
PAIRS = [
    ("none", "day-day"),
    ("none", "range"),
    ("day-day", "day-month"),
    ("day-day", "none"),
    ("day-month", "ts-hour"),
    ("ts-day", "dt-hour"),
    ("ts-hour", "range"),
    ("dt-day", "day-year"),
    ("range", "ts-day"),
    ("range", "none"),
    ("ingestion-day", "dt-month"),
    ("ingestion-day", "none"),
    ("ingestion-day", "range"),
]


def migrate(world: World, verb: str = "run", *args: str, exits: int = 0) -> str:
    return world.run("migrate", verb, world.name(), "--auto-approve", *args, exits=exits).stdout


def create(world: World, layout: str, **resource: Any) -> None:
    """A table that requires a filter, where the emulator can: it takes a range's column for `_PARTITIONTIME`."""
    if layout == "ingestion-day":
        # Only DDL gives the emulator's table the pseudo-column.
        columns = "id INT64 NOT NULL, day DATE, ts TIMESTAMP, kind STRING, dt DATETIME"
        cluster = "CLUSTER BY kind, id" if resource else ""
        options = "OPTIONS (require_partition_filter = TRUE)"
        world.sql(f"CREATE TABLE `{world.name()}` ({columns}) PARTITION BY _PARTITIONDATE {cluster} {options}")
    else:
        required = {} if layout in ("none", "range") else {"requirePartitionFilter": True}
        world.create(columns=WITH_DATETIME, **LAYOUTS[layout][1], **required, **resource)


def fill_awkwardly(world: World) -> None:
    """Twins, NULL keys, keys out of range, and the last instant of a year."""
    times = ["2024-12-31 23:59:59.999999", "2025-01-01 00:00:00", "2025-03-09 02:30:00", "1959-12-31 23:00:00"]
    rows = [f"({n * 37 - 11}, DATE '{t[:10]}', TIMESTAMP '{t}+00', 'k', DATETIME '{t}')" for n, t in enumerate(times)]
    rows += [rows[1], "(3, NULL, NULL, NULL, NULL)"]
    world.sql(f"INSERT INTO `{world.name()}` (id, day, ts, kind, dt) VALUES {', '.join(rows)}")


def hide_pseudo_column(world: World, monkeypatch: pytest.MonkeyPatch) -> None:
    """The emulator, unlike BigQuery, has `_PARTITIONTIME` in a row's value, so it is given the columns by name."""
    send = world.recorder.send

    def by_name(verb: str, url: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        body = body.replace(b"TO_JSON_STRING(r)", b"TO_JSON_STRING(STRUCT(id, day, ts, kind, dt))")
        return send(verb, url, body, {key: value for key, value in headers.items() if key.lower() != "content-length"})

    monkeypatch.setattr(world.recorder, "send", by_name)


def is_rename(request: Request, to: str) -> bool:
    return f"RENAME TO `{to}" in request.sql


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_every_row_survives_between_layouts(
    world: World, monkeypatch: pytest.MonkeyPatch, source: str, target: str
) -> None:
    create(world, source)
    if source == "ingestion-day":
        hide_pseudo_column(world, monkeypatch)
    fill_awkwardly(world)
    world.policy(partition_by=LAYOUTS[target][0], **({"require_partition_filter": False} if target == "range" else {}))
    before = world.rows()
    migrate(world)
    assert world.rows() == before
    assert len(before) == 6
    world.converged()


@pytest.mark.parametrize(
    ("source", "unit"),
    [("none", "day"), ("day-day", "month"), ("ts-day", "hour"), ("dt-day", "day"), ("ingestion-day", "year")],
)
def test_statements_that_write_an_ingestion_time_are_valid(
    world: World, analyzer: Analyzer, source: str, unit: str
) -> None:
    """The emulator's `tables.insert` makes no `_PARTITIONTIME`, so ZetaSQL is the only witness here."""
    create(world, source)
    fill_awkwardly(world)
    spelling, layout = LAYOUTS[f"ingestion-{unit}"]
    world.policy(partition_by=spelling)
    old = world.table().to_api_repr()
    tables = [
        {**old, **changes, "tableReference": {**old["tableReference"], "tableId": name}}
        for name, changes in [("t", {}), ("__bqpolicy_backup_t", {}), ("__bqpolicy_new_t", layout)]
    ]
    steps = world.run("migrate", "plan", world.name(), "--format", "json").json["steps"]
    assert any("INSERT (_PARTITIONTIME" in str(step["sql"]) for step in steps)
    for sql in filter(None, (step["sql"] for step in steps)):
        assert analyzer.fault(sql, tables) is None


def test_nested_columns_and_awkward_names_survive(world: World) -> None:
    item = [{"name": "n", "type": "NUMERIC"}, {"name": "tags", "type": "STRING", "mode": "REPEATED"}]
    aliases = [{"name": name, "type": "STRING"} for name in ("r", "old_rows", "row_count", "select")]
    span = {"name": "span", "type": "RANGE", "rangeElementType": {"type": "DATE"}}
    world.create(
        columns=[*COLUMNS, *aliases, span, {"name": "items", "type": "RECORD", "mode": "REPEATED", "fields": item}]
    )
    world.sql(
        f"INSERT INTO `{world.name()}` (id, day, r, `select`, span, items) VALUES "
        "(1, DATE '2025-01-02', 'x', 'y', RANGE(DATE '2025-01-01', DATE '2025-02-01'), "
        "[STRUCT(NUMERIC '1.5', ['a', 'b'])])"
    )
    world.policy(partition_by=MONTHLY)
    before = world.rows()
    migrate(world)
    assert world.rows() == before


def test_writes_up_to_the_rename_are_repaired(world: World) -> None:
    world.create()
    world.fill([1, 40, 40, 100, 200])
    world.policy(partition_by=MONTHLY)
    last: list[list[tuple[Any, ...]]] = []

    def write(request: Request) -> None:
        if is_rename(request, "__bqpolicy_backup"):
            world.fill([300])
            world.sql(f"UPDATE `{world.name()}` SET kind = 'edited' WHERE id = 40")
            world.sql(f"DELETE FROM `{world.name()}` WHERE id = 200")
            last.append(world.rows())

    world.recorder.before = write
    migrate(world)
    assert [world.rows()] == last


@pytest.mark.parametrize("statement", ["^MERGE", "RENAME TO `__bqpolicy_backup", "RENAME TO `t`"])
def test_a_killed_run_is_finished_by_the_next(world: World, statement: str) -> None:
    world.create(timePartitioning={"type": "DAY", "field": "day", "expirationMs": str(500 * DAY_MS)})
    world.fill([1, 40, 100])
    world.policy(partition_by=MONTHLY)
    before = world.rows()
    with world.start("migrate", "run", world.name(), "--auto-approve") as process:
        world.recorder.before = lambda request: re.search(statement, request.sql) and process.kill()
        process.communicate()
    assert process.returncode < 0
    migrate(world)
    assert (world.rows(), world.days()) == (before, 500)
    world.converged()


def test_rollback_then_finish(world: World) -> None:
    world.create(labels={"team": "web"})
    world.fill([1, 40, 100])
    world.policy(partition_by=MONTHLY)
    before = world.rows()
    migrate(world)
    migrate(world, "rollback")
    assert (world.rows(), world.table().time_partitioning.type_) == (before, "DAY")
    migrate(world)
    migrate(world, "finish")
    assert (world.rows(), world.table_names(), world.table().labels) == (before, ["t"], {"team": "web"})


def test_an_update_blocks_rollback_and_finish_though_no_metadata_shows_it(world: World) -> None:
    world.create()
    world.fill([1, 1])
    world.policy(partition_by=MONTHLY)
    migrate(world)
    for table, verb in [("t", "rollback"), ("__bqpolicy_backup_t", "finish")]:
        world.sql(f"UPDATE `{world.name(table)}` SET kind = '{verb}' WHERE TRUE")
        assert "written to since" in migrate(world, verb, exits=1)
    assert world.table_names() == ["__bqpolicy_backup_t", "t"]


@pytest.mark.parametrize("layout", ["none", "day-day", "range", "ingestion-day"])
def test_a_rewrite_keeps_the_table_and_its_rows(world: World, layout: str) -> None:
    create(world, layout, clustering={"fields": ["kind", "id"]})
    fill_awkwardly(world)
    world.policy(cluster_by=["id", "kind"])
    before, created = world.rows(), world.table().created
    migrate(world)
    assert (world.rows(), world.table().created, world.table().clustering_fields) == (before, created, ["id", "kind"])
    world.converged()


def statements(script: str) -> list[str]:
    code = "\n".join(line for line in script.splitlines() if not line.startswith("--"))
    return [statement.strip() for statement in re.split(r";$", code, flags=re.MULTILINE) if statement.strip()]


@pytest.mark.parametrize("target", ["day-month", "ts-hour", "range", "none"])
def test_the_script_makes_the_same_migration_by_hand(world: World, analyzer: Analyzer, target: str) -> None:
    world.create(columns=WITH_DATETIME, description="it's", requirePartitionFilter=True)
    fill_awkwardly(world)
    world.policy(partition_by=LAYOUTS[target][0])
    before = world.rows()
    for statement in statements(world.run("migrate", "plan", world.name(), "--format", "sql").stdout):
        assert analyzer.fault(statement, list(world.recorder.tables_in(statement))) is None
        world.sql(statement)
    assert world.rows() == world.rows("__bqpolicy_backup_t") == before
    assert world.table().description == "it's"
