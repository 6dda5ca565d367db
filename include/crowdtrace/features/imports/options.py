"""What a user may say about a file to import."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from crowdtrace.core.options import Lines, Options, Shown
from crowdtrace.core.setting_types import lowered
from crowdtrace.core.time import Instant

DateOrder = Literal["dmy", "mdy"]


def _columns(pairs: object) -> object:
    if not isinstance(pairs, list):
        return pairs
    columns: dict[str, str] = {}
    for pair in pairs:
        field, equals, header = (part.strip() for part in str(pair).partition("="))
        if not equals:
            raise ValueError(f"{pair!r} is not FIELD=HEADER, such as like_count=Hearts")
        if columns.setdefault(field, header) != header:
            raise ValueError(f"{field} is given twice")
    return columns


def _check_encoding(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise ValueError(f"{encoding} is unknown; give one such as cp1252 or gb18030") from None
    return encoding


class FileOptions(Options):
    path: Annotated[Path, Shown("PATH")]
    name: str | None = Field(None, description="The account id, where the file has none.")
    columns: Annotated[dict[str, str], BeforeValidator(_columns), Shown("--column", "FIELD=HEADER")] = Field(
        {}, description="The column that holds a field. FIELD= leaves the field out."
    )
    sheet: str | None = Field(None, description="The sheet of a workbook that has several tables.")
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = Field(
        None,
        description="The encoding of text that is not Unicode, such as cp1252. By default it is detected.",
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_blanks(cls, values: dict[str, Any]) -> Any:
        """An unset shell variable must not file the rows under a name that nobody chose."""
        for name in ("name", "platform", "timezone"):
            if isinstance(values.get(name), str) and not values[name].strip():
                raise ValueError(f"--{name} is empty")
        return values


class ImportOptions(FileOptions):
    kind: Literal["posts", "stackexchange", "weiboscope"] = "posts"
    platform: Annotated[str | None, BeforeValidator(lowered)] = Field(
        None, description="Where the posts are from. By default, the columns tell."
    )
    timezone: Annotated[str | None, Shown(metavar="ZONE")] = Field(
        None,
        description="The zone of times that name none, such as Asia/Bangkok or +07:00. By default UTC, and "
        "Asia/Shanghai for weiboscope.",
    )
    date_order: Annotated[DateOrder | None, BeforeValidator(lowered)] = Field(
        None, description="How to read dates like 3/4/2024, if the file does not show it."
    )
    observed_at: Annotated[Instant | None, Shown(metavar="TIME")] = Field(
        None,
        description="When the counts were true: by default as the file says, else now. "
        "The newest observation of a post wins.",
    )
    server: Annotated[str | None, Shown(metavar="HOST")] = Field(
        None, description="The Mastodon server that gave the statuses, if the file does not show it."
    )
    by_names: bool = Field(False, description="Recognise no tool, and go by the columns' names alone.")


class GraphOptions(FileOptions):
    name: str | None = Field(None, description="The graph's name. By default, the file's.")
    columns: Annotated[dict[str, str], BeforeValidator(_columns), Shown("--column", "FIELD=HEADER")] = Field(
        {}, description="The column of source, target, weight or direction, or of a node's id or label."
    )
    nodes_file: Annotated[Path | None, Shown("--nodes", "FILE")] = Field(
        None, description="A table of an edge list's nodes."
    )
    directed: Annotated[bool | None, Shown("--directed/--undirected")] = Field(
        None, description="By default as the file says. An edge list is directed."
    )


UploadKind = Literal["posts", "weiboscope", "graph", "archives"]


class UploadOptions(Options):
    """The form of the DAG that imports an upload. It names no path, so it can read no other file."""

    upload: str = Field(title="Upload", description="The id of an upload, which is in its page's address.")
    read_as: Annotated[str | None, Shown(metavar="KIND")] = Field(
        None, title="Read as", description="posts, weiboscope or graph. By default, as it was uploaded."
    )
    options: Lines = Field(
        [], title="Options", description="Those of its command, as OPTION=VALUE, such as timezone=+07:00."
    )
    columns: Lines = Field(
        [], title="Columns", description="The column of a field, as FIELD=HEADER. FIELD= leaves it out."
    )
