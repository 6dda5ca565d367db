"""What erasing a person would do. Nothing is changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from crowdtrace._home import Home
from crowdtrace.store._batch import Batch
from crowdtrace.store._sql import Connection, scalar, scratch
from crowdtrace.store._store import reading
from crowdtrace.store.erasing._cleaner import Cleaner, Effect
from crowdtrace.store.erasing._recognise import Recogniser
from crowdtrace.store.erasing._register import Person, Register
from crowdtrace.store.erasing._relations import Relation, tables_of
from crowdtrace.store.erasing._staged import files_of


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
    cleaner = Cleaner(con, recogniser.names, relations)
    return {relation.name: effect for relation in relations if any(effect := cleaner.effect(relation))}
