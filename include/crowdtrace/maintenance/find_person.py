"""From what a user typed to one person's id, and all the handles that are theirs."""

import re
import unicodedata
from contextlib import suppress
from urllib.parse import unquote

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.platforms.naming import namings, of_all_platforms
from crowdtrace.platforms.records import MOST_ID_CHARACTERS
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.privacy.erasing.relations import Relation
from crowdtrace.store.connection import reading
from crowdtrace.store.erasure_register import BY_NAME, Person, Register, fold
from crowdtrace.store.sql import Connection, literal
from crowdtrace.store.tables import person_columns

_MOST_NAMED = 10


def person_named(name: str) -> Person:
    """Someone whom web archives name."""
    return Person(BY_NAME, frozenset({" ".join(_tidy(name, "--name").split())}))


def find_person(home: Home, platform: str, typed: str) -> Person:
    """Someone who is not in the data is taken as typed, so that they can be kept out in advance."""
    platform, typed = _tidy(platform, "--platform").lower(), _tidy(typed, "--user")
    register = Register(home)
    with reading(home) as con:
        _define_seen(con, home)
        _check_platform(con, platform, register)
        con.execute(f"CREATE TEMP VIEW people AS FROM seen WHERE platform = {literal(platform)}")
        spellings = _spellings(platform, typed)
        found = _ids_of(con, platform, spellings)
        # Their handle may have passed to someone else since, who must not be erased in their place.
        for name in spellings if register and not any(register.find(platform, one) for one in found) else ():
            if earlier := register.find(platform, name):
                return Person(platform, frozenset({name}), exact=register.hash(name, True) in earlier.ids)
        if len(found) > 1:
            listed = ", ".join(found[:_MOST_NAMED]) + (" and more" if len(found) > _MOST_NAMED else "")
            raise InputError(f"{typed!r} stands for {len(found):,} people: {listed}. Give one of these ids.")
        if not found:
            return Person(platform, frozenset({_unseen(platform, typed, spellings[-1])}))
        twins = _column(con, "SELECT DISTINCT id FROM people WHERE lower(id) = lower(?)", found[0])
        return Person(platform, frozenset(found), _handles_of(con, found[0]), exact=len(twins) > 1)


def _tidy(typed: str, option: str) -> str:
    # Apps wrap handles in invisible direction marks, and they come along when copied.
    kept = "".join(c for c in typed if unicodedata.category(c) != "Cf").strip()
    if not kept.lstrip("@") or len(kept) > MOST_ID_CHARACTERS or not " ".join(kept.split()).isprintable():
        raise InputError(f"{option} takes 1 to {MOST_ID_CHARACTERS:,} printable characters.")
    return unicodedata.normalize("NFC", kept)


def _define_seen(con: Connection, home: Home) -> None:
    """Everyone in the store, and in the batches that it has yet to take."""
    taken = set(_column(con, "SELECT batch_id FROM batches WHERE state IN ('published', 'released')"))
    waiting = [batch for batch in Batch.readable(home) if batch.id not in taken]
    queries = []
    for table, person, handle in person_columns():
        staged = (b.rows(table) for b in waiting if b.seal and table in b.seal.row_counts)
        for rows in (table, *staged):
            queries.append(
                f"SELECT platform, {Relation.of(con, table, rows).person_in(person)} AS id, "
                f"ltrim({handle}::VARCHAR, '@') AS handle, observed_at FROM {rows}"
            )
    con.execute(f"CREATE TEMP VIEW seen AS FROM ({' UNION ALL '.join(queries)}) WHERE id IS NOT NULL")


def _check_platform(con: Connection, platform: str, register: Register) -> None:
    if platform not in {*CONNECTORS, *(erasure.platform for erasure in register.erasures)}:
        known = {*CONNECTORS, *_column(con, "SELECT DISTINCT platform FROM seen")}
        if platform not in known:
            raise InputError(f"There is no platform {platform!r}. The platforms: {', '.join(sorted(known))}.")


def _site_user(platform: str) -> str | None:
    return namings()[platform].site_user if platform in namings() else None


def _spellings(platform: str, typed: str) -> list[str]:
    """As typed, and last as the platform spells it."""
    spellings = [typed, typed.removeprefix("@")]
    if (pattern := _site_user(platform)) and (user := re.fullmatch(pattern, typed)):
        spellings.append(f"{user[1].lower()}/{user[2]}")
    elif platform in CONNECTORS:
        with suppress(InputError):
            spellings.append(CONNECTORS[platform].parse_account(typed))
    elif address := re.fullmatch(r"https?://[^/]+/@?([^/?#]+)/?(?:[?#].*)?", typed):
        spellings.append(unquote(address[1]))
    return spellings


def _ids_of(con: Connection, platform: str, spellings: list[str]) -> list[str]:
    """An exact id comes first: ids can differ only in case, and a handle can look like an id."""
    exact = ", ".join(map(literal, spellings))
    folded = ", ".join(f"lower({literal(name)})" for name in spellings)
    conditions = [f"id IN ({exact})", f"lower(id) IN ({folded})", f"lower(handle) IN ({folded})"]
    if _site_user(platform):
        conditions.append(f"regexp_extract(id, '[^/]*$') IN ({exact})")
    for condition in conditions:
        if found := _column(con, f"SELECT DISTINCT id FROM people WHERE {condition} ORDER BY id"):
            return found
    return []


def _unseen(platform: str, typed: str, name: str) -> str:
    if name.lower().startswith(("http://", "https://")) or (_site_user(platform) and "/" not in name):
        raise InputError(f"Nobody in the data is {typed!r}, and it is no id or handle on {platform}.")
    return name


def _handles_of(con: Connection, person_id: str) -> frozenset[str]:
    """Every handle that the person has had, except those that someone else has had since."""
    query = """SELECT lower(handle) FROM people
        WHERE lower(handle) IN (SELECT lower(handle) FROM people WHERE id = $1)
        GROUP BY 1 HAVING max(observed_at) FILTER (id = $1)
            > coalesce(max(observed_at) FILTER (id != $1 AND lower(id) != lower(handle)), '-infinity')"""
    not_theirs = {fold(person_id), "", *of_all_platforms("placeholder_handles")}
    return frozenset(_column(con, query, person_id)) - not_theirs


def _column(con: Connection, query: str, *parameters: str) -> list[str]:
    return [row[0] for row in con.execute(query, parameters).fetchall()]
