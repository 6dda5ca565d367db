"""Keeping Airflow's API server from locking itself out of a SQLite database.

Airflow writes the audit log of a user's request on its event loop. If another request holds SQLite's write
lock just then, the loop waits for it, and that request waits for the loop in order to commit. The UI and
all tasks stand still until the wait times out. So the requests that can write take turns.
"""

import asyncio

from airflow.configuration import conf
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp


def serialising_writes(app: ASGIApp, pages_path: str) -> ASGIApp:
    if not conf.get_mandatory_value("database", "sql_alchemy_conn").startswith("sqlite"):
        return app
    turn = asyncio.Lock()

    async def take_turn(request: Request, call_next: RequestResponseEndpoint) -> Response:
        # Our pages may wait long for the store. They write through Airflow's API, which takes its turn.
        if request.method in ("GET", "HEAD") or request.url.path.startswith(f"{pages_path}/"):
            return await call_next(request)
        # A client that is slow to send must not hold the turn.
        await request.body()
        async with turn:
            return await call_next(request)

    return BaseHTTPMiddleware(app, take_turn)
