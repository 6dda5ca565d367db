import signal
import subprocess
from itertools import takewhile

import psutil
import pytest

from benchmarks.demo_start import logged_in
from crowdtrace.core.home import Home
from tests.support import CROWDTRACE, cli, query


@pytest.mark.slow
def test_the_demo_fills_the_store_listens_on_loopback_and_stops_on_ctrl_c(home):
    command = [CROWDTRACE, "--home", home.path, "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            with logged_in(demo.stdout) as client:
                assert "[Simulated]" in client.get("/crowdtrace/posts").text
                assert "Removed by moderators" in client.get("/crowdtrace/deletions").text
                assert client.get("/api/v2/dags/~/dagRuns").json()["dag_runs"] == []
            said = "".join(takewhile(lambda line: "Query it" not in line, demo.stdout))
            assert "The demo is ready: its first runs went as they should" in said
            family = [psutil.Process(demo.pid), *psutil.Process(demo.pid).children(recursive=True)]
            ours = {process.pid for process in family}
            listening = [c for c in psutil.net_connections() if c.pid in ours and c.status == "LISTEN"]
            assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
            assert "already running" in cli(home, "demo", "--check", check=False).stderr
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert not [process for process in family if process.is_running() and process.status() != "zombie"]
    states = "SELECT DISTINCT stage, state, simulated FROM batches"
    assert set(query(Home(home.path / "demo"), states)) >= {
        ("harvest", "published", True),
        ("harvest", "held", True),
        ("crawl", "published", True),
    }
