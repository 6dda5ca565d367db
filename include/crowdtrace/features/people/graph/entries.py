"""Querying entries, for a graph or a collection's profile.

An entry is one <person1><pattern><person2> in one sentence.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from crowdtrace.core.time import to_instant
from crowdtrace.core.version import code_version
from crowdtrace.features.people.graph.corpus import Corpus, read_frame
from crowdtrace.features.people.graph.query import Counting, GraphQuery, tidy
from crowdtrace.store.sql import records

# What makes two sightings the same entry.
ENTRY = "sentence_hash, person1, person2, pattern"
# This leaves no ties between entries that differ, so a sample is the same every time.
_ORDER = ("captured_at", "key", "weight")
_MOST_ENTRIES_REMEMBERED = 100_000


@dataclass(frozen=True)
class Entries:
    # source and target (in alphabetical order), source_first, pattern, weight and day.
    rows: pl.DataFrame
    # More than there are rows, if those are a sample.
    matching: int


class Selection:
    """Builds the SQL for a query, and collects the parameters that it refers to."""

    def __init__(self, corpus: Corpus, query: GraphQuery) -> None:
        self.parameters: dict[str, object] = {}
        self._corpus = corpus
        self._query = query
        if corpus.renames:
            # An empty name marks a stopped one, as a join gives null for those that are not listed.
            renamed = {"stored": list(corpus.renames), "person": [p or "" for p in corpus.renames.values()]}
            corpus.con.register("renamed", pl.DataFrame(renamed).to_arrow())

    def bind(self, value: object) -> str:
        self.parameters[name := f"p{len(self.parameters)}"] = value
        return f"${name}"

    def pairs_with(self, persons: list[str]) -> str:
        names = self.spellings(persons)
        return f"person1 IN {names} OR person2 IN {names}"

    def spellings(self, persons: list[str]) -> str:
        names = self._corpus.spellings(persons)
        if len(names) > 50:
            return f"(SELECT unnest({self.bind(names)}))"
        return f"({', '.join(map(self.bind, names))})"

    def sightings(self, condition: str = "true", *more_columns: str) -> str:
        """The stored rows of any date that meet the condition and have the pattern, as they are mended."""
        condition = f"collection = {self.bind(self._corpus.name)} AND ({condition})"
        if not self._query.whole_sentence:
            condition += " AND distant IS NOT true"
        rows = f"""SELECT rowid AS place,
                * REPLACE (coalesce(written1, person1) AS written1, coalesce(written2, person2) AS written2)
            FROM co_mentions WHERE {condition}"""
        if self._corpus.renames:
            rows = _renamed(rows)
            if self._query.whole_sentence:
                rows = _without_repeated_pairs(rows)
        expression = _pattern_expression(self._query.pattern)
        matches = f"regexp_matches(pattern, {self.bind(expression)})" if expression else "true"
        columns = ", ".join((ENTRY, "weight", "captured_at", *more_columns))
        return f"SELECT {columns} FROM ({rows}) WHERE {matches}"

    def entries(self, sightings: str, kept: str = ENTRY) -> str:
        """SQL for the entries that count. A sentence counts once, at its first capture."""
        query = self._query
        if query.counting == "sentences":
            sightings = f"""SELECT {kept}, max(weight) AS weight, min(captured_at) AS captured_at
                FROM ({sightings}) GROUP BY ALL"""
        bounds = {"weight >=": query.min_weight, "captured_at >=": query.since, "captured_at <": query.until}
        conditions = [f"{test} {self.bind(value)}" for test, value in bounds.items() if value]
        return f"FROM ({sightings}) WHERE {' AND '.join(conditions) or 'true'}"


def _renamed(rows: str) -> str:
    """n falls by one for each of a sentence's persons who is left out, or has become another of them."""
    return f"""FROM (
        SELECT m.* REPLACE (
            coalesce(a.person, person1) AS person1, coalesce(b.person, person2) AS person2,
            if(fewer IS NULL, weight, 1 / greatest(2, round(1 / weight) - fewer)) AS weight)
        FROM ({rows}) m
        LEFT JOIN renamed a ON a.stored = person1 LEFT JOIN renamed b ON b.stored = person2
        LEFT JOIN (
            SELECT key, count(*) - count(DISTINCT nullif(coalesce(person, name), '')) AS fewer
            FROM (
                SELECT DISTINCT hash(persons) AS key, unnest(persons) AS name FROM ({rows}) WHERE weight < 0.5
            ) LEFT JOIN renamed ON stored = name
            GROUP BY key HAVING fewer > 0
        ) ON key = hash(persons)
    ) WHERE person1 != person2 AND person1 != '' AND person2 != ''"""


