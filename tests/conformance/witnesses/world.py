"""A scratch dataset, a scratch folder and the real binary, with Google's Python client as the second pair of eyes."""

import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.cloud import bigquery

from .recording import Recorder, Resource

DAY_MS = 86_400_000
COLUMNS = [
    {"name": "id", "type": "INTEGER", "mode": "REQUIRED"},
    {"name": "day", "type": "DATE"},
    {"name": "ts", "type": "TIMESTAMP"},
    {"name": "kind", "type": "STRING"},
]


@dataclass
class Run:
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class World:
    """With a recorder, the binary can reach nothing else. Without one, it uses the caller's own credentials."""

    def __init__(self, client: bigquery.Client, folder: Path, recorder: Recorder | None) -> None:
        self.client, self.folder, self._recorder = client, folder, recorder
        self.project = str(client.project)
        self.dataset = f"bqpolicy_test_{uuid.uuid4().hex[:12]}"
        client.create_dataset(f"{self.project}.{self.dataset}")
        self.env = dict(os.environ)
        if recorder:
            url = f"http://{recorder.address}"
            self.env = {"HOME": str(folder), "BQPOLICY_ENDPOINT": url, "GCE_METADATA_HOST": recorder.address}

    def close(self) -> None:
        self.client.delete_dataset(f"{self.project}.{self.dataset}", delete_contents=True)

    @property
    def recorder(self) -> Recorder:
        assert self._recorder, "requests are recorded only on the emulator"
        return self._recorder

    def name(self, table: str = "t") -> str:
        return f"{self.project}.{self.dataset}.{table}"

    def create(self, table: str = "t", columns: list[Resource] = COLUMNS, **resource: Any) -> None:
        """A table, daily on `day` unless `timePartitioning` says otherwise or is None."""
        reference = {"projectId": self.project, "datasetId": self.dataset, "tableId": table}
        body = {"schema": {"fields": columns}, "timePartitioning": {"type": "DAY", "field": "day"}, **resource}
        body = {key: value for key, value in body.items() if value is not None}
        self.client.create_table(bigquery.Table.from_api_repr({"tableReference": reference, **body}))

    def fill(self, ages: list[int], table: str = "t") -> None:
        """One row of the default columns for each age in days."""
        self.sql(
            f"INSERT INTO `{self.name(table)}` (id, day, ts, kind) "
            "SELECT age, DATE_SUB(CURRENT_DATE(), INTERVAL age DAY), "
            "TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL age DAY), CAST(MOD(age, 3) AS STRING) "
            f"FROM UNNEST({ages}) AS age"
        )

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        config = bigquery.QueryJobConfig(use_query_cache=False, maximum_bytes_billed=1 << 30)
        return [tuple(row.values()) for row in self.client.query(statement, job_config=config).result()]

    def rows(self, table: str = "t") -> list[tuple[Any, ...]]:
        """Every row, in a fixed order, whether or not the table requires a filter."""
        return sorted((tuple(row.values()) for row in self.client.list_rows(self.name(table))), key=repr)

    def table(self, table: str = "t") -> bigquery.Table:
        return self.client.get_table(self.name(table))

    def days(self, table: str = "t") -> float | None:
        """The partition expiration."""
        timed = self.table(table).time_partitioning
        return timed.expiration_ms / DAY_MS if timed and timed.expiration_ms else None

    def table_names(self) -> list[str]:
        return sorted(table.table_id for table in self.client.list_tables(f"{self.project}.{self.dataset}"))

    def document(self, **sections: Any) -> None:
        (self.folder / "policies").mkdir(exist_ok=True)
        text = json.dumps({"version": 1, "project": self.project, **sections}, ensure_ascii=False)
        (self.folder / "policies/main.yaml").write_text(text, encoding="utf-8")

    def policy(self, table: str = "t", **keys: Any) -> None:
        self.document(policies=[{"table": self.name(table), **keys}])

    def start(self, *args: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [os.environ["BQPOLICY_BIN"], *args],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *args: str, exits: int = 0) -> Run:
        with self.start(*args) as process:
            try:
                run = Run(*process.communicate(timeout=900))
            finally:
                process.kill()
        assert process.returncode == exits, f"exit {process.returncode}, not {exits}\n{run.stdout}\n{run.stderr}"
        return run

    def converged(self) -> None:
        self.run("plan", "--detailed-exitcode")
