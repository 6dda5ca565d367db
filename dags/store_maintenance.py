"""
### Store maintenance

Each night: clears old staged batches and logs, backs the store up, applies your retention periods, renews the
snapshot for notebooks and SQL clients, and checks that every source is still being collected.

- **A red `check_freshness`** means that a source was not harvested, or not watched, for too long. Its log
  names the source and the gap.
- **A red `back_up`** is usually a full disk. Retention then removes nothing.
- **Nothing collected is removed** unless `crowdtrace.yaml` has a `retention` period. Tick *Dry run* to count
  what one would remove.
- There is **no backfill**.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import chain, dag

from crowdtrace.orchestration.maintenance_tasks import (
    MAINTENANCE_DAG,
    MAINTENANCE_FORM,
    back_up,
    check_freshness,
    clear,
    expire,
    snapshot,
)
from crowdtrace.orchestration.tasks import daily_at


@dag(schedule=daily_at(hour=8), params=MAINTENANCE_FORM, doc_md=__doc__, **MAINTENANCE_DAG)
def store_maintenance() -> None:
    upkeep = [clear(), back_up(), expire(), snapshot()]
    chain(*upkeep)
    # Most steps run whatever became of the one before, and this makes the run fail all the same.
    [*upkeep, check_freshness()] >> EmptyOperator(task_id="done", trigger_rule="none_failed")


store_maintenance()