def _without_repeated_pairs(rows: str) -> str:
    """Two persons have a distant pair only if their sentence has no nearer one, also after a merge."""
    return f"""FROM ({rows}) QUALIFY distant IS NOT true OR 1 = rank() OVER (
        PARTITION BY capture_id, sentence_hash, least(person1, person2), greatest(person1, person2)
        ORDER BY distant IS true, length(pattern), pattern, person1)"""


def read_entries(corpus: Corpus, query: GraphQuery) -> Entries:
    """Past `max_entries`, take even steps through them in order of time, which keeps the span's shape."""
    read = partial(_of_persons if query.person else _of_everyone, corpus, query)
    if query.max_entries > _MOST_ENTRIES_REMEMBERED:
        return read()
    # Another window length, edge filter or download needs the same entries.
    asked = query.model_dump_json(include=set(GraphQuery.model_fields) - {"min_edge", "days"})
    return corpus.remembered((asked, *corpus.lists.sha256.items()), read)


def _of_persons(corpus: Corpus, query: GraphQuery) -> Entries:
    sightings, counted = _count(corpus, query, [])
    if query.contacts:
        paired = _rows(sightings, counted)
        contacts = pl.concat([paired["source"], paired["target"]]).unique().to_list()
        sightings, counted = _count(corpus, query, contacts)
    matching = len(counted)
    if matching > query.max_entries:
        steps = pl.int_range(pl.len()) * query.max_entries % matching < query.max_entries
        counted = counted.sort(_ORDER).filter(steps)
    return Entries(_rows(sightings, counted), matching)


def _of_everyone(corpus: Corpus, query: GraphQuery) -> Entries:
    """A whole collection may not fit in memory, so it is counted and sampled in the store."""
    selection, most = Selection(corpus, query), query.max_entries
    sightings = selection.sightings("true", "place")
    # Only numbers are grouped and sorted. The names are read for the sample.
    numbered = f"SELECT hash({ENTRY}) AS key, place, weight, captured_at FROM ({sightings})"
    rows = read_frame(
        corpus.con,
        f"""WITH counted AS MATERIALIZED ({selection.entries(numbered, "key, min(place) AS place")}),
        sampled AS (
            SELECT *, (SELECT count(*) FROM counted) AS matching FROM counted
            QUALIFY (row_number() OVER (ORDER BY {", ".join(_ORDER)}) - 1) * {most} % matching < {most}
        )
        SELECT least(person1, person2) AS source, greatest(person1, person2) AS target,
            person1 < person2 AS source_first, pattern, weight, captured_at::TIMESTAMP::DATE AS day, matching
        FROM (SELECT place, person1, person2, pattern FROM ({sightings})) JOIN sampled USING (place)
        ORDER BY {", ".join(_ORDER)}""",
        selection.parameters,
    )
    return Entries(rows.drop("matching"), rows["matching"][0] if len(rows) else 0)


