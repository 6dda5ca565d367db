import json
import os
import subprocess
import sys
from pathlib import Path


def test_permissions_for_other_dags_give_nothing_on_the_pages(home, tmp_path):
    environment = {
        **os.environ,
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.orchestration.per_dag_auth.PerDag",
        "CROWDTRACE_HOME": str(home.path),
    }
    command = [sys.executable, "-m", "tests.orchestration.per_dag_auth"]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    statuses = json.loads(done.stdout.splitlines()[-1])
    reading, deciding = statuses.pop("editor")
    assert reading == 200
    assert deciding not in (403, 405)
    assert statuses == {
        "other team": [403, 403],
        "one of ours": [403, 403],
        "reader who edits another DAG": [200, 403],
    }
