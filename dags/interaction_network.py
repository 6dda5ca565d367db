"""
### Interaction network

Builds and ranks the graph of who reposts, quotes, replies to, mentions or likes whom. It reads the store, and
sends no request. The *Sources* page has a form for it, and the *Links* page draws the graph.

- **The same name again** makes a new edition of that graph.
- **A red `plan_network`** means that there was nothing to build it from, or that the name is another graph's.
- It has no schedule, and there is **no backfill**.
"""

from airflow.sdk import dag

from crowdtrace.features.networks import NetworkOptions
from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS


@dag(schedule=None, params=form(NetworkOptions), doc_md=__doc__, max_active_runs=1, **DAG_DEFAULTS)
def interaction_network() -> None:
    planned = plan.override(task_id="plan_network")("network")
    built = through_the_gate("network", planned, publishes=["links", "node_scores"], collecting=0)
    [planned, built] >> alert_failure.override(trigger_rule="one_failed")()


interaction_network()
