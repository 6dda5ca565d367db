"""The People page's parameters. An address holds the whole view, so that a link restores it."""

from datetime import date, timedelta
from typing import Literal, Self, TypeVar

from fastapi import Request
from pydantic import Field, PositiveInt, model_validator

from crowdtrace.features.people.graph.corpus import Corpus, complete, recognise
from crowdtrace.features.people.graph.entries import Entries
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.web.toolkit.context import Parameters
from crowdtrace.web.toolkit.render import link


class View(Parameters, GraphQuery):
    collection: str | None = None
    draw: int = Field(100, ge=1, le=500)
    # people.js keeps the rest up to date in the address.
    colour: Literal["weight", "community"] = "weight"
    speed: float = Field(1, ge=0.1, le=60)
    # The first day of the window that is shown. None for the static graph.
    window: date | None = None
    edge: list[str] = Field([], max_length=2)


class EdgeView(View):
    page: PositiveInt = 1

    @model_validator(mode="after")
    def _check_edge(self) -> Self:
        if len(set(self.edge)) != 2:
            raise ValueError("give `edge` twice, with the names of two people")
        return self

    def within_window(self) -> Self:
        if self.window is None:
            return self
        end = self.window + min(timedelta(self.days), (self.until or date.max) - self.window)
        return self.model_copy(update={"since": self.window, "until": end})


class Typed(View):
    typed: str = Field("", max_length=200)


AnyView = TypeVar("AnyView", bound=View)


def address(request: Request, view: View, path: str, /, **changes: object) -> str:
    """A route with this view's query. The window and the open edge belong to the graph that is shown now."""
    kept = view.model_dump(exclude_defaults=True, exclude={"window", "edge", "page"})
    return link(request, path, **{**kept, **changes})


def with_aliases(corpus: Corpus, view: AnyView) -> AnyView:
    persons = dict.fromkeys(corpus.lists.person_for(name) or name for name in view.person)
    return view.model_copy(update={"collection": corpus.name, "person": list(persons)})


def look_up_absent(corpus: Corpus, view: View, entries: Entries) -> tuple[list[str], dict[str, list[str]]]:
    """The persons that were meant, and suggestions for each name that the collection does not have."""
    meant, unknown = [], {}
    for name in view.person:
        present = (entries.rows["source"] == name).any() or (entries.rows["target"] == name).any()
        found = [name] if present else recognise(corpus, name)
        meant += found or [name]
        if not found:
            unknown[name] = complete(corpus, name, 6) or complete(corpus, name.split()[-1][:4], 6)
    return list(dict.fromkeys(meant)), unknown
