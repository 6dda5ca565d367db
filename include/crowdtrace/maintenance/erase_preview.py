"""What erasing a person would do. Nothing is changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.erased import cleaner_for, files_of
from crowdtrace.privacy.erasing.cleaner import Effect
from crowdtrace.privacy.erasing.recognise import Recogniser
from crowdtrace.privacy.erasing.relations import Relation, tables_of
from crowdtrace.store.connection import reading
from crowdtrace.store.copies import BACKUPS
from crowdtrace.store.erasure_register import Person, Register, fold
from crowdtrace.store.sql import Connection, scalar, scratch


@dataclass(frozen=True)
class Preview:
    # By table of the store, and by batch that it has yet to take.
    tables: dict[str, Effect]
    batches: dict[str, Effect]
    erased_before: bool


def preview(home: Home, person: Person) -> Preview:
    register = Register(home)
    erased_before = bool(register) and any(register.find(person.platform, name) for name in person.ids)
    register.try_out(person)
    recogniser = Recogniser(register)
    with reading(home) as con:
        tables = _effects(con, recogniser, tables_of(con, scalar(con, "SELECT current_database()")))
        query = "SELECT batch_id FROM batches WHERE state IN ('published', 'released')"
        taken = {row[0] for row in con.execute(query).fetchall()}
    batches = {}
    for batch in Batch.readable(home):
        if batch.id not in taken and batch.seal:
            with scratch(home) as con:
                rows = [r for file, r in files_of(con, batch).items() if file.parent.name == "rows"]
                if effects := _effects(con, recogniser, rows).values():
                    batches[batch.id] = Effect(*map(sum, zip(*effects, strict=True)))
    return Preview(tables, batches, erased_before)


def _effects(con: Connection, recogniser: Recogniser, relations: Sequence[Relation]) -> dict[str, Effect]:
    recogniser.read_tables(con, relations)
    cleaner = cleaner_for(con, recogniser, relations)
    return {relation.name: effect for relation in relations if any(effect := cleaner.effect(relation))}


def out_of_reach(home: Home, person: Person) -> Iterator[str]:
    yield f"Your settings, and the lists of accounts and names that they point to.{_naming(home, person)}"
    yield "Airflow's run parameters and logs, and alerts that were sent."
    yield "Earlier exports, and snapshots or backups that you wrote or copied elsewhere."
    yield "Your WARC files, and the files that you imported."
    yield "What others wrote about the person without their id or handle, or quoted from them."
    yield "A handle with no @ before it that could be an ordinary word, and the bare numbers of their posts."
    if _has_files(home.path / "crawls"):
        yield f"The WARC files and frontiers of your web crawls, in {home.path / 'crawls'}."
    if _has_files(home.path / "tmp"):
        yield f"What running or killed steps have in {home.path / 'tmp'}. Empty it while nothing runs."
    for file in sorted((home.path / BACKUPS).glob("*.damaged*")):
        yield f"{file}, which is too damaged to be cleaned."
    if home.deployment.has_workers:
        yield "What killed workers have left on their own disks, and old versions that a bucket keeps."
    with reading(home) as con:
        for table in tables_of(con, scalar(con, "SELECT current_database()")):
            if own := [column for column in table.types if column not in table.declared]:
                yield (
                    f"Columns that you added to the store, apart from ids and handles in their text: "
                    f"{', '.join(own)} in {table.name}."
                )


def _naming(home: Home, person: Person) -> str:
    lists = [Path(s.accounts_file).expanduser() for s in home.settings.sources if s.accounts_file]
    files = [home.settings_file, *sorted(home.path.glob("sources/*.yaml")), *(home.path / f for f in lists)]
    names = [fold(name) for name in person.ids | person.handles]
    found = [
        str(file)
        for file in dict.fromkeys(files)
        if file.is_file() and any(name in file.read_text("utf-8", "replace").lower() for name in names)
    ]
    return f" Look in {', '.join(found)}." if found else ""


def _has_files(folder: Path) -> bool:
    return any(path.is_file() for path in folder.rglob("*"))
