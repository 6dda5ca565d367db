"""The People page: who is named with whom, and when. Also its panels on Overview and on reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export
from crowdtrace.features.people.exports import read_people
from crowdtrace.features.people.graph.corpus import Corpus, collection_names, complete
from crowdtrace.features.people.graph.entries import read_entries, read_profile
from crowdtrace.features.people.graph.evidence import gather_evidence, read_sentences
from crowdtrace.features.people.graph.weights import build_graph
from crowdtrace.features.people.pages.view import (
    EdgeView,
    Typed,
    View,
    address,
    compose_scene,
    look_up_absent,
    profile_charts,
    temporal_charts,
    with_aliases,
)
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.context import CurrentHome
from crowdtrace.web.toolkit.downloads import AskedDownload
from crowdtrace.web.toolkit.paging import SUCCEEDED, Paged, Row, last_attempt
from crowdtrace.web.toolkit.render import Panel, render

router = APIRouter()

_SENTENCES_SHOWN = 10


@router.get("")
def people(request: Request, home: CurrentHome, view: Annotated[View, Query()]) -> Response:
    with reading(home) as con:
        collections = collection_names(con)
        if not collections:
            return render(request, "people_empty.html", settings_file=home.settings_file)
        corpus = Corpus(home, con, view.collection or collections[0])
        view = with_aliases(corpus, view)
        entries = read_entries(corpus, view)
        meant, unknown = look_up_absent(corpus, view, entries)
    if meant != view.person:
        return RedirectResponse(address(request, view, "people", person=meant), 303)
    graph = build_graph(entries.rows, view)
    return render(
        request,
        "people.html",
        view=view,
        address=partial(address, request, view),
        collections=sorted(collections),
        corpus=corpus,
        entries=entries,
        unknown=unknown,
        scene=compose_scene(graph, entries, view),
        charts=temporal_charts(graph, view.person),
    )


@router.get("/edge")
def edge(request: Request, home: CurrentHome, view: Annotated[EdgeView, Query()]) -> Response:
    with _opened(home, view) as corpus:
        within = view.within_window()
        evidence = gather_evidence(corpus, within, *view.edge)
        sentences = Paged(evidence.sentences, view.page, _SENTENCES_SHOWN)
        sentences.rows = read_sentences(corpus, within, sentences.offset, sentences.size)
    return render(
        request,
        "people_edge.html",
        view=view,
        within=within,
        address=partial(address, request, view),
        corpus=corpus,
        evidence=evidence,
        sentences=sentences,
    )


@router.get("/collection")
def collection(request: Request, home: CurrentHome, view: Annotated[View, Query()]) -> Response:
    """Apart from the graph, which must not wait for the whole collection to be counted."""
    with _opened(home, view) as corpus:
        profile = read_profile(corpus, view.counting)
    return render(request, "people_collection.html", view=view, corpus=corpus, charts=profile_charts(profile))


@router.get("/names")
def names(home: CurrentHome, view: Annotated[Typed, Query()]) -> list[str]:
    with _opened(home, view) as corpus:
        return complete(corpus, view.typed)


@router.get("/download")
def download(home: CurrentHome, view: Annotated[View, Query()], file: AskedDownload) -> Response:
    def choose(con: Connection) -> Callable[[], Export]:
        corpus = _corpus(home, con, view)
        return read_people(corpus, with_aliases(corpus, view), dynamic=file.ending == "dynamic.gexf")

    return file.of(choose)


@contextmanager
def _opened(home: Home, view: View) -> Iterator[Corpus]:
    with reading(home) as con:
        yield _corpus(home, con, view)


def _corpus(home: Home, con: Connection, view: View) -> Corpus:
    name = view.collection or next(iter(collection_names(con)), None)
    if name is None:
        raise HTTPException(404, "There are no collections yet.")
    return Corpus(home, con, name)


def _collections(con: Connection, home: Home) -> Panel | None:
    """Also those whose only batches are held."""
    rows = records(
        con,
        f"""SELECT name, coalesce(c.simulated, b.simulated) AS simulated, c.observed_at, held, captures,
            first_day, last_day, co_mentions, read_at, attempt
        FROM collections c FULL JOIN (
            SELECT source AS name, bool_or(simulated) AS simulated, count(*) AS held FROM batches
            WHERE stage = 'extract' AND state = 'held' GROUP BY 1
        ) b USING (name) LEFT JOIN (
            SELECT source AS name, {last_attempt("true")} AS attempt,
                max(created_at) FILTER ({SUCCEEDED}) AS read_at
            FROM batches WHERE stage = 'extract' GROUP BY 1
        ) USING (name) LEFT JOIN (
            SELECT collection AS name, count(*) AS captures, min(captured_at)::DATE AS first_day,
                max(captured_at)::DATE AS last_day FROM captures GROUP BY 1
        ) USING (name)
        LEFT JOIN (SELECT collection AS name, count(*) AS co_mentions FROM co_mentions GROUP BY 1)
            USING (name)
        ORDER BY name""",
    )
    return Panel("overview_collections.html", {"collections": rows}) if rows else None


def _extraction(request: Request, home: Home, batch: Row) -> Panel | None:
    return Panel("report_extract.html", {}) if batch["stage"] == "extract" else None


OVERVIEW_PANELS = (_collections,)
REPORT_PANELS = (_extraction,)
