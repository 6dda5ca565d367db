"""Reading the replies of the AT Protocol's servers, for which "not found" is HTTP 400."""

from collections.abc import Callable
from typing import Any, TypeVar

from crowdtrace.net.client import Reply
from crowdtrace.net.errors import TransientError
from crowdtrace.platforms.bluesky import views
from crowdtrace.platforms.protocol import RefusedError, UnavailableError

T = TypeVar("T")

NO_SUCH_ACCOUNT = "Profile not found"
_UNAVAILABLE = {
    "NotFound": "the platform does not show it",
    "AccountTakedown": "the account is taken down or suspended",
    "AccountDeactivated": "the account is deactivated",
}


def read_reply(
    reply: Reply, method: str, parse: Callable[[Reply], T], answers: dict[str, T] | None = None
) -> T:
    """Parse a reply. `answers` has the result for each error, by name or message, that is no failure."""
    try:
        if reply.status == 200:
            return parse(reply)
        body = reply.json()
        error, message = str(body.get("error")), str(body.get("message"))
    except views.MALFORMED as fault:
        raise TransientError(f"the reply to {method} is malformed: {views.fault(fault)}") from fault
    if reply.status == 400:
        for said in (error, message):
            if answers and said in answers:
                return answers[said]
        if error in _UNAVAILABLE:
            raise UnavailableError(_UNAVAILABLE[error])
        if message == NO_SUCH_ACCOUNT:
            raise UnavailableError("there is no such account")
    raise RefusedError(f"the server refused with HTTP {reply.status}: {f'{error}: {message}'[:200]!r}")


def from_json(parse: Callable[[Any], T]) -> Callable[[Reply], T]:
    return lambda reply: parse(reply.json())
