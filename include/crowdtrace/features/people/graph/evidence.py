"""The sentences behind one edge, and where each was captured."""

from dataclasses import dataclass
from typing import Any

from crowdtrace.features.people.graph.corpus import Corpus
from crowdtrace.features.people.graph.entries import ENTRY, Selection
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.store.sql import records

_MOST_SOURCES = 20
_MOST_PATTERNS = 8


@dataclass(frozen=True)
class Evidence:
    entries: int
    weight: float
    sentences: int
    patterns: list[dict[str, Any]]


def gather_evidence(corpus: Corpus, query: GraphQuery, one: str, other: str) -> Evidence:
    """Sum up all the entries of an edge, with no sampling, and keep them for `read_sentences`."""
    con, selection = corpus.con, Selection(corpus, query)
    ones, others = selection.spellings([one]), selection.spellings([other])
    both_ways = f"person1 IN {ones} AND person2 IN {others} OR person1 IN {others} AND person2 IN {ones}"
    sightings = selection.sightings(both_ways, "sentence", "url", "modified_at", "record_id", "capture_id")
    con.execute(f"CREATE OR REPLACE TEMP TABLE edge_sightings AS {sightings}", selection.parameters)
    selection = Selection(corpus, query)
    entries = selection.entries("FROM edge_sightings")
    con.execute(f"CREATE OR REPLACE TEMP TABLE edge_entries AS {entries}", selection.parameters)
    totals = records(
        con,
        """SELECT count(*) AS entries, coalesce(2 * sum(weight), 0) AS weight,
            count(DISTINCT sentence_hash) AS sentences FROM edge_entries""",
    )
    patterns = records(
        con,
        f"""SELECT lower(pattern) AS pattern, count(*) AS entries FROM edge_entries
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MOST_PATTERNS}""",
    )
    return Evidence(**totals[0], patterns=patterns)


def read_sentences(corpus: Corpus, query: GraphQuery, offset: int, most: int) -> list[dict[str, Any]]:
    """Some sentences of the edge that was last gathered, the oldest first, each with its first captures."""
    # A sentence that counts once is still shown with its later captures.
    sources = "edge_sightings" if query.counting == "sentences" else "edge_entries"
    return records(
        corpus.con,
        f"""WITH shown AS (
            SELECT sentence_hash, min(captured_at) AS captured_at, max(weight) AS weight,
                min(pattern) AS pattern
            FROM edge_entries GROUP BY 1 ORDER BY 2, 1 LIMIT {most} OFFSET {offset}
        ), seen AS (
            SELECT DISTINCT sentence_hash, sentence, capture_id, url, captured_at, modified_at, record_id
            FROM {sources} SEMI JOIN (FROM edge_entries SEMI JOIN shown USING (sentence_hash)) USING ({ENTRY})
        )
        SELECT * EXCLUDE (sentence_hash) FROM shown JOIN (
            SELECT sentence_hash, min(sentence) AS sentence, count(*) AS captures,
                list({{'url': url, 'captured_at': captured_at, 'modified_at': modified_at,
                    'record_id': record_id}} ORDER BY captured_at, capture_id)[:{_MOST_SOURCES}] AS sources
            FROM seen GROUP BY 1
        ) USING (sentence_hash) ORDER BY captured_at, shown.sentence_hash""",
    )
