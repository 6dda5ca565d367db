"""All of Airflow is killed on one machine in the middle of a task, and started again."""

import threading

import pytest

from crowdtrace.orchestration.launcher import running_airflow
from tests.faults.servers import once
from tests.orchestration.rest import start, tries, wait_for
from tests.processes import kill_all


@pytest.mark.faults
def test_a_run_goes_on_after_the_scheduler_is_killed(rehearsed, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE", "False")
    rehearsal, killed = rehearsed("crawl"), threading.Event()
    home = rehearsal.home(tmp_path / "home")
    with running_airflow(home, 0) as airflow, airflow.api() as api:

        def lose_power():
            for process in reversed(airflow.processes.values()):
                kill_all(process)
            killed.set()

        rehearsal.server.misbehave(once(lose_power), after=rehearsal.requests // 2)
        start(api, "ranked_crawl", "cut")
        assert killed.wait(600)
    rehearsal.server.behave()
    rehearsal.check_sound(home)
    with running_airflow(home, 0) as airflow, airflow.api() as api:
        assert wait_for(api, 1, "ranked_crawl") == {"success": 1}
        assert ("crawl.collect", "success", 2) in tries(api, "ranked_crawl", "cut")
    rehearsal.check_complete(home)
