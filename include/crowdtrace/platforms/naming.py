"""How each platform names people and posts. Privacy code reads this, so it loads no connector."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import get_args

from crowdtrace.core.settings import Platform

_WITHOUT_CONNECTOR = ("stackexchange",)


@dataclass(frozen=True)
class Naming:
    """Each platform's `__init__.py` has one, as NAMING. Its patterns must suit Python, DuckDB and polars."""

    # Its sites, media servers and link shorteners. A link to one of them may lead to a person.
    hosts: tuple[str, ...] = ()
    # The sites whose profiles are at SITE/USER, and patterns for what may stand before USER.
    profile_hosts: tuple[str, ...] = ()
    profile_paths: tuple[str, ...] = ()
    # Patterns for what stands between any server and USER, in the address of the profile of USER@SERVER.
    server_paths: tuple[str, ...] = ()
    # Whether an id or a handle with a dot or a colon in it is the same account wherever it is written.
    has_global_names: bool = False
    # Its users' ids are SCHEME:METHOD:ID, and its posts' ids SCHEME://PATH.
    id_schemes: tuple[str, ...] = ()
    post_schemes: tuple[str, ...] = ()
    # A domain with one of these endings is a handle, and no web site.
    handle_endings: tuple[str, ...] = ()
    # Handles that the platform shows for many accounts.
    placeholder_handles: tuple[str, ...] = ()
    # Patterns for a post's id, whose group is the id of its account.
    post_ids: tuple[str, ...] = ()
    # Patterns for the markup of a mention, whose first number is the user's id.
    mention_tags: tuple[str, ...] = ()
    # What the platform writes in a post that has no words of its own.
    stock_texts: tuple[str, ...] = ()
    # Whether an account that its owner is deleting shows as suspended.
    shows_leavers_as_suspended: bool = False
    # Where each site numbers its own users: a pattern for a profile's address, with the site and the number.
    site_user: str | None = None


@cache
def namings() -> dict[str, Naming]:
    names = (*get_args(Platform), *_WITHOUT_CONNECTOR)
    return {name: import_module(f"crowdtrace.platforms.{name}").NAMING for name in names}


def of_all_platforms(field: str) -> tuple[str, ...]:
    return tuple(value for naming in namings().values() for value in getattr(naming, field))


def platforms_with(field: str) -> tuple[str, ...]:
    return tuple(name for name, naming in namings().items() if getattr(naming, field))
