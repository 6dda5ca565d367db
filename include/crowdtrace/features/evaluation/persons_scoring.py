"""Scoring the persons that were found against labelled ones.

A name is right if its span matches exactly, after dropping a trailing possessive or full stop. A pair is two
neighbouring, different names with at most three words between them, and is right if both are.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import accumulate, pairwise
from typing import NamedTuple

from crowdtrace.features.people.names.extract import Extractor
from crowdtrace.features.people.names.language import Span

Pair = tuple[Span, Span]

_TAIL = re.compile(r"(\s*['’]s?|\.)$")


class Labelled(NamedTuple):
    doc: str
    # In NFC, as extraction reads it.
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


def pairs(text: str, spans: list[Span]) -> set[Pair]:
    return {
        (first, second)
        for first, second in pairwise(sorted(names(text, spans)))
        if text[slice(*first)] != text[slice(*second)]
        and len(re.findall(r"\w\S*", text[first[1] : second[0]])) <= 3
    }


def score(found: Iterable[Set[Hashable]], labelled: Iterable[Set[Hashable]]) -> Score:
    """Both hold the names, or the pairs, of each text."""
    right = claimed = true = 0
    for ours, theirs in zip(found, labelled, strict=True):
        right, claimed, true = right + len(ours & theirs), claimed + len(ours), true + len(theirs)
    return Score(right, claimed, true)


def found_names(rows: Sequence[Labelled], extractor: Extractor) -> list[set[Span]]:
    """Every person, as the `persons` command prints them."""
    found = {doc: iter(extractor.find_persons(texts)) for doc, texts in _documents(rows).items()}
    return [names(row.text, next(found[row.doc])) for row in rows]


def extracted_pairs(rows: Sequence[Labelled], extractor: Extractor) -> list[set[Pair]]:
    """Those that extraction sees, once its filter and its limit on length have chosen sentences."""
    found = {doc: iter(_extracted(texts, extractor)) for doc, texts in _documents(rows).items()}
    return [next(found[row.doc]) for row in rows]


def _extracted(texts: list[str], extractor: Extractor) -> list[set[Pair]]:
    document, end = "\n".join(texts), 0
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    found: list[set[Pair]] = [set() for _ in texts]
    for mentions in filter(None, extractor.read_candidates(document, Counter()).sentences):
        start = document.index(mentions[0].sentence, end)
        end, row = start + len(mentions[0].sentence), bisect_right(starts, start) - 1
        offset = start - starts[row]
        spans = [(offset + mention.span[0], offset + mention.span[1]) for mention in mentions]
        found[row] |= pairs(texts[row], spans)
    return found


def _documents(rows: Sequence[Labelled]) -> dict[str, list[str]]:
    documents: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        documents[row.doc].append(row.text)
    return documents
