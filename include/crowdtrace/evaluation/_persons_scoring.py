"""Scoring the persons that were found against labelled ones.

A name is right if its span matches exactly, after dropping a trailing possessive or full stop. A pair is two
neighbouring, different names with at most three words between them, and is right if both are.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from crowdtrace.persons._extract import Extractor
from crowdtrace.persons._spans import Span

_TAIL = re.compile(r"(\s*['’]s?|\.)$")


class Labelled(NamedTuple):
    doc: str
    text: str
    persons: list[Span]


class Score(NamedTuple):
    right: int
    claimed: int
    true: int

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.claimed + self.true)


def names(text: str, spans: list[Span]) -> set[Span]:
    return {(start, start + len(_TAIL.sub("", text[start:end]))) for start, end in spans}


def pairs(text: str, spans: list[Span]) -> set[tuple[Span, Span]]:
    return {
        (first, second)
        for first, second in pairwise(sorted(names(text, spans)))
        if text[slice(*first)] != text[slice(*second)]
        and len(re.findall(r"\w\S*", text[first[1] : second[0]])) <= 3
    }


def score(
    rows: Sequence[Labelled], found: Sequence[list[Span]], units: Callable[[str, list[Span]], Set[Hashable]]
) -> Score:
    """`units` is `names` or `pairs`."""
    right = claimed = true = 0
    for row, spans in zip(rows, found, strict=True):
        ours, theirs = units(row.text, spans), units(row.text, row.persons)
        right, claimed, true = right + len(ours & theirs), claimed + len(ours), true + len(theirs)
    return Score(right, claimed, true)


def by_finding(rows: Sequence[Labelled], extractor: Extractor) -> list[list[Span]]:
    """Every person, as the `persons` command prints them."""
    found = {doc: iter(extractor.find_persons(texts)) for doc, texts in _documents(rows).items()}
    return [next(found[row.doc]) for row in rows]


def by_extraction(rows: Sequence[Labelled], extractor: Extractor) -> list[list[Span]]:
    """The persons that extraction sees, once its filter and its limit on length have chosen sentences."""
    seen = {
        doc: extractor.read_candidates("\n".join(texts), Counter()).sentences
        for doc, texts in _documents(rows).items()
    }
    return [
        sorted(
            {
                (offset + mention.span[0], offset + mention.span[1])
                for mentions in seen[row.doc]
                for mention in mentions
                if (offset := row.text.find(mention.sentence)) >= 0
            }
        )
        for row in rows
    ]


def _documents(rows: Sequence[Labelled]) -> dict[str, list[str]]:
    documents: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        documents[row.doc].append(row.text)
    return documents
