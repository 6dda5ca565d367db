"""The unlabelled English text that the name model learns from."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencex

_SOURCE_CREDITS = re.compile(r"(?: ?\([^()]*\),?)+$")
_MARKDOWN = re.compile(r"\]\([^)]*\)|[*_#>\[\]\\]")


def read_rows(file: Path) -> Iterator[Any]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def event_sentences(data: Path) -> list[str]:
    days = read_rows(data / "text" / "events.jsonl.gz")
    return _sentences(_SOURCE_CREDITS.sub("", item) for day in days for item in day["items"])


def white_house_sentences(data: Path) -> list[str]:
    documents = read_rows(data / "text" / "whitehouse.jsonl.gz")
    return _sentences(
        _MARKDOWN.sub("", paragraph)
        for document in documents
        for paragraph in re.split(r"\n\s*\n", document["markdown"])
    )


def _sentences(paragraphs: Iterator[str]) -> list[str]:
    lines = dict.fromkeys(" ".join(paragraph.split()) for paragraph in paragraphs)
    return list(dict.fromkeys(part.strip() for line in lines for part in sentencex.segment("en", line)))
