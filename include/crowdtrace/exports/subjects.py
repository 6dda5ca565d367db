"""Naming what is exported: a table, a query, people:COLLECTION, links:GRAPH or network:ACCOUNT."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from crowdtrace.core.errors import InputError, describe_invalid
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export
from crowdtrace.exports.tables import Listing, query_listing, table_listing
from crowdtrace.features.links.exports import read_links
from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.people.exports import read_people
from crowdtrace.features.people.graph.completion import complete, recognise
from crowdtrace.features.people.graph.corpus import Corpus
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.posts.exports import read_commenters
from crowdtrace.store.sql import Connection

_GRAPH = re.compile(r"(?is)(people|links|network)\s*:\s*(.*)")


class _PeopleOptions(GraphQuery):
    dynamic: bool = False


class _LinkOptions(BaseModel):
    nodes: Literal["all", "ranked"] = "all"


_OPTIONS: dict[str | None, type[BaseModel]] = {"people": _PeopleOptions, "links": _LinkOptions}


def choose_subject(
    home: Home, subject: str, parameters: Mapping[str, Any]
) -> Callable[[Connection], Listing | Callable[[], Export]]:
    """What reads the subject, given the open store."""
    graph = _GRAPH.fullmatch(subject.strip())
    kind, name = (graph[1].lower(), graph[2]) if graph else (None, subject.strip())
    options = _options(_OPTIONS.get(kind), dict(parameters))

    def choose(con: Connection) -> Listing | Callable[[], Export]:
        if isinstance(options, _PeopleOptions):
            corpus = Corpus(home, con, name)
            query = options.model_copy(update={"person": _persons(corpus, options.person)})
            return read_people(corpus, query, dynamic=options.dynamic)
        if isinstance(options, _LinkOptions):
            return read_links(home, LinkGraph(con, name), only_ranked=options.nodes == "ranked")
        if kind == "network":
            return read_commenters(con, name)
        return (query_listing if re.search(r"[\s(]", name) else table_listing)(con, name)

    return choose


def is_person_graph(subject: str) -> bool:
    graph = _GRAPH.fullmatch(subject.strip())
    return graph is not None and graph[1].lower() == "people"


def _options(model: type[BaseModel] | None, given: dict[str, Any]) -> BaseModel | None:
    known = model.model_fields if model else {}
    if unknown := [name for name in given if name not in known]:
        choices = f"There are {', '.join(known)}." if known else "Only people: and links: have any."
        raise InputError(f"There is no parameter {unknown[0]!r}. {choices}")
    if isinstance(given.get("person"), str):
        given["person"] = [given["person"]]
    try:
        return model.model_validate(given) if model else None
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from error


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
