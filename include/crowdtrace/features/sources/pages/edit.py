"""Adding, changing and removing a source."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import noting_warnings
from crowdtrace.features.sources import lists, tokens
from crowdtrace.features.sources.editing import Edit, save_edit
from crowdtrace.features.sources.inputs import Values
from crowdtrace.features.sources.pages.runs import start_watch
from crowdtrace.features.sources.saved import borrowers_of, remove_source, require_saved, version_of
from crowdtrace.features.sources.source_form import FIELDS, INPUTS, first_values, values_of
from crowdtrace.platforms.accounts import MAX_FILE_BYTES
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.web.toolkit.context import CurrentHome, CurrentVisitor, refuse_readers
from crowdtrace.web.toolkit.posted import files_in, posted, text_in
from crowdtrace.web.toolkit.render import link, render
from crowdtrace.web.toolkit.scheduler import CurrentScheduler

router = APIRouter()

_VALUES = TypeAdapter(Values)


@router.get("/edit")
def open_form(
    request: Request, home: CurrentHome, visitor: CurrentVisitor, name: str | None = None
) -> Response:
    refuse_readers(visitor)
    values = first_values() if name is None else values_of(require_saved(home, name)[1])
    return render(request, "source_edit.html", **form_values(Edit(name and values["name"], values, values)))


@router.post("/edit")
def save(
    request: Request,
    home: CurrentHome,
    scheduler: CurrentScheduler,
    form: Annotated[FormData, posted(MAX_FILE_BYTES)],
    name: str | None = None,
) -> Response:
    values = {field: text_in(form, field) for field in FIELDS}
    edit = Edit(name, values, _opened(form), text_in(form, "token"), text_in(form, "consent"))
    _take_in_files(home, edit, form)
    if not (saved := save_edit(home, edit, scheduler)):
        return render(request, "source_edit.html", 409 if edit.collided else 400, **form_values(edit))
    if not (saved.before and saved.before.watch):
        start_watch(scheduler, home.source(saved.source.name))
    return RedirectResponse(link(request, "sources/source", name=saved.source.name, saved="yes"), 303)


@router.get("/remove")
def ask_before_removing(request: Request, home: CurrentHome, visitor: CurrentVisitor, name: str) -> Response:
    refuse_readers(visitor)
    _, source = require_saved(home, name)
    return render(
        request,
        "source_remove.html",
        source=source,
        version=version_of(source),
        borrowers=borrowers_of(home, name),
        has_pasted_token=tokens.is_pasted(source.token_connection),
    )


@router.post("/remove")
def remove(
    request: Request,
    home: CurrentHome,
    scheduler: CurrentScheduler,
    form: Annotated[FormData, posted()],
    name: str,
) -> Response:
    source = remove_source(home, name, text_in(form, "version"))
    with home.changing_sources():
        tokens.forget_token(home, source.token_connection, scheduler)
    return RedirectResponse(link(request, "sources"), 303)


def form_values(edit: Edit) -> dict[str, Any]:
    """For source_form.html, which never gets the token."""
    return {
        "editing": edit.name,
        "inputs": INPUTS,
        "values": edit.values,
        "opened": json.dumps(edit.opened),
        "problems": edit.problems,
        "pairing": edit.pairing,
        "consent": edit.consent,
        "token_was_sent": bool(edit.token),
        "file_name": lists.uploaded_name(edit.values["accounts_file"]),
        "most_bytes": MAX_FILE_BYTES,
    }


def _opened(form: FormData) -> Values:
    try:
        opened = _VALUES.validate_json(text_in(form, "opened"))
    except ValidationError:
        raise InputError("This form is incomplete, so nothing was changed. Open it again.") from None
    return {field: opened.get(field, "") for field in FIELDS}


def _take_in_files(home: Home, edit: Edit, form: FormData) -> None:
    """What a reader would warn of stops the first save, so that no line or file is left out unseen."""
    values = edit.values
    for field in ("accounts_upload", "topics_upload"):
        for sent in files_in(form, field) if values["platform"] in CONNECTORS else ():
            file, earlier = lists.hold_file(home, sent.filename or "", sent.file), values["accounts_file"]
            try:
                with noting_warnings() as said:
                    if field == "topics_upload":
                        values["topics"] = lists.with_topics(file, values["topics"])
                    else:
                        values["accounts"], kept = lists.with_accounts(
                            file, values["platform"], values["accounts"]
                        )
                        values["accounts_file"] = kept or values["accounts_file"]
                said = said and [*said[:5], "The rest of the file is taken in."]
                if earlier and values["accounts_file"] != earlier:
                    said.append(
                        f"A source has one file, so this one takes the place of "
                        f"{lists.uploaded_name(earlier)[:100]} and of its accounts."
                    )
                said = said and [*said, "If that is right, save again."]
            except InputError as error:
                file.unlink(missing_ok=True)
                said = [str(error)]
            if said:
                name = file.name.partition("-")[2]
                edit.problems[field] = " ".join(said).replace(str(file), name).replace(file.name, name)
