"""A real Prometheus on loopback, back-filled with promtool, for any test that needs one."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest


def counter(start, hourly_rates, every=300):
    """The samples of a counter that grows by each rate a second, for an hour each."""
    points, total = [(start, 0.0)], 0.0
    for hour, rate in enumerate(hourly_rates):
        for offset in range(every, 3601, every):
            total += rate * every
            points.append((start + 3600 * hour + offset, total))
    return points


@contextmanager
def running_prometheus(folder, series):
    """Yields the URL of a server that holds `series`: {'name{label="x"}': [(unix, value), ...]}."""
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("install prometheus and promtool")
    lines = [f"{name} {value} {at}\n" for name, points in series.items() for at, value in points]
    (folder / "samples.txt").write_text("".join(lines) + "# EOF\n")
    (folder / "prometheus.yml").write_text("scrape_configs: []\n")
    fill = "promtool tsdb create-blocks-from --max-block-duration=10000h openmetrics samples.txt db"
    subprocess.run(fill.split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=db"]
    command += ["--storage.tsdb.retention.time=100y", f"--web.listen-address={address}"]
    log = folder / "prometheus.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stderr=output) as server:
        try:
            deadline = time.monotonic() + 60
            while not _ready(address):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            server.kill()


def _ready(address):
    try:
        return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success
    except httpx.TransportError:
        return False
