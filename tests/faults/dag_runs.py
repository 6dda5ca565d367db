"""A DAG's own tasks, one after the other in this process, as a scheduler would call and retry them."""

import runpy
from datetime import datetime
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace

from crowdtrace.core.time import utc_now

DAGS = Path(__file__).parents[2] / "dags"


def run_tasks(dag_id, params, notes, note):
    """`note(name, value)` stands for Airflow's database, and `notes` is what earlier tries left in it."""
    from airflow.sdk.execution_time.context import set_current_context

    def keep(name, value):
        note(name, value)
        notes[name] = value

    dag = runpy.run_path(str(DAGS / f"{dag_id}.py"))[dag_id]()
    keep("started", notes.get("started") or utc_now().isoformat())
    dag_run = SimpleNamespace(
        dag_id=dag_id,
        run_id=f"manual__{notes['started']}",
        run_type="manual",
        clear_number=0,
        start_date=datetime.fromisoformat(notes["started"]),
    )
    for task in _in_order(dag):
        for arguments in _instances(task, notes):
            name = " ".join([task.task_id, *map(str, arguments)])
            if f"result {name}" in notes:
                continue
            keep(f"tries {name}", notes.get(f"tries {name}", 0) + 1)
            instance = SimpleNamespace(
                try_number=notes[f"tries {name}"],
                xcom_push=lambda key, value, task=task: keep(f"xcom {task.task_id} {key}", value),
                xcom_pull=lambda task_id, key: notes.get(f"xcom {task_id} {key}"),
            )
            context = {"dag_run": dag_run, "ti": instance, "params": {**dag.params.dump(), **params}}
            with set_current_context(context):
                result = task.python_callable(*arguments)
            keep(f"result {name}", result)


def _in_order(dag):
    order = TopologicalSorter({task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks})
    return [
        task
        for task in map(dag.get_task, order.static_order())
        if hasattr(task, "python_callable") and task.trigger_rule != "one_failed"
    ]


def _instances(task, notes):
    def resolved(value):
        if not hasattr(value, "operator"):
            return value
        name = f"result {value.operator.task_id} "
        return next(result for key, result in notes.items() if f"{key} ".startswith(name))

    if group := task.get_closest_mapped_task_group():
        [batch_ids] = group._expand_input.value.values()
        return [[batch_id] for batch_id in resolved(batch_ids)]
    return [list(map(resolved, task.op_args))]
