"""Saved images are named by their content, so only their rows tell whose they are."""

from collections.abc import Sequence

from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.privacy.erasing.cleaner import Cleaner
from crowdtrace.privacy.erasing.relations import Relation
from crowdtrace.store.connection import reading
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.sql import Connection


def note_images(con: Connection, cleaner: Cleaner, relations: Sequence[Relation], register: Register) -> None:
    """Before such rows go, keep their files' names, so that `erase` finds the files even after a kill."""
    for relation in relations:
        if relation.name == "saved_images":
            query = f"SELECT file FROM {relation.sql} WHERE file IS NOT NULL AND {cleaner.goes(relation)}"
            if files := {file for (file,) in con.execute(query).fetchall()}:
                with register.changing(register.erasures[-1]):
                    register.erasures[-1].images |= files


def remove_images(home: Home, *, forget_all: bool = False) -> int:
    """An image that someone else has posted too stays, as theirs.

    Only `erase` may `forget_all`: while it runs, a row that it has yet to remove looks like someone else's.
    """
    register = Register(home)
    if not (files := {file for erasure in register.erasures for file in erasure.images}):
        return 0
    with reading(home) as con:
        for rows in ("saved_images", *(b.rows("saved_images") for b in Batch.readable(home))):
            query = f"SELECT file FROM {rows} WHERE list_contains(?, file)"
            files -= {file for (file,) in con.execute(query, [sorted(files)]).fetchall()}
    folder, removed = (home.path / "images").resolve(), 0
    for file in ((home.path / name).resolve() for name in files):
        if file.is_relative_to(folder) and file.is_file():
            file.unlink()
            removed += 1
    for erasure in register.erasures:
        if handled := set(erasure.images) if forget_all else erasure.images & files:
            with register.changing(erasure):
                erasure.images -= handled
    return removed
