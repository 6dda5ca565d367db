"""Calling Weibo's commercial API, which reports errors as codes in the body, whatever the HTTP status."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import QuotaError, TokenError, TransientError
from crowdtrace.platforms.json_api import Json, ask
from crowdtrace.platforms.lookup import Absence, Evidence
from crowdtrace.platforms.protocol import RefusedError, UnavailableError

T = TypeVar("T")

NO_SUCH_ACCOUNT = "there is no such account"
_NO_SUCH_USER = 20003
_ABSENCES: dict[int, Absence] = {20101: "does not exist", 20112: "permission denied"}
_BUSY = {10001, 10002, 10003, 10009, 10010, 10011, 21331}
_RATE_LIMITS = {10022, 10023, 10024}
_BAD_TOKEN = {10006, 10013, 21301, 21314, 21315, 21316, 21317, 21319, 21327, 21332}
# These say "permission denied" too, but of the app and not of a post.
_APP_NOT_ALLOWED = {10005, 10014, 21321, 21337}


class AbsentError(UnavailableError):
    def __init__(self, absence: Absence) -> None:
        super().__init__(f'Weibo answers "{absence}"')
        self.absence: Absence = absence


class NotApprovedError(RefusedError):
    """The app may not make a call that Weibo approves apart from the rest, and that a run can do without."""


class WeiboApi:
    def __init__(self, client: HttpClient, base_url: str) -> None:
        self._client = client
        self._base_url = base_url.removesuffix("/2")

    async def call(
        self,
        method: str,
        parse: Callable[[Json, datetime], T],
        evidence: Evidence | None = None,
        *,
        optional: bool = False,
        **params: object,
    ) -> T:
        def read(reply: Reply) -> T:
            body = reply.json()
            if "error_code" in body:
                raise _error(method, int(body["error_code"]), str(body.get("error"))[:200], optional)
            if reply.status != 200:
                raise RefusedError(f"the server refused with HTTP {reply.status}")
            return parse(body, reply.received_at)

        return await ask(self._client, f"{self._base_url}/2/{method}.json", params, read, evidence)


def _error(method: str, code: int, message: str, optional: bool) -> Exception:
    said = f"error {code}, {message!r}"
    if code in _ABSENCES:
        return AbsentError(_ABSENCES[code])
    if code == _NO_SUCH_USER:
        return UnavailableError(NO_SUCH_ACCOUNT)
    if code in _BAD_TOKEN:
        return TokenError(f"Weibo says that the token is expired or invalid ({said})")
    if code in _APP_NOT_ALLOWED and optional:
        return NotApprovedError(f"Weibo has not approved the token's app for {method}")
    if code in _APP_NOT_ALLOWED:
        return TokenError(
            f"the token's app may not call {method} ({said}). It needs access to Weibo's commercial API"
        )
    if code in _RATE_LIMITS:
        return QuotaError(f"Weibo says that the allowance of requests is spent ({said})")
    return (TransientError if code in _BUSY else RefusedError)(f"Weibo answered with {said}")
