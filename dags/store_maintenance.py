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

from datetime import timedelta

from airflow.sdk import chain, dag

from crowdtrace.maintenance.settings import MaintenanceOptions
from crowdtrace.orchestration.alert_tasks import alert_failure, alert_timeout
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.maintenance_tasks import back_up, check_freshness, clear, expire, snapshot
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, NO_BACKFILLS, daily_at


@dag(
    schedule=daily_at(hour=8),
    params=form(MaintenanceOptions),
    doc_md=__doc__,
    allowed_run_types=NO_BACKFILLS,
    max_active_runs=1,
    # A task that hangs where its own timeout cannot interrupt it must not cost the next night.
    dagrun_timeout=timedelta(hours=23),
    on_failure_callback=alert_timeout,
    **DAG_DEFAULTS,
)
def store_maintenance() -> None:
    upkeep = [
        clear(),
        back_up.override(trigger_rule="all_done")(),
        # Nothing is removed on a night without its backup.
        expire.override(trigger_rule="none_failed")(),
        snapshot.override(trigger_rule="all_done")(),
    ]
    chain(*upkeep)
    [*upkeep, check_freshness()] >> alert_failure.override(trigger_rule="one_failed")()


store_maintenance()
