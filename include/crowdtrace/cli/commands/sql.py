"""`sql`."""

import pickle
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO

import click

from crowdtrace.cli.toolkit import FORMATS, Row, current_home, print_rows
from crowdtrace.core.errors import InputError
from crowdtrace.store.connection import reading
from crowdtrace.store.read_only import require_select


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="table")
def sql(query: str, form: str) -> None:
    """Run one read-only query on the store. Times are in UTC."""
    home = current_home()
    # The rows wait in a file, so that a slow reader of the output does not hold the store.
    with TemporaryFile(dir=home.folder("tmp")) as spool:
        with reading(home) as con:
            require_select(con, query)
            result = con.execute(query)
            names = [column[0] for column in result.description]
            if form == "json" and len(set(names)) < len(names):
                raise InputError(
                    "Two columns have the same name, so JSON would lose one. Rename one with AS."
                )
            while rows := result.fetchmany(10_000):
                pickle.dump(rows, spool)
        print_rows(names, _unspool(spool), form)


def _unspool(spool: IO[bytes]) -> Iterator[Row]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield from pickle.load(spool)
