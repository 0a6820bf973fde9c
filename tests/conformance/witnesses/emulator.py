"""Runs `local-bigquery`, a third party's emulator that keeps real rows in DuckDB, on loopback and offline."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any


@contextmanager
def running(folder: Path) -> Iterator[str]:
    """Yields the emulator's `host:port`."""
    log = folder / "emulator.log"
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener, log.open("wb") as output:
        command = [sys.executable, "-m", __name__, str(folder), str(listener.fileno())]
        process = subprocess.Popen(
            command, cwd=Path(__file__).parent.parent, pass_fds=[listener.fileno()], stdout=output, stderr=output
        )
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    try:
        while "startup complete" not in log.read_text():
            if process.poll() is not None:
                raise RuntimeError(f"the emulator did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield address
    finally:
        process.kill()
        process.wait()


def _use_packaged_extensions(folder: Path) -> None:
    """The emulator would download two DuckDB extensions, which the pinned wheels hold."""
    import duckdb

    [(platform,)] = duckdb.connect().execute("PRAGMA platform").fetchall()
    version = f"v{duckdb.__version__}"
    (folder / version / platform).mkdir(parents=True)
    for name in ("ducklake", "spatial"):
        file = f"{name}.duckdb_extension"
        (folder / version / platform / file).symlink_to(
            str(files(f"duckdb_extension_{name}") / "extensions" / version / file)
        )
    connect = duckdb.connect

    def offline(config: dict[str, Any] | None = None) -> duckdb.DuckDBPyConnection:
        # As an option of `connect`, the time zone too would set off a download.
        settings = {name: value for name, value in (config or {}).items() if name != "TimeZone"}
        settings |= {"extension_directory": str(folder), "autoinstall_known_extensions": False}
        connection = connect(config=settings)
        connection.execute("SET GLOBAL TimeZone = 'UTC'")
        return connection

    duckdb.connect = offline  # type: ignore[assignment]


def _serve(folder: Path, listener: int) -> None:
    _use_packaged_extensions(folder / "extensions")
    import uvicorn
    from local_bigquery.settings import settings

    settings.data_dir = folder / "data"
    uvicorn.run("local_bigquery:app", fd=listener)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
