"""Splitting a paragraph into sentences."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

import sentencex

from crowdtrace.features.people.names.letters import CAPITALS
from crowdtrace.features.people.names.spans import Span
from crowdtrace.features.people.names.vocabulary import SHORT_TITLES

# sentencex takes quadratic time over unbalanced brackets, so it gets a long paragraph in parts.
_WINDOW_CHARACTERS = 4000
# Most lines of a web page are plainly one sentence.
_INNER_STOP = re.compile(r"[.!?\u0370-\u1cff\u2026\u203c-\U0010ffff].")
_QUOTES = '"“”„«»‘'
# It would keep a quotation of many sentences in one piece, and cannot take half a surrogate pair.
_HIDDEN = re.compile(f"[{_QUOTES}\ud800-\udfff]")
_ABBREVIATION = re.compile(rf"\b(?:{'|'.join(sorted(SHORT_TITLES))}|[{CAPITALS}](?<!I)|vs?)\. $")


def split_sentences(paragraph: str) -> Iterator[Span]:
    """Spans that cover the paragraph, white space included."""
    boundaries = _boundaries(paragraph) if _INNER_STOP.search(paragraph) else ()
    return pairwise([0, *boundaries, len(paragraph)])


def _boundaries(paragraph: str) -> Iterator[int]:
    plain = _HIDDEN.sub(" ", paragraph)
    start = 0
    while True:
        stop = start + _WINDOW_CHARACTERS
        lengths = map(len, sentencex.segment("en", plain[start:stop])[:-1])
        ends = [start + end for end in accumulate(lengths)]
        for end in ends:
            if not _ABBREVIATION.search(plain, max(0, end - 8), end) or plain[end - 4 : end - 3] == ".":
                opens_quotation = paragraph[end - 1] in _QUOTES and paragraph[end - 2 : end - 1].isspace()
                yield end - opens_quotation
        if stop >= len(plain):
            return
        start = max([start + _WINDOW_CHARACTERS // 2, *ends[-1:]])
