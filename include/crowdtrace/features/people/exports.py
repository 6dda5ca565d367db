"""Exporting a person graph, whole or by windows, and what the reading of archives left out."""

from collections.abc import Callable, Iterable

import polars as pl
from pydantic import field_validator

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.description import Describer, Scope, describe
from crowdtrace.exports.tables import GraphKind
from crowdtrace.features.people.checks import WITHIN_A_PAGE
from crowdtrace.features.people.collections import ALREADY_STORED, OUTSIDE_THE_DATES
from crowdtrace.features.people.graph.corpus import Corpus, complete, recognise
from crowdtrace.features.people.graph.drawing import communities
from crowdtrace.features.people.graph.entries import describe_origin, read_entries
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.people.graph.weights import PAIR, PersonGraph, build_graph
from crowdtrace.store.sql import Connection

_MEASURES = ("weight", "normalised", "entries")
_DAMAGED = "set aside: damaged record: "
# `dropped_records` also counts the rows of `set_aside`. An archive's counts are with the first batch that
# read the file, or the last that asked the index, though the exported rows may come from others.
_LEFT_OUT = f"""
WITH readers AS (
    SELECT batch_id FROM archive_files
    WHERE collection IN (SELECT source FROM batches SEMI JOIN behind USING (batch_id) WHERE stage = 'extract')
        AND (sha256 IS NULL
            OR location IN (SELECT location FROM archive_files SEMI JOIN behind USING (batch_id)))
)
SELECT d.reason, records FROM dropped_records d JOIN batches USING (batch_id)
WHERE stage = 'extract' AND CASE
    WHEN d.reason ^@ '{WITHIN_A_PAGE}' THEN batch_id IN (FROM behind)
    -- Other batches took these.
    WHEN d.reason = '{ALREADY_STORED}' THEN false
    WHEN d.reason = '{OUTSIDE_THE_DATES}' AND json_exists(parameters, 'day') THEN false
    ELSE batch_id IN (FROM readers) AND NOT d.reason ^@ '{_DAMAGED}'
END
-- By its place in the file, since stored backfills may list a damaged record once for each day.
UNION ALL SELECT reason, max(records) FROM (
    SELECT batch_id, location, 'set aside: ' || reason AS reason, count(*) AS records
    FROM set_aside SEMI JOIN readers USING (batch_id) GROUP BY ALL
) WHERE reason ^@ '{_DAMAGED}' GROUP BY location, reason"""
_FILES = "SELECT DISTINCT location, sha256 FROM archive_files SEMI JOIN behind USING (batch_id) ORDER BY ALL"


def read_people(corpus: Corpus, query: GraphQuery, *, dynamic: bool = False) -> Callable[[], Export]:
    """Returns the rest of the work, which needs no store."""
    entries = read_entries(corpus, query)
    origin = describe_origin(corpus, query, entries)
    scope = Scope(frozenset({"collections", "archive_files"}), {"collection": corpus.name})
    description = {**describe(corpus.con, f"people:{corpus.name}", {}, scope), **origin}
    remarks = []
    if len(entries.rows) < entries.matching:
        remarks.append(
            f"It is a sample: {len(entries.rows):,} of {entries.matching:,} entries. Raise max_entries."
        )

    def finish() -> Export:
        graph = _graph(build_graph(entries.rows, query), query.min_edge, dynamic)
        return Export(corpus.name, graph, description, origin, tuple(remarks))

    return finish


def _graph(graph: PersonGraph, min_edge: float, dynamic: bool) -> Graph:
    """If `dynamic`, a pair is still one edge, with a spell for each window that it is in."""
    windows = graph.dynamic.at_least(min_edge)
    whole = graph.in_any_window(min_edge) if dynamic else graph.static.at_least(min_edge)
    whole = whole.heaviest_first()
    community = pl.col("name").replace_strict(communities(whole.edges), return_dtype=pl.Int64)
    nodes = whole.nodes.select(
        *(pl.col("name").alias(n) for n in ("id", "label")), *_MEASURES, community=community
    )
    edges = whole.edges.select(*PAIR, *_MEASURES)
    if dynamic:
        nodes = _with_spells(nodes, windows.nodes.rename({"name": "id"}), graph, "id")
        edges = _with_spells(edges, windows.edges, graph, *PAIR)
    counted = pl.col("entries").cast(pl.Int64)
    return Graph(Rows.of(nodes.with_columns(counted)), Rows.of(edges.with_columns(counted)), directed=False)


def _with_spells(whole: pl.DataFrame, by_window: pl.DataFrame, graph: PersonGraph, *key: str) -> pl.DataFrame:
    days = pl.DataFrame(graph.windows, {"start": pl.Date, "end": pl.Date}, orient="row")
    dated = by_window.sort("window")
    spells = dated.hstack(days[dated["window"]]).group_by(key).agg(spells=pl.struct("start", "end", "weight"))
    return whole.join(spells, key, "left", maintain_order="left")


class _Options(GraphQuery):
    dynamic: bool = False

    @field_validator("person", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


def _read_named(home: Home, con: Connection, name: str, options: _Options) -> Callable[[], Export]:
    corpus = Corpus(home, con, name)
    query = options.model_copy(update={"person": _persons(corpus, options.person)})
    return read_people(corpus, query, dynamic=options.dynamic)


def _persons(corpus: Corpus, typed: Iterable[str]) -> list[str]:
    """A misspelt name would give an empty graph."""
    persons = []
    for name in typed:
        if not (found := recognise(corpus, corpus.lists.person_for(name) or name)):
            close = complete(corpus, name, 3) or complete(corpus, name.split()[-1][:4], 3)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise InputError(f"Nobody in {corpus.name} is called {name!r}.{hint}")
        persons += found
    return list(dict.fromkeys(persons))


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("collection"):
        gaps["damaged_archives"] = f"""SELECT DISTINCT collection, location, damaged, problem
            FROM {scope.rows("archive_files")} WHERE damaged > 0 OR problem IS NOT NULL"""
    return gaps


GRAPHS = (GraphKind("people", _read_named, _Options),)
DESCRIBERS = (Describer(_gaps, {"extract": _LEFT_OUT}, (_FILES,)),)
