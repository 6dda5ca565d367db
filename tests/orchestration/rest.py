"""Starting and following runs through Airflow's REST API."""

import time
from collections import Counter

from crowdtrace.core.files import owner_only_files

_PRELOAD = """
import gc, sys
if "scheduler" in sys.argv:
    import great_expectations, polars
    from crowdtrace.features.deletions import plan, round, verdicts
    from crowdtrace.features.evaluation import accounts, network
    from crowdtrace.features.posts import crawl, harvest
    from crowdtrace.pipeline import gate, stage
    from crowdtrace.store.schema import column_types
    stage.all_stages(), column_types()
    gc.freeze()
gc.set_threshold(100_000)
"""


def preload_tasks(home):
    """Tasks are forked from the scheduler, so what it has imported costs them nothing."""
    with owner_only_files():
        (home.folder("airflow", "config") / "airflow_local_settings.py").write_text(_PRELOAD)


def wait_for(api, count, dag_id="~", **filters):
    for _ in range(2400):
        listed = api.get(f"/api/v2/dags/{dag_id}/dagRuns", params={"limit": 100, **filters})
        states = [run["state"] for run in listed.raise_for_status().json()["dag_runs"]]
        if len(states) == count and set(states) <= {"success", "failed"}:
            return Counter(states)
        time.sleep(0.75)
    raise AssertionError(states)


def start(api, dag_id, run_id, **conf):
    asked = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
    api.post(f"/api/v2/dags/{dag_id}/dagRuns", json=asked).raise_for_status()


def trigger(api, dag_id, run_id, **conf):
    start(api, dag_id, run_id, **conf)
    [state] = wait_for(api, 1, dag_id, run_id_pattern=run_id)
    return state


def log_of(api, dag_id, run_id, task_id, map_index=-1, attempt=1):
    path = f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/logs/{attempt}"
    return api.get(path, params={"map_index": map_index}).raise_for_status().text


def tries(api, dag_id, run_id):
    """For each task that ran, its state and how often it was tried."""
    listed = api.get(f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/taskInstances").raise_for_status().json()
    return [(task["task_id"], task["state"], task["try_number"]) for task in listed["task_instances"]]
