"""Exporting a person graph, whole or by windows, and what the reading of archives left out."""

import logging
from collections.abc import Callable, Iterable, Iterator

import polars as pl
from pydantic import field_validator

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.description import Describer, Scope, describe
from crowdtrace.exports.tables import GraphKind
from crowdtrace.features.people.checks import WITHIN_A_PAGE
from crowdtrace.features.people.collections import ALREADY_STORED, OUTSIDE_THE_DATES
from crowdtrace.features.people.graph.corpus import Corpus, nobody_called, recognise
from crowdtrace.features.people.graph.drawing import communities
from crowdtrace.features.people.graph.entries import describe_origin, read_entries
from crowdtrace.features.people.graph.mending import list_problems, unmatched_names
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.people.graph.weights import PAIR, PersonGraph, build_graph
from crowdtrace.features.people.languages import MADE_BY_OLDER_FINDER, OLDER_FINDER
from crowdtrace.store.sql import Connection

log = logging.getLogger(__name__)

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
    if query.whole_sentence:
        corpus.require_distant_pairs()
    entries = read_entries(corpus, query)
    origin = describe_origin(corpus, query, entries)
    scope = Scope(frozenset({"collections", "archive_files"}), {"collection": corpus.name})
    description = {**describe(corpus.con, f"people:{corpus.name}", {}, scope), **origin}
    remarks = list(_remarks_on_names(corpus))
    if len(entries.rows) < entries.matching:
        remarks.append(
            f"It is a sample: {len(entries.rows):,} of {entries.matching:,} entries. Raise max_entries."
        )

    def finish() -> Export:
        graph = _graph(build_graph(entries.rows, query), entries.rows, query.min_edge, dynamic)
        return Export(corpus.name, graph, description, origin, tuple(remarks))

    return finish


def _remarks_on_names(corpus: Corpus) -> Iterator[str]:
    """A shared export has these too, so they name nobody."""
    if corpus.extraction["finder"] == OLDER_FINDER:
        yield f"The collection {MADE_BY_OLDER_FINDER}."
    if mends := len(corpus.lists.mends):
        yield f"Names are merged or removed by {counted(mends, 'mend')}."
    if unmatched := sum(map(len, unmatched_names(corpus).values())):
        yield f"Nobody matches {counted(unmatched, 'name')} in its lists. See `crowdtrace mends list`."
    if corpus.renames and corpus.rows_without_persons:
        yield "An earlier release stored some of its sentences, whose n is not counted again after a mend."


def _directions(entries: pl.DataFrame) -> pl.DataFrame:
    """For each edge: how often either end is named first, its commonest pattern, and who is first in that."""
    patterns = entries.group_by(*PAIR, pl.col("pattern").str.to_lowercase()).agg(
        pl.col("source_first").sum().cast(pl.Int64), pattern_entries=pl.len().cast(pl.Int64)
    )
    forward, total = pl.col("source_first"), pl.col("pattern_entries")
    return (
        patterns.sort(-total, "pattern")
        .group_by(PAIR)
        .agg(
            source_first=forward.sum(),
            target_first=(total - forward).sum(),
            pattern=pl.first("pattern"),
            pattern_entries=total.first(),
            pattern_first=(2 * forward >= total).first(),
        )
        .with_columns(pattern_first=pl.when("pattern_first").then("source").otherwise("target"))
    )


def _graph(graph: PersonGraph, entries: pl.DataFrame, min_edge: float, dynamic: bool) -> Graph:
    """If `dynamic`, a pair is still one edge, with a spell for each window that it is in."""
    windows = graph.dynamic.at_least(min_edge)
    whole = graph.in_any_window(min_edge) if dynamic else graph.static.at_least(min_edge)
    whole = whole.heaviest_first()
    community = pl.col("name").replace_strict(communities(whole.edges), return_dtype=pl.Int64)
    nodes = whole.nodes.select(
        *(pl.col("name").alias(n) for n in ("id", "label")), *_MEASURES, community=community
    )
    edges = whole.edges.select(*PAIR, *_MEASURES).join(_directions(entries), PAIR, maintain_order="left")
    if dynamic:
        # Gephi puts the weights of the spells in the place of an edge's own.
        edges = edges.with_columns(total_weight="weight")
        nodes = _with_spells(nodes, windows.nodes.rename({"name": "id"}), graph, "id")
        edges = _with_spells(edges, windows.edges, graph, *PAIR)
    node_rows, edge_rows = (Rows.of(frame.cast({"entries": pl.Int64})) for frame in (nodes, edges))
    return Graph(node_rows, edge_rows, directed=False, of_each_end=("source_first", "target_first"))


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
    for problem in list_problems(home, corpus):
        log.warning("%s", problem)
    query = options.model_copy(update={"person": _persons(corpus, options.person)})
    return read_people(corpus, query, dynamic=options.dynamic)


def _persons(corpus: Corpus, typed: Iterable[str]) -> list[str]:
    """A name that nobody has is reported. If all are such, the graph would be empty."""
    found: dict[str, bool] = {}
    for name in typed:
        found |= recognise(corpus, corpus.lists.person_for(name) or name)
    unknown = [nobody_called(corpus, name) for name, is_known in found.items() if not is_known]
    if unknown and not any(found.values()):
        raise InputError(" ".join(unknown))
    for problem in unknown:
        log.warning("%s The graph is that of the others.", problem)
    return [name for name, is_known in found.items() if is_known]


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("collection"):
        gaps["damaged_archives"] = f"""SELECT DISTINCT collection, location, damaged, problem
            FROM {scope.rows("archive_files")} WHERE damaged > 0 OR problem IS NOT NULL"""
    return gaps


GRAPHS = (GraphKind("people", _read_named, _Options),)
DESCRIBERS = (Describer(_gaps, {"extract": _LEFT_OUT}, (_FILES,)),)
