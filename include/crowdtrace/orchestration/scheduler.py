"""The pages' way to Airflow: its REST API, called within the API server's own process, as the visitor."""

from datetime import date, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

import anyio
import anyio.from_thread
import httpx
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import BaseAuthManager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import ConnectionDetails
from airflow.configuration import conf as airflow_conf
from airflow.models.connection import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from starlette.requests import Request

from crowdtrace.web.toolkit.scheduler import Progress, SchedulerError, describe_backfill

_LATEST_RUNS = 5
# Creating a long backfill takes minutes.
_WAIT_SECONDS = {"GET": 60, "POST": 600}
_DAYS_AT_ONCE = 4
_OVER = ("success", "failed", "skipped", "upstream_failed", "removed")


class AirflowScheduler:
    def __init__(self, request: Request, user: BaseUser, airflow_path: str) -> None:
        self._request, self._user, self._airflow_path = request, user, airflow_path

    def start(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> None:
        asked = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        self._call("POST", f"dags/{dag_id}/dagRuns", f"start {dag_id}", allow=409, json=asked)
        self.resume(dag_id)

    def backfill(self, dag_id: str, first: date, last: date, conf: dict[str, Any]) -> None:
        asked = {
            "dag_id": dag_id,
            "from_date": f"{first}T00:00:00Z",
            "to_date": f"{last}T23:59:59Z",
            "dag_run_conf": conf,
            # A day that has a run, perhaps for another source, would be passed over.
            "reprocess_behavior": "completed",
            "max_active_runs": _DAYS_AT_ONCE,
        }
        self._call("POST", "backfills", f"backfill {dag_id}", json=asked)
        self.resume(dag_id)

    def runs(self, run_id_start: str) -> list[Progress]:
        found = self._get("dags/~/dagRuns", run_id_pattern=run_id_start, order_by="-id", limit=_LATEST_RUNS)
        return [self._progress(run) for run in found["dag_runs"]]

    def last_backfill(self, dag_id: str) -> Progress | None:
        for backfill in self._get("backfills", dag_id=dag_id, order_by="-id", limit=1)["backfills"]:
            days = {"logical_date_gte": backfill["from_date"], "logical_date_lte": backfill["to_date"]}
            waiting, succeeded, failed = (
                self._get(f"dags/{dag_id}/dagRuns", **days, run_type="backfill", state=states, limit=1)[
                    "total_entries"
                ]
                for states in (["queued", "running"], "success", "failed")
            )
            first, last = (date.fromisoformat(backfill[end][:10]) for end in ("from_date", "to_date"))
            return Progress(
                dag_id,
                None,
                "running" if waiting else "success" if succeeded and not failed else "failed",
                backfill["dag_run_conf"] or {},
                datetime.fromisoformat(backfill["created_at"]),
                f"dags/{dag_id}/runs?run_type=backfill",
                succeeded + failed,
                waiting + succeeded + failed,
                describe_backfill(first, last, waiting, succeeded, failed),
            )
        return None

    def is_paused(self, dag_id: str) -> bool:
        return bool(self._call("GET", f"dags/{dag_id}", f"find {dag_id}", allow=404).json().get("is_paused"))

    def resume(self, dag_id: str) -> None:
        if self.is_paused(dag_id):
            self._call("PATCH", f"dags/{dag_id}", f"resume {dag_id}", json={"is_paused": False})

    def may_edit_connection(self, connection_id: str) -> bool:
        details = ConnectionDetails(conn_id=connection_id, team_name=_team_of(connection_id))
        return self._auth.is_authorized_connection(method="PUT", details=details, user=self._user)

    def keep_token(self, connection_id: str, token: str, description: str) -> None:
        asked = {"connection_id": connection_id, "conn_type": "generic", "description": description}
        try:
            self._call("POST", "connections", "add a Connection", json={**asked, "password": token})
        except SchedulerError as error:
            # A refusal may quote the request.
            raise SchedulerError(str(error).replace(token, "…")) from None

    def read_token(self, connection_id: str) -> str | None:
        try:
            token: str | None = Connection.get_connection_from_secrets(connection_id).password
        except AirflowNotFoundException:
            return None
        return token

    def delete_connection(self, connection_id: str) -> None:
        self._call("DELETE", f"connections/{connection_id}", "delete a Connection", allow=404)

    @property
    def _auth(self) -> BaseAuthManager[Any]:
        return get_auth_manager()

    @cached_property
    def _login(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._auth.generate_jwt(self._user)}"}

    def _progress(self, run: dict[str, Any]) -> Progress:
        dag_id, run_id = run["dag_id"], quote(run["dag_run_id"], safe="")
        path, tasks = f"dags/{dag_id}/dagRuns/{run_id}/taskInstances", []
        if run["state"] != "success":
            tasks = self._get(path, limit=100, order_by="start_date")["task_instances"]
        running = ", ".join(dict.fromkeys(task["task_id"] for task in tasks if task["state"] == "running"))
        failed = next((task for task in tasks if task["state"] == "failed"), None)
        return Progress(
            dag_id,
            run["dag_run_id"],
            run["state"],
            run["conf"] or {},
            datetime.fromisoformat(run["run_after"]),
            f"dags/{dag_id}/runs/{run_id}",
            sum(task["state"] in _OVER for task in tasks),
            len(tasks),
            self._why(path, failed) if failed else running and f"Now: {running}.",
        )

    def _why(self, tasks_path: str, task: dict[str, Any]) -> str:
        """The last error that our own code logged in the task."""
        path = f"{tasks_path}/{task['task_id']}/logs/{task['try_number']}"
        log = self._call("GET", path, "read a log", allow=403, params={"map_index": task["map_index"]})
        errors = [
            line["event"]
            for line in log.json().get("content", [])
            if line.get("level") == "error" and str(line.get("logger")).startswith("crowdtrace")
        ]
        return str(errors[-1]) if errors else f"The task {task['task_id']} failed. Its log says why."

    def _get(self, path: str, **query: Any) -> Any:
        return self._call("GET", path, "list the runs", params=query).json()

    def _call(self, method: str, path: str, purpose: str, allow: int = 0, **options: Any) -> httpx.Response:
        """From one of the server's threads. `allow` is a status that is no failure."""
        transport = httpx.ASGITransport(self._request.scope["airflow"], raise_app_exceptions=False)
        url = f"{self._request.url.scheme}://{self._request.url.netloc}{self._airflow_path}/api/v2/{path}"
        headers = {**self._login, "Accept": "application/json", "Accept-Encoding": "identity"}

        async def send() -> httpx.Response:
            async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
                with anyio.fail_after(_WAIT_SECONDS.get(method, 60)):
                    return await client.request(method, url, headers=headers, **options)

        try:
            reply = anyio.from_thread.run(send)
        except TimeoutError:
            raise SchedulerError(f"Airflow did not answer in time when asked to {purpose}.") from None
        if reply.is_success or reply.status_code == allow:
            return reply
        if reply.status_code == 403:
            raise SchedulerError(f"Your role in Airflow does not let you {purpose}.")
        detail = reply.json().get("detail") if reply.is_client_error else "its log says why"
        raise SchedulerError(f"Airflow did not {purpose}: {str(detail).rstrip('.')}.")


def _team_of(connection_id: str) -> str | None:
    has_teams = airflow_conf.getboolean("core", "multi_team", fallback=False)
    return Connection.get_team_name(connection_id) if has_teams else None
