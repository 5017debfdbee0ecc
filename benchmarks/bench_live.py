"""The service beside a bare durable insert, a long journal, many agents, and `tick`.

Needs wrk, PostgreSQL and 4 GB of temporary space. Clients, server and database share the machine.
"""

import itertools
import json
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from benchmarks.harness import Row, seconds
from forebandit import state
from forebandit.live import DecisionRequest, Deployment, Outcome, tables
from forebandit.live.journal import Journal
from forebandit.live.runner import Runner
from forebandit.live.tick import tick
from tests.live.postgres import free_port, running_postgres

_HERE = Path(__file__).parent
_BARE = "one durable insert"
_FOREBANDIT = [sys.executable, "-m", "forebandit"]
_seeds = itertools.count(1)


class Load(NamedTuple):
    """In microseconds. `each` is the inverse of the throughput."""

    each: float
    p50: float
    p99: float
    slowest: float


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, running_postgres() as postgres:
        folder = Path(name)
        yield from _service("SQLite", folder / "sqlite", "short.db", "long.db")
        urls = postgres.new_database(), postgres.new_database()
        yield from _service("PostgreSQL", folder / "postgres", *urls)
        yield from _agents(folder / "agents")
        yield from _tick(folder / "tick")


def _service(kind: str, folder: Path, short_location: str, long_location: str) -> Iterator[Row]:
    short = _journal(folder / "short", short_location, 10_000)
    long = _journal(folder / "long", long_location, 1_000_000)
    beside = "at 10,000"
    starts = np.min([[_start_up(config) for config in (long, short)] for _ in range(2)], axis=0)
    yield Row(
        f"{kind}: start-up at a million decisions", "s", starts[0], beside, starts[1], 1 / 1.2
    )
    bare_command = [sys.executable, "-m", "benchmarks.live_bare", short_location, str(short.parent)]
    with _serving(short) as ours, _serving(long) as aged, _listening(bare_command) as bare:
        old, young, plain = _in_turns([aged, ours, bare])
        for name in ("p50", "p99"):
            figures = getattr(old, name), beside, getattr(young, name)
            yield Row(f"{kind}: {name} at a million decisions", "µs", *figures, 1 / 1.2)
        yield from _beside_bare(f"{kind}: decisions, 1 client", young, plain)
        for outcomes, what in ((False, "decisions"), (True, "decisions and outcomes")):
            loads = [_under_load(port, outcomes=outcomes) for port in (ours, bare)]
            yield from _beside_bare(f"{kind}: {what}, 16 clients", *loads)


def _beside_bare(case: str, ours: Load, bare: Load) -> Iterator[Row]:
    yield Row(f"{case}, throughput", "µs a request", ours.each, _BARE, bare.each, 0.5)
    for name in ("p50", "p99", "slowest"):
        yield Row(f"{case}, {name}", "µs", getattr(ours, name), _BARE, getattr(bare, name))


def _agents(folder: Path) -> Iterator[Row]:
    found = {}
    for count in (1, 100, 1_000):
        config = _config(folder / str(count), "agents.db", count)
        with Deployment(config) as deployment:
            deployment.start_all()
        start = time.perf_counter()
        with _serving(config) as port:
            started = time.perf_counter() - start
            load = _under_load(port, count, outcomes=True)
        found[count] = started, load.each
        if count > 1:
            yield Row(f"{count:,} agents: start-up", "s", started, "1 agent", found[1][0])
            yield Row(
                f"{count:,} agents: 16 clients", "µs a request", load.each, "1 agent", found[1][1]
            )


def _tick(folder: Path) -> Iterator[Row]:
    folder.mkdir()
    now = datetime.now(UTC)
    hours = (now - timedelta(hours=back) for back in itertools.count(7_300, -1))

    def command(*arguments: str) -> None:
        subprocess.run([*_FOREBANDIT, *arguments], cwd=folder, check=True, capture_output=True)

    def one_tick() -> None:
        command("tick", "--at", next(hours).isoformat(), "--context", "400", "--cost", "2")

    command("init", "--per-vcpu", "25")
    imports = [sys.executable, "-c", "import numba, pydantic, sqlalchemy, typer"]
    floor = seconds(lambda: subprocess.run(imports, check=True))
    rng = np.random.default_rng(0)
    with Deployment(folder / "forebandit.toml") as deployment:
        runner = deployment.start()
        for count in (72, 648):
            start = time.perf_counter()
            for load in rng.uniform(100, 1000, count).tolist():
                tick(runner, at=next(hours), outcome=Outcome(context=load, cost=load / 200))
            each = (time.perf_counter() - start) / count
            case = f"forebandit tick, after {deployment.status().decisions // 72 * 3} days"
            yield Row(case, "s", seconds(one_tick), "importing its libraries", floor)
    yield Row("a tick in a running process", "ms", each * 1e3)


