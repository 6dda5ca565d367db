"""`extract`, `collections` and `persons`."""

import gzip
import json
import re
import zlib
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import click

from crowdtrace.cli.toolkit import FORMATS, current_home, echo_lines, flags, print_rows
from crowdtrace.core.errors import InputError
from crowdtrace.core.text import counted
from crowdtrace.features.people.graph_commands import bursts, mends
from crowdtrace.features.people.options import ArchiveOptions
from crowdtrace.features.people.settings import ACCURATE_HELP, MODEL_HELP, PeopleSettings
from crowdtrace.tabular.unpack import unpacked_blocks

_EXPECTED = 'Each line must be a JSON object such as {"text": "Ann Lee spoke."}'


class Text(NamedTuple):
    document: str | int  # Its "doc" as JSON, or else its line number, which it shares with no other.
    text: str


def read_texts(path: Path) -> list[Text]:
    # Not `splitlines`, as JSON may hold U+2028 and its kin unescaped.
    lines = re.split(r"\r\n?|\n", _decode(path))
    return [_parse(path, number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            is_packed = path.suffix.lower() == ".gz"
            data = (
                b"".join(unpacked_blocks(path, gzip.GzipFile(fileobj=file), file))
                if is_packed
                else file.read()
            )
        return data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error


def _parse(path: Path, number: int, line: str) -> Text:
    try:
        row = json.loads(line.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {number}: this is not valid JSON. {_EXPECTED}") from error
    if not isinstance(row, dict) or not isinstance(row.get("text"), str):
        raise InputError(f'{path}, line {number}: "text" is missing, or is not a string. {_EXPECTED}')
    return Text(number if row.get("doc") is None else json.dumps(row["doc"]), row["text"])


@click.command()
@flags(ArchiveOptions)
def extract(paths: tuple[str, ...], **given: Any) -> None:
    """Find who is named with whom in WARC, ARC, WET and WACZ files, folders and URLs.

    Without arguments, it reads the collections of crowdtrace.yaml.
    """
    from crowdtrace.features.people.archives.job import is_url
    from crowdtrace.features.people.names.transformer import locate_model
    from crowdtrace.features.people.stages import STAGES
    from crowdtrace.pipeline.runner import run_command

    home = current_home()
    if not paths and not home.settings_of(PeopleSettings).collections:
        raise click.UsageError("Give a file, a folder or a URL, or add `collections` to crowdtrace.yaml.")
    if not all(path.strip() for path in paths):
        raise click.UsageError("One of the paths is empty.")
    # The library takes relative paths from the home.
    places = [
        path if given["cdx"] or is_url(path) else str(Path(path).expanduser().absolute()) for path in paths
    ]
    if given["names_file"]:
        given["names_file"] = str(Path(given["names_file"]).expanduser().resolve())
    if given["model"]:
        given["model"] = locate_model(given["model"], Path.cwd())
    echo_lines(run_command(home, STAGES, ArchiveOptions(paths=places, **given)))


@click.group()
def collections() -> None:
    """List and drop collections of co-mentions."""


@collections.command("list")
@click.option("--format", "form", type=click.Choice(FORMATS), default="table", show_default=True)
def list_(form: str) -> None:
    """Show each collection's size and dates."""
    from crowdtrace.features.people.collections import list_collections

    rows = list_collections(current_home())
    if rows or form == "json":
        print_rows(list(rows[0]) if rows else [], [list(row.values()) for row in rows], form)
    else:
        click.echo("There are no collections. `crowdtrace extract` makes one.", err=True)


@collections.command()
@click.argument("name")
@click.option("--keep-mends", is_flag=True, help="Keep its mends for the next collection of this name.")
@click.confirmation_option(
    prompt="Remove this collection from the store, with its mends unless they are kept?"
)
def drop(name: str, keep_mends: bool) -> None:
    """Remove a collection from the store. The archives themselves stay."""
    from crowdtrace.features.people.collections import drop_collection

    click.echo(f"Dropped {drop_collection(current_home(), name, keep_mends)}.")


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE, metavar="FILE.jsonl")
@click.option("--accurate", is_flag=True, help=f"{ACCURATE_HELP} It needs the `accurate` extra.")
@click.option("--model", metavar="NAME_OR_FOLDER", help=MODEL_HELP)
@click.option("--names", type=_FILE, metavar="FILE", help="Also find these names: one a line, or a CSV file.")
@click.option("--names-only", is_flag=True, help="Find only those.")
def persons(file: Path, accurate: bool, model: str | None, names: Path | None, names_only: bool) -> None:
    """For each line {"text": ...}, print {"persons": [[start, end], ...]}.

    Positions count characters from 0, and the end is exclusive. Lines with the same "doc" are one document.
    English, German, Spanish, French, Portuguese and Chinese are told apart and read. Other languages need
    --names or --model.
    """
    from crowdtrace.features.people.archives.text import as_seen, spans_as_written
    from crowdtrace.features.people.names.extract import ExtractOptions, Extractor
    from crowdtrace.features.people.names.identify import identify, language_name
    from crowdtrace.features.people.names.name_list import read_name_list
    from crowdtrace.features.people.names.transformer import locate_model

    if names_only and not names:
        raise click.UsageError("--names-only needs --names FILE.")
    extractor = Extractor(
        ExtractOptions(
            accurate=accurate,
            model=locate_model(model, Path.cwd()) if model else None,
            names=tuple(read_name_list(names)) if names else (),
            names_only=names_only,
        )
    )
    written = read_texts(file)
    texts = [(document, as_seen(text)) for document, text in written]
    parts: defaultdict[str | int, list[str]] = defaultdict(list)
    for document, text in texts:
        parts[document].append(text)
    if not (model or names_only):
        languages = (identify("\n".join(each).splitlines()) for each in parts.values())
        unread = Counter(language for language, read_as in languages if read_as is None)
        for language, documents in unread.most_common():
            what = f"{counted(documents, 'document')} in {language_name(language)}"
            click.echo(f"{'Only listed' if names else 'No'} names were sought in {what}.", err=True)
    found = cache(lambda document: iter(extractor.find_persons(parts[document])))
    for document, text in written:
        click.echo(json.dumps({"persons": spans_as_written(text, next(found(document)))}))


COMMANDS = (extract, collections, persons, mends, bursts)
