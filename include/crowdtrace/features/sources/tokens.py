"""Where the browser may have a token sent.

A token goes only to its source's server. So it is enough to guard each pairing of a token with a server as it
is saved: every run, and the Test button, uses saved sources alone.
"""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.platforms.registry import server_of
from crowdtrace.web.toolkit.scheduler import Scheduler, SchedulerError

_OWN_CONNECTION = re.compile("crowdtrace_token_[0-9a-f]{12}")


@dataclass(frozen=True)
class Pairing:
    connection_id: str
    server: str

    @property
    def consent(self) -> str:
        """What the ticked box sends. It is no consent to another Connection, or to another server."""
        return f"{self.connection_id} {self.server}"


def new_connection_id() -> str:
    """No token is ever overwritten: a planned batch, or another source, may send that one elsewhere."""
    return f"crowdtrace_token_{secrets.token_hex(6)}"


def new_pairing(home: Home, source: Source) -> Pairing | None:
    """The source's Connection and server, unless a source already sends that token to that server."""
    wanted = (source.token_connection, server_of(source))
    known = {(other.token_connection, server_of(other)) for other in home.settings.sources}
    return (
        Pairing(source.token_connection, wanted[1])
        if source.token_connection and wanted not in known
        else None
    )


def moves_variable(before: Source | None, source: Source) -> bool:
    """Whether a token from the environment would go to a new server. Only the host's owner may allow that."""
    was = before and (before.token_env, server_of(before))
    return bool(source.token_env) and was != (source.token_env, server_of(source))


def is_pasted(connection_id: str | None) -> bool:
    return bool(_OWN_CONNECTION.fullmatch(connection_id or ""))


def forget_token(home: Home, connection_id: str | None, scheduler: Scheduler) -> None:
    """Delete a Connection that this page made, if no source names it and the visitor's role allows it."""
    in_use = any(source.token_connection == connection_id for source in home.settings.sources)
    if connection_id and is_pasted(connection_id) and not in_use:
        with suppress(SchedulerError):
            scheduler.delete_connection(connection_id)
