"""Finding a source's token. Settings, plans and batches only name the place where it is kept."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import urlsplit

from crowdtrace.core.settings import Source
from crowdtrace.net.credential import Credential
from crowdtrace.net.errors import TokenError
from crowdtrace.platforms.protocol import Connector

ConnectionToken = Callable[[str], str | None]

# No platform issues a shorter one, and removing a short word from replies would damage posts.
_TOKEN = re.compile(r"[\w.~+/=|-]{16,2000}", re.ASCII)
_connections: ContextVar[ConnectionToken | None] = ContextVar("connections", default=None)


class OnlyInAirflowError(TokenError):
    pass


@contextmanager
def reading_connections(read: ConnectionToken) -> Iterator[None]:
    """For a task or a page, which alone can reach Airflow's Connections."""
    before = _connections.set(read)
    try:
        yield
    finally:
        _connections.reset(before)


def credential_for(source: Source, connector: type[Connector], server: str) -> Credential | None:
    if not (source.has_token or connector.capabilities.token == "required"):
        return None
    return Credential(
        server, lambda: _find(source, connector, server), place_of_token(source), connector.token_parameter
    )


def place_of_token(source: Source) -> str:
    if source.token_connection and (_connections.get() or not source.token_env):
        return f"the password of the Airflow Connection {source.token_connection}"
    return f"the variable {source.token_env}"


def _find(source: Source, connector: type[Connector], server: str) -> str:
    read, place = _connections.get(), place_of_token(source)
    if source.token_connection and read:
        found = read(source.token_connection)
    elif source.token_env:
        found = os.environ.get(source.token_env)
    elif source.token_connection:
        raise OnlyInAirflowError(
            f"only a DAG can read {place}. For commands, give the source a `token_env` as well"
        )
    else:
        raise TokenError(
            f"{connector.capabilities.title} needs a token. Put it in an environment variable, and give "
            "that variable's name as the source's `token_env`, or paste it on the Sources page"
        )
    return checked_token(found, place, server)


def checked_token(found: str | None, place: str, server: str) -> str:
    """The token without what gets copied along with it. Raises TokenError if it cannot go to the server."""
    address = urlsplit(server)
    token = re.sub(r"(?i)^(bearer|oauth2) +", "", (found or "").strip().strip("\"'"))
    if not token:
        raise TokenError(f"there is no token in {place}. Put one there")
    if not _TOKEN.fullmatch(token):
        raise TokenError(f"{place} holds something other than a token. Put the token there, whole and alone")
    if address.scheme != "https" and address.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise TokenError("a token is not sent unencrypted. Give a `base_url` that begins with https")
    return token
