"""The pages, behind Airflow's login and with its permissions."""

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import FastAPI, HTTPException

from crowdtrace.ui._access import Visitor
from crowdtrace.ui._app import create_app


def create_airflow_app(airflow_path: str) -> FastAPI:
    return create_app(_identify, login_url=f"{airflow_path}/api/v2/auth/login")


def _identify(user: GetUserDep) -> Visitor:
    """Whoever may see DAGs may read the pages, and whoever may edit them may decide on batches."""
    manager = get_auth_manager()
    if not manager.is_authorized_dag(method="GET", user=user):
        raise HTTPException(403, "These pages are for users who may see DAGs.")
    return Visitor(user.get_name(), may_change=manager.is_authorized_dag(method="PUT", user=user))
