"""One collection of an open store, with the user's lists applied, and finding its people by typed names."""

import json
import re
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.people.graph.lists import lists_of, name_key
from crowdtrace.features.people.graph.mends import read_mends
from crowdtrace.features.people.graph.query import tidy
from crowdtrace.features.people.languages import finder_of
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, Parameters, records, scalar

T = TypeVar("T")

_MOST_REMEMBERED = 32
_remembered: dict[Hashable, Any] = {}
_remembering = threading.Lock()


def collection_names(con: Connection) -> list[str]:
    """The one that was last added to comes first."""
    rows = con.execute("SELECT name FROM collections ORDER BY observed_at DESC, name").fetchall()
    return [name for (name,) in rows]


def read_frame(con: Connection, query: str, parameters: Parameters) -> pl.DataFrame:
    return pl.DataFrame(con.sql(query, params=parameters).to_arrow_table())


class Corpus:
    def __init__(self, home: Home, con: Connection, name: str) -> None:
        found = records(con, "FROM collections WHERE lower(name) = lower(?)", [name])
        if not found:
            known = ", ".join(collection_names(con)) or "none"
            raise InputError(f"There is no collection {name!r}. Collections: {known}.")
        self.con = con
        self.name: str = found[0]["name"]
        self.simulated = bool(found[0]["simulated"])
        settings = json.loads(found[0]["settings"] or "{}")
        self.extraction = {"fingerprint": found[0]["fingerprint"], **settings, "finder": finder_of(settings)}
        self.has_distant_pairs = bool(self.extraction.get("whole_sentence"))
        self.mends = read_mends(con, self.name)
        self.lists = lists_of(home, self.name).mended(self.mends)
        self._made = (home.store_file, self.name, found[0]["batch_id"], found[0]["observed_at"])

    def remembered(self, topic: Hashable, work_out: Callable[[], T]) -> T:
        """Keep a result that takes scanning the whole collection, until the collection changes."""
        [size] = self.con.execute("SELECT count(*) FROM co_mentions").fetchall()
        key = (topic, self._made, size)
        with _remembering:
            known = _remembered.get(key)
        result: T = work_out() if known is None else known
        with _remembering:
            _remembered.pop(key, None)
            _remembered[key] = result
            if len(_remembered) > _MOST_REMEMBERED:
                del _remembered[next(iter(_remembered))]
        return result

    @cached_property
    def stored_names(self) -> pl.DataFrame:
        """Each `name` as it was extracted, with its `key` and its number of `mentions` in pairs."""
        return self.remembered("names", self._count_names)

    @cached_property
    def renames(self) -> dict[str, str | None]:
        """The stored names that the lists change. Knowing them keeps case out of the large scans."""
        lists = self.lists
        keys = [*lists.aliases, *lists.stopped, *map(name_key, (*lists.merged, *lists.removed))]
        listed = self.stored_names.filter(pl.col("key").is_in(keys))["name"] if keys else ()
        return {name: person for name in listed if (person := lists.person_for(name)) != name}

    @cached_property
    def rows_without_persons(self) -> int:
        """The rows of earlier releases whose n could change, but cannot be counted again."""
        query = "SELECT count(*) FROM co_mentions WHERE collection = ? AND weight < 0.5 AND persons IS NULL"
        return self.remembered("older rows", lambda: int(scalar(self.con, query, [self.name])))

    def require_distant_pairs(self) -> None:
        if not self.has_distant_pairs:
            raise InputError(
                f"{self.name} holds only the pairs whose names stand close together. For those of whole "
                "sentences, read its archives again with `crowdtrace extract --whole-sentence --replace`."
            )

    def spellings(self, persons: list[str]) -> list[str]:
        """The stored names that can stand for these persons."""
        wanted = set(persons)
        return [*persons, *(name for name, person in self.renames.items() if person in wanted)]

    def _count_names(self) -> pl.DataFrame:
        names = read_frame(
            self.con,
            """SELECT name, sum(mentions)::BIGINT AS mentions FROM (
                SELECT person1 AS name, count(*) AS mentions FROM co_mentions WHERE collection = $1 GROUP BY 1
                UNION ALL
                SELECT person2, count(*) FROM co_mentions WHERE collection = $1 GROUP BY 1
                UNION ALL
                SELECT DISTINCT unnest(persons), 0 FROM co_mentions WHERE collection = $1 AND weight < 0.5
            ) GROUP BY 1""",
            [self.name],
        )
        return names.with_columns(key=pl.Series(list(map(name_key, names["name"])), dtype=pl.String))


@contextmanager
def opened(home: Home, name: str) -> Iterator[Corpus]:
    with reading(home) as con:
        yield Corpus(home, con, name)


def complete(corpus: Corpus, typed: str, most: int = 12) -> list[str]:
    """The people with every typed word in their name or in an alias, the most mentioned first."""
    words = plain_names(pl.Series([typed]))[0].split()
    found = _directory(corpus).filter(True, *(pl.col("plain").str.contains(w, literal=True) for w in words))
    return _ranked(found)[:most]


def similar_to(corpus: Corpus, typed: str, most: int) -> list[str]:
    return complete(corpus, typed, most) or complete(corpus, typed.split()[-1][:4], most)


def nobody_called(corpus: Corpus, typed: str) -> str:
    close = similar_to(corpus, typed, 3)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return f"Nobody in {corpus.name} is called {typed!r}.{hint}"


def recognise(corpus: Corpus, typed: str) -> dict[str, bool]:
    """The person, or the comma-separated persons, that were typed, whatever the case and accents.

    Each comes with whether the collection has them. One that it lacks is given as typed.
    """
    if person := _person(corpus, typed):
        return {person: True}
    parts = {part: _person(corpus, part) for part in filter(None, map(tidy, re.split("[,，、]", typed)))}
    if not any(parts.values()):
        return {typed: False}
    return {person or part: bool(person) for part, person in parts.items()}


def same_but_for_case(typed: str, names: list[str]) -> list[str]:
    listed = pl.Series(names, dtype=pl.String)
    return listed.filter(plain_names(listed) == plain_names(pl.Series([typed]))[0]).to_list()


def _person(corpus: Corpus, typed: str) -> str | None:
    found = _ranked(_directory(corpus).filter(pl.col("plain") == plain_names(pl.Series([typed]))[0]))
    return typed if typed in found else next(iter(found), None)


def _ranked(found: pl.DataFrame) -> list[str]:
    summed = found.group_by("person").agg(pl.sum("mentions"))
    return summed.sort("mentions", "person", descending=[True, False])["person"].head(100).to_list()


def _directory(corpus: Corpus) -> pl.DataFrame:
    def list_people() -> pl.DataFrame:
        paired = corpus.stored_names.filter(pl.col("mentions") > 0)
        stored = paired.select("name", "mentions", person=pl.col("name").replace(corpus.renames))
        # The name that aliases lead to need not be in any archive.
        renamed = stored.filter(pl.col("name") != pl.col("person"))
        own = renamed.with_columns(name="person", mentions=pl.col("mentions") * 0)
        people = pl.concat([stored, own]).drop_nulls()
        return people.select("person", "mentions", plain=plain_names(people["name"]))

    return corpus.remembered(("directory", *corpus.lists.sha256.items()), list_people)


def plain_names(names: pl.Series) -> pl.Series:
    """Without case or accents."""
    unaccented = names.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "")
    return unaccented.str.to_lowercase().str.replace_all("’", "'")
