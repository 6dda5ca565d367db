"""Uploading a file, correcting how it is read, and sending it through the gate."""

import json
from typing import Annotated, cast

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.imports import (
    MOST_UPLOAD_BYTES,
    Preview,
    Upload,
    UploadKind,
    find_upload,
    keep_upload,
    list_uploads,
)
from crowdtrace.features.sources.inputs import Input, Problems, Values
from crowdtrace.features.sources.pages.runs import new_ticket, start_run
from crowdtrace.features.sources.previews import (
    COLUMN,
    Previewed,
    inputs_for,
    last_preview,
    make_preview,
    options_from,
)
from crowdtrace.privacy.erasing.caches import ErasedPeople
from crowdtrace.privacy.visibility import reasons_for
from crowdtrace.store.connection import reading
from crowdtrace.web.toolkit.context import CurrentHome, CurrentVisitor
from crowdtrace.web.toolkit.paging import Row
from crowdtrace.web.toolkit.posted import MOST_FILES, files_in, posted, text_in
from crowdtrace.web.toolkit.render import link, render
from crowdtrace.web.toolkit.scheduler import CurrentScheduler

router = APIRouter()

UploadId = Annotated[str, Query(alias="id")]

_KINDS = {"posts": "Posts", "weiboscope": "Weiboscope", "graph": "A graph", "archives": "Web archives"}
# These are offered even where no column was found for them. The rest are folded away.
_USUAL_FIELDS = ("post_id", "account_id", "created_at", "text", "like_count", "comment_count", "repost_count")
_FEW_FIELDS = 10


@router.get("/uploads")
def uploads(request: Request, home: CurrentHome) -> Response:
    return _show_list(request, home, "posts", {})


@router.post("/uploads")
def receive(
    request: Request,
    home: CurrentHome,
    visitor: CurrentVisitor,
    form: Annotated[FormData, posted(MOST_UPLOAD_BYTES)],
) -> Response:
    if (kind := text_in(form, "kind")) not in _KINDS:
        return _show_list(request, home, "posts", {"kind": "Say what the file holds."})
    files, nodes = ([(f.filename or "", f.file) for f in files_in(form, name)] for name in ("files", "nodes"))
    try:
        upload = keep_upload(home, cast(UploadKind, kind), files, next(iter(nodes), None), visitor.name)
    except InputError as error:
        return _show_list(request, home, kind, {"files": str(error)})
    make_preview(home, upload, {"read_as": kind})
    return RedirectResponse(link(request, "sources/upload", id=upload.id), 303)


@router.get("/upload")
def upload_page(
    request: Request, home: CurrentHome, visitor: CurrentVisitor, upload_id: UploadId
) -> Response:
    upload = _find(home, upload_id)
    previewed = last_preview(upload) or Previewed(values={"read_as": upload.kind})
    # What has not passed the gate is shown only to those who decide on it.
    found = previewed.found if visitor.may_change else None
    mapping = _mapping(previewed)
    return render(
        request,
        "source_upload.html",
        upload=upload,
        previewed=previewed,
        found=found,
        rows=_visible_rows(home, found) if found else [],
        read_as=Input(
            "read_as", "Read as", kind="choice", choices={k: _KINDS[k] for k in upload.readable_as}
        ),
        inputs=inputs_for(previewed.values["read_as"]),
        usual=[each for each, is_usual in mapping if is_usual],
        others=[each for each, is_usual in mapping if not is_usual],
        ticket=new_ticket(),
        subject=_subject(upload),
        was_changed="changed" in request.query_params,
    )


@router.post("/upload")
def act(
    request: Request,
    home: CurrentHome,
    scheduler: CurrentScheduler,
    form: Annotated[FormData, posted()],
    upload_id: UploadId,
) -> Response:
    upload, action = _find(home, upload_id), text_in(form, "do")
    if action == "delete":
        upload.delete()
        return RedirectResponse(link(request, "sources/uploads"), 303)
    values, previewed = _read_form(upload, form), last_preview(upload)
    if action == "import" and previewed and previewed.found and previewed.values == values:
        conf = options_from(upload, values).model_dump(exclude_defaults=True)
        start_run(scheduler, "file_import", _subject(upload), conf, text_in(form, "ticket"))
        return RedirectResponse(link(request, "sources/upload", id=upload.id) + "#runs", 303)
    make_preview(home, upload, values)
    changed = "yes" if action == "import" else None
    return RedirectResponse(link(request, "sources/upload", id=upload.id, changed=changed), 303)


def _find(home: Home, upload_id: str) -> Upload:
    try:
        return find_upload(home, upload_id)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def _subject(upload: Upload) -> str:
    return f"upload {upload.id}"


def _show_list(request: Request, home: Home, kind: str, problems: Problems) -> Response:
    return render(
        request,
        "source_uploads.html",
        400 if problems else 200,
        uploads=list_uploads(home),
        kinds=_KINDS,
        kind=kind,
        problems=problems,
        most_bytes=MOST_UPLOAD_BYTES,
        most_files=MOST_FILES,
    )


def _read_form(upload: Upload, form: FormData) -> Values:
    if (kind := text_in(form, "read_as")) not in upload.readable_as:
        raise InputError(f"This upload can be read as {' or '.join(upload.readable_as)}.")
    names = [each.name for each in inputs_for(kind)]
    # Another kind has other fields.
    if kind == text_in(form, "was_read_as"):
        names += [name for name in form if name.startswith(COLUMN)]
    return {"read_as": kind, **{name: value for name in names if (value := text_in(form, name))}}


def _mapping(previewed: Previewed) -> list[tuple[Input, bool]]:
    """For each field, the choice of its column, and whether that is shown unfolded."""
    used, fields = previewed.found.columns if previewed.found else {}, previewed.choices.fields
    columns = {f"={' '.join(header.split())}": header[:80] for header in previewed.choices.headers}
    mapping = []
    for field in fields:
        is_chosen = COLUMN + field in previewed.values
        found = "" if is_chosen or not previewed.found else f": {used.get(field, 'none')[:80]}"
        choices = {"": f"Automatic{found}", "=": "Leave out", **columns}
        is_usual = is_chosen or field in used or field in _USUAL_FIELDS or len(fields) <= _FEW_FIELDS
        mapping.append((Input(COLUMN + field, field, kind="choice", choices=choices), is_usual))
    return mapping


def _visible_rows(home: Home, found: Preview) -> list[Row]:
    """Without those of erased people, and without the text that the store or the file gives as withdrawn."""
    erased = ErasedPeople(home)
    rows = [
        dict(row)
        for row in found.rows
        if not (erased and erased.in_record(json.dumps(row, ensure_ascii=False)))
    ]
    if rows and "text" in rows[0]:
        with reading(home) as con:
            reasons = reasons_for(con, [{**row, "text": None} for row in rows])
        for row, reason in zip(rows, reasons, strict=True):
            if reason or row["post_id"] in found.withdrawn:
                row["text"] = "(hidden)"
    return rows
