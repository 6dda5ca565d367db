"""Crowdtrace's DAGs."""

from pydantic import BaseModel

from crowdtrace.maintenance.settings import MaintenanceOptions
from crowdtrace.pipeline.stage import all_stages


def dag_options() -> dict[str, type[BaseModel]]:
    """Each DAG's options model, by its id."""
    of_stages = {stage.dag_id: stage.options for stage in all_stages().values() if stage.dag_id}
    return {**of_stages, "store_maintenance": MaintenanceOptions}


DAG_IDS = tuple(dag_options())
