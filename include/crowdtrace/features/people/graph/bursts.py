"""Events: bursts of a person or a pair against the collection's own volume, the SocGraph paper's future work.

A page counts once for each person and pair in it, since its sentences are no separate pieces of evidence,
and only for the sentences that it was the first to have, since a recrawl is no news.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from crowdtrace.features.people.graph.corpus import Corpus, read_frame
from crowdtrace.features.people.graph.entries import ENTRY, Selection
from crowdtrace.features.people.graph.query import GraphQuery

# The share of bursts that may be chance, and so how often a steady collection may show any.
FALSE_DISCOVERY_RATE = 0.05
MOST_TESTED = 5000


@dataclass(frozen=True)
class Burst:
    # One person, or a pair.
    persons: tuple[str, ...]
    first_day: date
    last_day: date
    # The pages that name them, of all pages with a pair: within these days, and around them. That
    # is the rest of the collection, or as far as the subject's next rise on either side.
    pages: int
    of_pages: int
    pages_around: int
    of_pages_around: int
    # It allows for every span and subject that was tested (Benjamini and Hochberg 1995).
    q_value: float


@dataclass(frozen=True)
class Bursts:
    # The most certain first.
    found: list[Burst]
    # Persons and pairs on enough pages: the most mentioned, and those beyond MOST_TESTED.
    tested: int
    untested: int

    @property
    def scope(self) -> str:
        rest = f" Another {self.untested:,}, on fewer pages, were left out." if self.untested else ""
        return f"Persons and pairs that were on enough pages to be tested: {self.tested:,}.{rest}"

    def matching(self, query: GraphQuery) -> list[Burst]:
        """Those of the query's persons that reach into its dates."""
        return [
            burst
            for burst in self.found
            if (not query.person or set(query.person) & set(burst.persons))
            and (query.since or date.min) <= burst.last_day
            and burst.first_day < (query.until or date.max)
        ]


def find_bursts(corpus: Corpus, whole_sentence: bool = False) -> Bursts:
    """Always in the whole collection, so that no choice of filters can make one."""
    topic = ("bursts", whole_sentence, *corpus.lists.sha256.items())
    return corpus.remembered(topic, lambda: scan_counts(*_count(corpus, whole_sentence)))


def _count(corpus: Corpus, whole_sentence: bool) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    from crowdtrace.features.people.graph.scan import LEAST_PAGES

    con, selection = corpus.con, Selection(corpus, GraphQuery(whole_sentence=whole_sentence))
    # One number orders captures by time and tells them apart. DuckDB can spill its min to disk.
    page = f"epoch_us(captured_at)::HUGEINT * {2**64} + hash(capture_id)"
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE named AS
        WITH firsts AS MATERIALIZED (
            SELECT least(person1, person2) AS source, greatest(person1, person2) AS target,
                min(captured_at)::TIMESTAMP::DATE AS day, min({page}) AS page
            FROM ({selection.sightings("true", "capture_id")}) GROUP BY {ENTRY}
        )
        SELECT source AS person, target AS other, day, page FROM firsts
        UNION SELECT unnest([source, target]), '', day, page FROM firsts""",
        selection.parameters,
    )
    volume = read_frame(
        con,
        """SELECT day, count(DISTINCT page) AS pages, count(*) FILTER (other = '') AS persons,
            count(*) FILTER (other != '') AS pairs
        FROM named GROUP BY day ORDER BY day""",
        None,
    )
    subjects = read_frame(
        con,
        f"""SELECT person, other, day, count(*) AS pages, any_value(subjects) AS subjects FROM named JOIN (
            SELECT person, other, count(*) OVER () AS subjects FROM named GROUP BY person, other
            HAVING count(*) >= {LEAST_PAGES} ORDER BY count(*) DESC, person, other LIMIT {MOST_TESTED}
        ) USING (person, other) GROUP BY person, other, day ORDER BY person, other, day""",
        None,
    )
    con.execute("DROP TABLE named")
    return volume, subjects, max(subjects["subjects"][0] - MOST_TESTED, 0) if len(subjects) else 0


def scan_counts(volume: pl.DataFrame, subjects: pl.DataFrame, untested: int = 0) -> Bursts:
    """`volume` has each `day` in order, with its `pages` and how many `persons` and `pairs` those name.

    `subjects` has the `pages` of a `person`, or of the pair with an `other`, on each `day` in order.
    """
    # scipy.stats is slow to load, and the graph must not wait for it.
    from scipy.stats import false_discovery_control

    from crowdtrace.features.people.graph.scan import find_spans

    days = volume["day"].to_list()
    upto = {
        name: np.concatenate([[0], volume[name].to_numpy().cumsum()])
        for name in ("pages", "persons", "pairs")
    }
    # By pages alone, everyone would burst when pages grow longer. By names alone, someone who is on most
    # pages would burst when they grow shorter.
    of_persons, of_pairs = (np.stack([upto["pages"], upto[name]]) for name in ("persons", "pairs"))
    placed = subjects.with_columns(place=volume["day"].search_sorted(subjects["day"]).cast(pl.Int64))
    tested = placed.partition_by("person", "other", as_dict=True)
    spans = [
        ((person, other) if other else (person,), span)
        for (person, other), rows in tested.items()
        for span in find_spans(
            rows["place"].to_numpy(),
            rows["pages"].to_numpy(),
            of_pairs if other else of_persons,
            FALSE_DISCOVERY_RATE,
        )
    ]
    quiet = len(tested) - len({persons for persons, _ in spans})
    q_values = false_discovery_control([span.chance for _, span in spans] + [1.0] * quiet) if spans else ()
    found = [
        Burst(persons, days[span.first], days[span.last], *span[2:6], float(f"{q_value:.3g}"))
        for (persons, span), q_value in zip(spans, np.atleast_1d(q_values), strict=False)
        if q_value <= FALSE_DISCOVERY_RATE
    ]
    found.sort(key=lambda burst: (burst.q_value, -burst.pages, burst.persons, burst.first_day))
    return Bursts(found, len(tested), untested)
