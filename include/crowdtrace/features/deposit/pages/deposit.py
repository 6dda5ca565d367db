"""The Deposit page: choosing a source and attributes, and the file."""

from tempfile import TemporaryFile
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.deposit.attributes import Attributes
from crowdtrace.features.deposit.options import DepositOptions
from crowdtrace.features.deposit.package import write_deposit
from crowdtrace.features.deposit.selection import choose_source, has_data
from crowdtrace.features.posts import read_choices
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import scalar
from crowdtrace.web.toolkit.context import CurrentHome, Parameters
from crowdtrace.web.toolkit.downloads import file_attachment
from crowdtrace.web.toolkit.render import render

router = APIRouter()


class Asked(Parameters):
    source: str | None = None
    attribute: list[str] = Field([])
    # The user has seen the warnings about these attributes, and wants the file all the same.
    despite_warnings: bool = False


@router.get("")
def deposit(request: Request, home: CurrentHome, asked: Annotated[Asked, Query()]) -> Response:
    return _form(request, home, asked)


@router.get("/download")
def download(request: Request, home: CurrentHome, asked: Annotated[Asked, Query()]) -> Response:
    try:
        with reading(home) as con:
            choose_source(con, asked.source)
            Attributes.read(con).only(asked.attribute)
    except InputError as error:
        return _form(request, home, asked, 400, problem=str(error))
    file = TemporaryFile(dir=home.folder("tmp"))  # noqa: SIM115
    written = write_deposit(home, DepositOptions(source=asked.source, attributes=asked.attribute), file)
    # Only writing the file shows which values become pseudonyms.
    if written.warnings and not asked.despite_warnings:
        file.close()
        return _form(request, home, asked, warnings=written.warnings)
    return file_attachment("deposit-simulated.zip" if written.simulated else "deposit.zip", file)


def _form(request: Request, home: Home, asked: Asked, status: int = 200, **said: Any) -> Response:
    values: dict[str, Any] = {"asked": asked, "problem": None, "warnings": [], **said}
    with reading(home) as con:
        values["has_data"] = has_data(con)
        if values["has_data"]:
            choose_source(con, None)
            values["sources"] = read_choices(con)["sources"]
            values["attributes"] = Attributes.read(con)
            values["simulated"] = scalar(con, "SELECT bool_or(simulated) FROM batches")
    return render(request, "deposit.html", status, **values)
