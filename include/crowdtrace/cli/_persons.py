"""`persons`."""

import json
from collections import defaultdict
from pathlib import Path

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE, metavar="FILE.jsonl")
@click.option("--accurate", is_flag=True, help="Use a transformer. Slow, and needs the `accurate` extra.")
@click.option(
    "--model",
    metavar="NAME_OR_FOLDER",
    help="The transformer to use; implies --accurate. [default: dslim/bert-base-NER]",
)
@click.option("--names", type=_FILE, metavar="FILE", help="Also find these names: one a line, or a CSV file.")
@click.option("--names-only", is_flag=True, help="Find only those, as suits text that is not English.")
def persons(file: Path, accurate: bool, model: str | None, names: Path | None, names_only: bool) -> None:
    """For each line {"text": ...}, print {"persons": [[start, end], ...]}.

    Positions count characters from 0, and the end is exclusive. Lines with the same "doc" are one document.
    """
    from crowdtrace.persons._extract import ExtractOptions, Extractor
    from crowdtrace.persons._name_list import read_name_list
    from crowdtrace.persons._spans import Span
    from crowdtrace.persons._texts import read_texts
    from crowdtrace.persons._transformer import DEFAULT_MODEL

    if names_only and not names:
        raise click.UsageError("--names-only needs --names FILE.")
    extractor = Extractor(
        ExtractOptions(
            accurate=accurate or bool(model),
            model=model or DEFAULT_MODEL,
            names=tuple(read_name_list(names)) if names else (),
            names_only=names_only,
        )
    )
    texts = read_texts(file)
    documents: defaultdict[str | int, list[int]] = defaultdict(list)
    for index, text in enumerate(texts):
        documents[text.document].append(index)
    found: dict[int, list[Span]] = {}
    for index, text in enumerate(texts):
        if index not in found:
            parts = documents[text.document]
            found.update(
                zip(parts, extractor.find_persons([texts[part].text for part in parts]), strict=True)
            )
        click.echo(json.dumps({"persons": found.pop(index)}))
