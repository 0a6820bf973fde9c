"""What the real binary prints or sends for awkward names, analyzed by ZetaSQL."""

import json
import re
from typing import Any

import pytest

from witnesses.analyzer import Analyzer
from witnesses.recording import Resource
from witnesses.world import DAY_MS, World

# Legal in BigQuery, all of them: a domain-scoped project, reserved words, spaces, dashes, quotes and other scripts.
PROJECT, DATASET = "example.com:legacy-1", "select"
TABLES = ["from", "2024-01 日本 語"]
COLUMNS = ["order", "it's #1: a|b é"]
LAYOUTS = [
    ("DATE", "DAY"),
    ("DATE", "YEAR"),
    ("TIMESTAMP", "HOUR"),
    ("TIMESTAMP", "MONTH"),
    ("DATETIME", "HOUR"),
    ("DATETIME", "DAY"),
    (None, "HOUR"),
    (None, "DAY"),
]


def resource(name: str, column: str, kind: str | None, unit: str) -> Resource:
    return {
        "kind": "bigquery#table",
        "tableReference": {"projectId": PROJECT, "datasetId": DATASET, "tableId": name},
        "schema": {"fields": [{"name": column, "type": kind or "STRING"}]},
        "timePartitioning": {"type": unit, "expirationMs": str(90_000 * DAY_MS), **({"field": column} if kind else {})},
        "numRows": "1",
        "numBytes": "1",
    }


def offline(world: World, tables: list[Resource], *args: str) -> Any:
    dataset = {"kind": "bigquery#dataset", "datasetReference": {"projectId": PROJECT, "datasetId": DATASET}}
    (world.folder / "estate.jsonl").write_text("\n".join(map(json.dumps, [dataset, *tables])))
    return world.run("plan", "--snapshot", "estate.jsonl", *args)


@pytest.mark.parametrize("days", ["30", "0.0000005", "100000000", "never"])
def test_the_script_of_a_plan(world: World, analyzer: Analyzer, days: str) -> None:
    tables = [resource(name, "c", "DATE", "DAY") for name in TABLES]
    world.document(
        policies=[
            {"table": f"{PROJECT}.{DATASET}.*", "partition_expiration_days": days, "require_partition_filter": True}
        ],
        datasets=[{"dataset": f"{PROJECT}.{DATASET}", "default_partition_expiration_days": 1.5}],
    )
    script = offline(world, tables, "--format", "sql", "--allow", "deletes-data").stdout
    statements = [text for text in script.split(";\n") if re.search(r"(?m)^\w", text)]
    assert sorted(re.findall(r"(?m)^ALTER (\w+)", script)) == ["SCHEMA", "TABLE", "TABLE"]
    assert [analyzer.fault(text, tables) for text in statements] == [None] * 3


def test_the_archive_statement_of_every_layout(world: World, analyzer: Analyzer) -> None:
    tables = [
        resource(f"{name}{n}", column, *layout)
        for name, column in zip(TABLES, COLUMNS, strict=True)
        for n, layout in enumerate(LAYOUTS)
    ]
    world.document(policies=[{"table": f"{PROJECT}.{DATASET}.*", "partition_expiration_days": 400.3}])
    rows = offline(world, tables, "--format", "json").json["tables"]
    statements = [hazard["remedy"]["text"] for row in rows for hazard in row["hazards"]]
    assert [analyzer.fault(text, tables) for text in statements] == [None] * len(tables)


def test_the_queries_of_information_schema(world: World) -> None:
    """The `world` fixture analyzes what is sent, whatever the emulator makes of it."""
    for name in TABLES:
        world.create(name)
        world.fill([100], name)
    world.policy("*", partition_expiration_days=30, require_partition_filter=True)
    for command in ("plan", "advise"):
        with world.start(command) as process:
            process.communicate()
    sent = " ".join(request.sql for request in world.recorder.requests)
    assert {"PARTITIONS", "JOBS"} <= set(re.findall(r"INFORMATION_SCHEMA\.(\w+)", sent))
