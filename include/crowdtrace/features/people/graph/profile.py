"""A whole collection's weight per entry and edges per year: figure 2 of the SocGraph paper."""

from dataclasses import dataclass

import polars as pl

from crowdtrace.features.people.graph.corpus import Corpus, read_frame
from crowdtrace.features.people.graph.entries import ENTRY, Selection
from crowdtrace.features.people.graph.query import Counting, GraphQuery


@dataclass(frozen=True)
class Profile:
    # The n of the weight 1/n, and how many entries have it.
    weights: list[tuple[int, int]]
    # The year, its entries, and its distinct pairs.
    years: list[tuple[int, int, int]]


def read_profile(corpus: Corpus, counting: Counting) -> Profile:
    def count() -> Profile:
        selection = Selection(corpus, GraphQuery(counting=counting))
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

    return corpus.remembered(("profile", counting, *corpus.lists.sha256.items()), count)
