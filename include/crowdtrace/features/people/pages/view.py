"""What the routes of the People page share: the view that an address holds, and its collection."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Literal, TypeVar

from fastapi import HTTPException, Request
from pydantic import Field

from crowdtrace.core.home import Home
from crowdtrace.features.people.graph.corpus import Corpus, collection_names
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection
from crowdtrace.web.toolkit.context import Parameters
from crowdtrace.web.toolkit.render import link

SENTENCES_SHOWN = 10


class View(Parameters, GraphQuery):
    """An address holds the whole view, so that a link restores it."""

    collection: str | None = None
    draw: int = Field(100, ge=1, le=500)
    # people.js keeps the rest up to date in the address.
    colour: Literal["weight", "community"] = "weight"
    speed: float = Field(1, ge=0.1, le=60)
    # The first day of the window that is shown. None for the static graph.
    window: date | None = None
    edge: list[str] = Field([], max_length=2)
    # The mend that was just made or undone.
    mended: int | None = None


AnyView = TypeVar("AnyView", bound=View)


def address(request: Request, view: View, path: str, /, **changes: object) -> str:
    """A route with this view's query. The window and the open edge belong to the graph that is shown now."""
    lasting = set(View.model_fields) - {"window", "edge", "mended"}
    kept = view.model_dump(exclude_defaults=True, include=lasting)
    return link(request, path, **{**kept, **changes})


def fitted(corpus: Corpus, view: AnyView) -> AnyView:
    """With its persons as they are mended, and only the pairs that the collection has."""
    persons = dict.fromkeys(corpus.lists.person_for(name) or name for name in view.person)
    whole = view.whole_sentence and corpus.has_distant_pairs
    return view.model_copy(
        update={"collection": corpus.name, "person": list(persons), "whole_sentence": whole}
    )


@contextmanager
def corpus_in(home: Home, view: View) -> Iterator[Corpus]:
    with reading(home) as con:
        yield corpus_of(home, con, view)


def corpus_of(home: Home, con: Connection, view: View) -> Corpus:
    name = view.collection or next(iter(collection_names(con)), None)
    if name is None:
        raise HTTPException(404, "There are no collections yet.")
    return Corpus(home, con, name)