def _count(corpus: Corpus, query: GraphQuery, contacts: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The sightings, and the entries that count, each with the `row` of a sighting.

    This is `Selection.entries` on numbers alone. Grouping and sorting with the names is much slower.
    """
    selection = Selection(corpus, query)
    condition = selection.pairs_with(query.person)
    if contacts:
        names = selection.spellings(contacts)
        condition += f" OR person1 IN {names} AND person2 IN {names}"
    sightings = read_frame(
        corpus.con,
        f"""SELECT person1, person2, pattern, weight, captured_at, hash({ENTRY}) AS key
        FROM ({selection.sightings(condition)})""",
        selection.parameters,
    )
    counted = sightings.select(_ORDER).with_row_index("row")
    if query.counting == "sentences":
        counted = counted.group_by("key").agg(pl.max("weight"), pl.min("captured_at"), pl.first("row"))
    bounds = [pl.col("weight") >= query.min_weight]
    if query.since:
        bounds.append(pl.col("captured_at") >= to_instant(query.since))
    if query.until:
        bounds.append(pl.col("captured_at") < to_instant(query.until))
    return sightings, counted.filter(bounds)


def _rows(sightings: pl.DataFrame, counted: pl.DataFrame) -> pl.DataFrame:
    return sightings[counted["row"]].select(
        source=pl.min_horizontal("person1", "person2"),
        target=pl.max_horizontal("person1", "person2"),
        source_first=pl.col("person1") < pl.col("person2"),
        pattern="pattern",
        weight=counted["weight"],
        day=counted["captured_at"].dt.date(),
    )


def _pattern_expression(given: str) -> str:
    """Any of the phrases between bars, as whole words, so that "and" does not find "candidate"."""
    phrases = []
    for phrase in filter(None, map(tidy, given.split("|"))):
        # Scripts without case have no spaces between words either.
        before = r"(^|\PL)" if phrase[0].lower() != phrase[0].upper() else ""
        after = r"($|\PL)" if phrase[-1].lower() != phrase[-1].upper() else ""
        phrases.append(before + re.escape(phrase) + after)
    return f"(?i){'|'.join(phrases)}" if phrases else ""


@dataclass(frozen=True)
class Profile:
    # The n of the weight 1/n, and how many entries have it.
    weights: list[tuple[int, int]]
    # The year, its entries, and its distinct pairs.
    years: list[tuple[int, int, int]]


def read_profile(corpus: Corpus, counting: Counting, whole_sentence: bool = False) -> Profile:
    """A whole collection's weight per entry and edges per year: figure 2 of the SocGraph paper."""

    def count() -> Profile:
        selection = Selection(corpus, GraphQuery(counting=counting, whole_sentence=whole_sentence))
        numbered = f"""SELECT hash({ENTRY}) AS key, weight, captured_at,
            hash(least(person1, person2), greatest(person1, person2)) AS pair
            FROM ({selection.sightings()})"""
        counts = read_frame(
            corpus.con,
            f"""SELECT year(make_timestamp(epoch_us(captured_at))) AS year,
                round(1 / weight)::INTEGER AS persons, count(*) AS entries, count(DISTINCT pair) AS edges
            FROM ({selection.entries(numbered, "key, pair")})
            GROUP BY GROUPING SETS ((year), (persons))""",
            selection.parameters,
        )
        return Profile(
            counts.filter(pl.col("year").is_null()).select("persons", "entries").sort("persons").rows(),
            counts.drop_nulls("year").select("year", "entries", "edges").sort("year").rows(),
        )

    return corpus.remembered(("profile", counting, whole_sentence, *corpus.lists.sha256.items()), count)


def describe_origin(corpus: Corpus, query: GraphQuery, entries: Entries) -> dict[str, Any]:
    """It holds no time or batch id, so that the same inputs give the same export."""
    inputs = records(
        corpus.con,
        "SELECT DISTINCT location, sha256 FROM archive_files WHERE collection = ? ORDER BY ALL",
        [corpus.name],
    )
    return {
        "collection": corpus.name,
        "simulated": corpus.simulated,
        "code_version": code_version(),
        "parameters": query.model_dump(mode="json", include=set(GraphQuery.model_fields)),
        "entries": {"matching": entries.matching, "used": len(entries.rows)},
        "extraction": corpus.extraction,
        "lists_sha256": corpus.lists.sha256,
        "mends": corpus.lists.described_mends(),
        "inputs_sha256": hashlib.sha256(json.dumps(inputs).encode()).hexdigest(),
        "inputs": inputs,
    }
