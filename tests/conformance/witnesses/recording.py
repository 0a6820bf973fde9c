"""Requests as they crossed the wire: read from the Rust suite's files, or caught on their way to the emulator."""

import http.client
import json
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

type Resource = dict[str, Any]

# Documented columns of INFORMATION_SCHEMA that the emulator lacks. What is recorded and analyzed is unaltered.
ABSENT_COLUMNS = {
    b"total_logical_bytes, last_modified_time FROM": b"0 AS bytes, NULL AS modified FROM",
    b"SELECT is_change_history_enabled FROM": b"SELECT 'NO' AS enabled FROM",
}


@dataclass
class Request:
    verb: str
    url: str
    """The path and query, still encoded."""
    body: Any = None
    tables: list[Resource] = field(default_factory=list)
    """The tables that its SQL names, as they were when it was sent."""

    @property
    def sql(self) -> str:
        """The statement of a job, or the empty string."""
        job = self.body.get("configuration", {}) if isinstance(self.body, dict) else {}
        return str(job.get("query", {}).get("query", ""))


def read_folder(folder: Path) -> Iterator[Request]:
    for path in sorted(folder.glob("*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            for line in map(json.loads, lines):
                # Over HTTP/2 the URL has its origin.
                url = re.sub(r"^https?://[^/]+", "", line["url"])
                yield Request(line["verb"], url, line["body"], line.get("tables", []))


class Recorder(ThreadingHTTPServer):
    """A proxy on loopback. `before` sees each request before the server does."""

    request_queue_size = 256

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream = upstream
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.before: Callable[[Request], object] = lambda _: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def send(self, verb: str, url: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection(self.upstream, timeout=300)
        try:
            connection.request(verb, url, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def tables_in(self, sql: str) -> Iterator[Resource]:
        for parts in {tuple(name.rsplit(".", 2)) for name in re.findall(r"`([^`]+)`", sql)}:
            if len(parts) == 3:
                url = "/bigquery/v2/projects/{}/datasets/{}/tables/{}".format(*(quote(part, safe="") for part in parts))
                status, reply = self.send("GET", url, b"", {})
                if status == 200:
                    yield json.loads(reply)


class _Forward(BaseHTTPRequestHandler):
    server: Recorder

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, json.loads(body or "null"))
        self.server.before(request)
        request.tables = list(self.server.tables_in(request.sql))
        self.server.requests.append(request)
        headers = {name: self.headers[name] for name in ("Content-Type", "If-Match") if name in self.headers}
        for columns, constants in ABSENT_COLUMNS.items():
            body = body.replace(columns, constants)
        status, reply = self.server.send(self.command, self.path, body, headers)
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)
        except ConnectionError:
            pass  # A test killed the client.

    do_GET = do_POST = do_PATCH = do_DELETE = forward

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
