"""
### File import

Takes a file that was uploaded on the *Sources* page through the quality gate: a table of posts, a Weiboscope
file, a graph or web archives. Start it there, under *Uploads*, where you first see how the file is read.

- **A red `plan_upload`** means that the file was refused, and its log says why. Nothing was stored.
- **A red `audit`** means that the batch is held and nothing of it was published. The run's *Quality report*
  tab says why, and lets you release or reject it.
- It has no schedule, and there is **no backfill**.
"""

from airflow.sdk import dag

from crowdtrace.features.imports import UploadOptions
from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import conclude, plan_upload, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS


# One at a time, so that a second run finds that the first has imported the same file.
@dag(schedule=None, params=form(UploadOptions), doc_md=__doc__, max_active_runs=1, **DAG_DEFAULTS)
def file_import() -> None:
    planned = plan_upload()
    imported = through_the_gate("import", planned, publishes=[], collecting=1, reads_the_home=True)
    summary = conclude.override(task_id="summarise", trigger_rule="all_done")("plan_upload")
    imported >> summary
    [planned, imported, summary] >> alert_failure.override(trigger_rule="one_failed")()


file_import()
