"""From what a user types to the people of a collection."""

import polars as pl

from crowdtrace.features.people.graph.corpus import Corpus
from crowdtrace.features.people.graph.query import tidy


def complete(corpus: Corpus, typed: str, most: int = 12) -> list[str]:
    """The people with every typed word in their name or in an alias, the most mentioned first."""
    words = _plain(pl.Series([typed]))[0].split()
    found = _directory(corpus).filter(True, *(pl.col("plain").str.contains(w, literal=True) for w in words))
    return _ranked(found)[:most]


def recognise(corpus: Corpus, typed: str) -> list[str]:
    """Whom this means, whatever its case and accents, or as a list with commas. Empty if nobody."""
    if person := _person(corpus, typed):
        return [person]
    parts = [_person(corpus, tidy(part)) for part in typed.split(",") if part.strip()]
    return list(filter(None, parts)) if all(parts) else []


def _person(corpus: Corpus, typed: str) -> str | None:
    found = _ranked(_directory(corpus).filter(pl.col("plain") == _plain(pl.Series([typed]))[0]))
    return typed if typed in found else next(iter(found), None)


def _ranked(found: pl.DataFrame) -> list[str]:
    summed = found.group_by("person").agg(pl.sum("mentions"))
    return summed.sort("mentions", "person", descending=[True, False])["person"].head(100).to_list()


def _directory(corpus: Corpus) -> pl.DataFrame:
    def list_people() -> pl.DataFrame:
        stored = corpus.stored_names.select("name", "mentions", person=pl.col("name").replace(corpus.renames))
        # The name that aliases lead to need not be in any archive.
        renamed = stored.filter(pl.col("name") != pl.col("person"))
        own = renamed.with_columns(name="person", mentions=pl.col("mentions") * 0)
        people = pl.concat([stored, own]).drop_nulls()
        return people.select("person", "mentions", plain=_plain(people["name"]))

    return corpus.remembered(("directory", *corpus.lists.sha256.items()), list_people)


def _plain(names: pl.Series) -> pl.Series:
    unaccented = names.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "")
    return unaccented.str.to_lowercase().str.replace_all("’", "'")
