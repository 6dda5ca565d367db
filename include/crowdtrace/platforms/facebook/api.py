"""Calling Facebook's Graph API, which reports errors as codes in the body and usage in headers."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import QuotaError, TokenError, TransientError
from crowdtrace.platforms.bluesky.views import MALFORMED
from crowdtrace.platforms.json_api import Json, ask
from crowdtrace.platforms.lookup import Evidence
from crowdtrace.platforms.protocol import RefusedError, UnavailableError

T = TypeVar("T")

_BUSY = {1, 2}
_THROTTLED = {4, 17, 32, 341, 613, 80001}
_BAD_TOKEN = {102, 104, 190}
_NOT_PERMITTED = {3, 10, *range(200, 300)}
_NO_SUCH_NAME = 803
# Facebook counts refused requests too, so going on past its limit puts off the renewal.
_STOP_AT_PERCENT = 95


class GraphApi:
    def __init__(self, client: HttpClient, base_url: str) -> None:
        self._client = client
        self._base_url = base_url
        self._used_percent = 0.0

    async def call(
        self,
        node: str,
        edge: str,
        parse: Callable[[Json, datetime], T],
        evidence: Evidence | None = None,
        **params: object,
    ) -> T:
        def read(reply: Reply) -> T:
            self._used_percent = _used_percent(reply.headers)
            body = reply.json()
            if "error" in body:
                raise _error(body["error"], "post" if "_" in node else "account")
            if reply.status != 200:
                raise RefusedError(f"the server refused with HTTP {reply.status}")
            return parse(body, reply.received_at)

        if self._used_percent >= _STOP_AT_PERCENT:
            raise QuotaError(
                f"Facebook says that {self._used_percent:.0f}% of the allowance is used. Wait until it is "
                "renewed, and set `requests_per_day` to stay within it"
            )
        url = f"{self._base_url}/{quote(node, safe='')}/{edge}".rstrip("/")
        return await ask(self._client, url, params, read, evidence)


def _error(error: Json, subject: str) -> Exception:
    code, message = int(error["code"]), str(error.get("message"))
    said = f"error {code}, {message[:200]!r}"
    if code in _BAD_TOKEN:
        return TokenError(f"Facebook says that the token is expired or invalid ({said})")
    if code in _THROTTLED:
        return QuotaError(f"Facebook says that the allowance of requests is spent ({said})")
    # A deleted post gets either code, in words that cover a missing permission as well.
    missing = code in (10, 100) and (error.get("error_subcode") == 33 or "does not exist" in message)
    if missing or code == _NO_SUCH_NAME:
        return UnavailableError(f"there is no such {subject}, or the token may not read it")
    if code in _NOT_PERMITTED:
        return RefusedError(
            f"the token may not read this {subject} ({said}). Use the Page's own token, with "
            "pages_read_engagement and pages_read_user_content"
        )
    passing = code in _BUSY or error.get("is_transient")
    return (TransientError if passing else RefusedError)(f"Facebook answered with {said}")


def _used_percent(headers: Mapping[str, str]) -> float:
    """The fullest of the allowances that a reply reports. An unreadable header counts as absent."""
    allowances: list[Any] = []
    with suppress(*MALFORMED):
        allowances.append(json.loads(headers["x-app-usage"]))
    with suppress(*MALFORMED):
        allowances += [
            use for uses in json.loads(headers["x-business-use-case-usage"]).values() for use in uses
        ]
    with suppress(*MALFORMED):
        measures = ("call_count", "total_time", "total_cputime")
        return max(float(allowance.get(name, 0)) for allowance in allowances for name in measures)
    return 0
