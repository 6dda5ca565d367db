"""The People page's mends: listing and suggesting them, making one, and undoing one."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field, PositiveInt

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.graph.mending import idle_mends, make_mend, undo_mend
from crowdtrace.features.people.graph.mends import Action
from crowdtrace.features.people.graph.suggestions import suggest_merges
from crowdtrace.features.people.pages.view import View, address, corpus_in, fitted
from crowdtrace.web.toolkit.context import CurrentHome, CurrentVisitor
from crowdtrace.web.toolkit.paging import page_of
from crowdtrace.web.toolkit.posted import posted_as
from crowdtrace.web.toolkit.render import render

router = APIRouter(prefix="/mends")

_SHOWN = 6


class MendForm(BaseModel):
    action: Action
    name: str = Field("", max_length=500)
    other_name: str = Field("", max_length=500)


class MendsView(View):
    suggestions_page: PositiveInt = 1
    mends_page: PositiveInt = 1


@router.get("")
def mends(request: Request, home: CurrentHome, view: Annotated[MendsView, Query()]) -> Response:
    with corpus_in(home, view) as corpus:
        view = fitted(corpus, view)
        # Those of the chosen persons come first.
        suggestions = sorted(suggest_merges(corpus), key=lambda s: {s.name, s.into}.isdisjoint(view.person))
        idle, has_older_rows = idle_mends(corpus), bool(corpus.rows_without_persons)
    return render(
        request,
        "people_mends.html",
        address=partial(address, request, view),
        corpus=corpus,
        suggestions=page_of(suggestions, view.suggestions_page, _SHOWN),
        mends=page_of(corpus.mends[::-1], view.mends_page, _SHOWN),
        idle=idle,
        has_older_rows=has_older_rows,
    )


@router.post("")
def mend(
    request: Request,
    home: CurrentHome,
    visitor: CurrentVisitor,
    view: Annotated[View, Query()],
    form: Annotated[MendForm, posted_as(MendForm)],
) -> Response:
    made = make_mend(home, _collection(view), form.action, form.name, form.other_name, visitor.name)
    chosen = [person for person in view.person if (form.action, person) != ("remove", made.name)]
    return RedirectResponse(address(request, view, "people", person=chosen, mended=made.mend_id), 303)


@router.post("/{mend_id}/undo")
def undo(
    request: Request, home: CurrentHome, visitor: CurrentVisitor, view: Annotated[View, Query()], mend_id: int
) -> Response:
    undo_mend(home, _collection(view), mend_id, visitor.name)
    return RedirectResponse(address(request, view, "people", mended=mend_id), 303)


def _collection(view: View) -> str:
    """The one that a page shows by default changes whenever a batch is published."""
    if not view.collection:
        raise InputError("Give the `collection` to mend.")
    return view.collection
