"""The witnesses can say no. Without this, a check that passes would prove nothing."""

from typing import Any

import pytest

from witnesses.analyzer import Analyzer
from witnesses.discovery import Discovery
from witnesses.recording import Request
from witnesses.world import COLUMNS, World

TABLES = "/bigquery/v2/projects/p/datasets/d/tables"
TABLE = {"tableReference": {"projectId": "p", "datasetId": "d", "tableId": "t"}, "schema": {"fields": COLUMNS}}


@pytest.mark.parametrize(
    ("verb", "url", "body", "fault"),
    [
        ("GET", f"{TABLES}/a/b", None, "no method"),
        ("GET", f"{TABLES}/a+b", None, "no method"),
        ("GET", f"{TABLES}?pageSize=5", None, "no parameter pageSize"),
        ("GET", f"{TABLES}?maxResults=many", None, "must be of type integer"),
        ("GET", f"{TABLES}/t?view=ALL", None, "cannot be 'ALL'"),
        ("GET", f"{TABLES}?fields=tables(type,schema)", None, "no field schema"),
        ("GET", f"{TABLES}?fields=tables(type),type", None, "no field type"),
        ("PATCH", f"{TABLES}/t", {"timePartitioning": {"expirationDays": "1"}}, "no field"),
        ("PATCH", f"{TABLES}/t", {"timePartitioning": {"expirationMs": 1}}, "must be of type string"),
        ("PATCH", f"{TABLES}/t", {"timePartitioning": {"expirationMs": "1.5"}}, "must be an int64"),
        ("POST", TABLES, {"clustering": None}, "must be of type object"),
    ],
)
def test_the_discovery_document_refuses(discovery: Discovery, verb: str, url: str, body: Any, fault: str) -> None:
    [found] = discovery.faults(Request(verb, url, body))
    assert fault in found


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("SELECT 'it''s'", "Syntax error"),
        ("SELECT nope FROM `p.d.t`", "Unrecognized name"),
        ("SELECT _PARTITIONTIME FROM `p.d.t`", "Unrecognized name"),
        ("SELECT 1 FROM `p.d.t` WHERE day < ts", "No matching signature"),
        ("SELECT 1 FROM `p.d.other`", "Table not found"),
        ("SELECT 1 FROM `p`.`region-us`.INFORMATION_SCHEMA.PARTITIONS", "Table not found"),
        ("SELECT size_bytes FROM `p.d`.INFORMATION_SCHEMA.PARTITIONS", "Unrecognized name"),
        ("ALTER TABLE `p.d.t` SET OPTIONS (partition_expiry_days = 1)", "Unknown option"),
        ("ALTER TABLE `p.d.t` SET OPTIONS (partition_expiration_days = 'x')", "FLOAT64"),
    ],
)
def test_zetasql_refuses(analyzer: Analyzer, sql: str, fault: str) -> None:
    assert fault in str(analyzer.fault(sql, [TABLE]))


def test_the_emulator_keeps_rows(world: World) -> None:
    world.create()
    world.fill([1, 2])
    assert [row[0] for row in world.rows()] == [1, 2]