def _config(folder: Path, location: str, agents: int = 1) -> Path:
    folder.mkdir(parents=True)
    sections = (f'[agents.a{n}]\narms = ["a", "b", "c", "d", "e"]\n' for n in range(agents))
    (path := folder / "forebandit.toml").write_text(
        f"database = {json.dumps(location)}\n" + "".join(sections)
    )
    return path


def _journal(folder: Path, location: str, decisions: int) -> Path:
    """10,000 decisions with outcomes are real. The rest are copies, with ids all over the index."""
    config, rng = _config(folder, location), np.random.default_rng(0)

    def play(runner: Runner) -> None:
        pairs = [(secrets.token_hex(6), x) for x in rng.random((1_000, 4)).tolist()]
        runner.batch([], [DecisionRequest(id=id, context=x) for id, x in pairs])
        runner.batch([(id, Outcome(cost=x[0] + rng.normal())) for id, x in pairs], [])

    with Deployment(config) as deployment:
        for _ in range(9):
            play(deployment.start())
        _pad(deployment, (decisions - 10_000) // 9_000)
    with Deployment(config) as deployment:
        play(deployment.start())
    return config


def _pad(deployment: Deployment, copies: int) -> None:
    """Ends with a snapshot, so that short and long journals have as much left to replay."""
    copy = sa.text(
        "INSERT INTO forebandit_journal SELECT agent, seq + :shift, time, kind, decision || :tag, "
        "body FROM forebandit_journal WHERE agent = 'a0' AND seq BETWEEN 2 AND :last"
    )
    database = deployment.database
    with deployment.runner().store.looking() as replica, database.reading() as connection:
        last, sqlite = replica.seq, database.engine.name == "sqlite"
        if sqlite:  # or all of it would be written twice
            connection.exec_driver_sql("PRAGMA journal_mode = OFF")
            connection.exec_driver_sql("PRAGMA cache_size = -500000")
        connection.exec_driver_sql("BEGIN")
        (index,) = tables.journal.indexes
        index.drop(connection)  # far quicker to build afterwards
        for number in range(1, copies + 1):
            connection.execute(
                copy, {"shift": number * (last - 1), "tag": f".{number}", "last": last}
            )
        index.create(connection)
        replica.seq += copies * (last - 1)
        Journal(connection, "a0").replace_snapshot(replica.seq, state.dumps(replica))
        connection.exec_driver_sql("COMMIT")
        for chore in ["PRAGMA journal_mode = WAL"] if sqlite else ["ANALYZE", "CHECKPOINT"]:
            connection.exec_driver_sql(chore)  # or it would run behind the measurements


def _start_up(config: Path) -> float:
    start = time.perf_counter()
    with _serving(config):
        return time.perf_counter() - start


@contextmanager
def _serving(config: Path) -> Iterator[int]:
    with _listening([*_FOREBANDIT, "serve", "--config", str(config), "--port"]) as port:
        yield port


@contextmanager
def _listening(command: list[str]) -> Iterator[int]:
    port = free_port()
    with subprocess.Popen([*command, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while not _answers(port):
                if server.poll() is not None:
                    raise RuntimeError(f"{command[:4]} stopped")
                time.sleep(0.01)
            yield port
        finally:
            server.kill()


def _answers(port: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            return bool(connection.recv(1))
    except OSError:
        return False


def _in_turns(ports: list[int], requests: int = 1_500) -> list[Load]:
    """One client takes the servers in turn, so all meet the same noise. It spans snapshots."""
    rng, times = np.random.default_rng(0), np.empty((requests, len(ports)))
    head = "POST /v1/agents/a0/decisions HTTP/1.1\r\nHost: localhost\r\n"
    head += "Content-Type: application/json\r\nContent-Length: "
    with ExitStack() as stack:
        links = [stack.enter_context(socket.create_connection(("127.0.0.1", p))) for p in ports]
        for row in times:
            body = json.dumps({"id": secrets.token_hex(6), "context": rng.random(4).tolist()})
            for index in rng.permutation(len(links)):
                start, reply = time.perf_counter(), b""
                links[index].sendall(f"{head}{len(body)}\r\n\r\n{body}".encode())
                while not reply.endswith(b"}") and (more := links[index].recv(65_536)):
                    reply += more
                row[index] = (time.perf_counter() - start) * 1e6
                if not reply.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(reply)
    return [Load(each.mean(), *np.percentile(each, [50, 99, 100])) for each in times.T]


def _under_load(port: int, agents: int = 1, *, outcomes: bool) -> Load:
    command = ["wrk", "-t1", "-c16", "-d2", "-s", str(_HERE / "live_load.lua")]
    command += [f"http://127.0.0.1:{port}", "--", str(agents), "outcomes" if outcomes else "none"]
    output = subprocess.check_output([*command, str(next(_seeds))], text=True)
    *times, errors = map(float, output.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{errors:.0f} requests failed")
    return Load(*times)
