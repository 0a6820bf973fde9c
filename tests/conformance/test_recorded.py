"""Everything that the Rust suite sent to its fake, judged by Google's own descriptions."""

import re
from pathlib import Path

from witnesses.analyzer import Analyzer
from witnesses.discovery import Discovery
from witnesses.recording import Request

SOURCE_OF_METHODS = Path(__file__).parents[2] / "src/bigquery/method.rs"


def test_every_request_fits_the_discovery_document(discovery: Discovery, recorded: list[Request]) -> None:
    assert sorted({fault for request in recorded for fault in discovery.faults(request)}) == []


def test_every_method_that_the_client_has_was_seen(discovery: Discovery, recorded: list[Request]) -> None:
    known = set(re.findall(r'"(\w+\.\w+)"', SOURCE_OF_METHODS.read_text()))
    seen = {method["id"].removeprefix("bigquery.") for method in map(discovery.method, recorded) if method}
    assert seen == known


def test_every_job_is_bounded_labelled_and_in_googlesql(recorded: list[Request]) -> None:
    jobs = [request.body for request in recorded if request.sql]
    assert jobs
    for job in jobs:
        query = job["configuration"]["query"]
        assert int(query["maximumBytesBilled"]) > 0
        assert query["useLegacySql"] is False
        assert job["configuration"]["labels"] == {"tool": "bqpolicy"}
        assert re.fullmatch(r"bqpolicy_[A-Za-z0-9_-]{1,1000}", job["jobReference"]["jobId"])


def test_every_statement_is_valid(analyzer: Analyzer, recorded: list[Request]) -> None:
    # Thousands differ in a number alone. Of those, the one sent while most of its tables existed is analyzed.
    sent = sorted((request for request in recorded if request.sql), key=lambda request: len(request.tables))
    shapes = {re.sub(r"\d+", "0", request.sql): request for request in sent}
    faults = [fault for request in shapes.values() if (fault := analyzer.fault(request.sql, request.tables))]
    assert not faults, "\n\n".join(faults)
