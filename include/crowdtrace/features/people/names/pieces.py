"""From a transformer's labelled word pieces to whole names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crowdtrace.features.people.names.spans import Span

# BERT reads 512 pieces, and a piece is at least a character.
_PART_CHARACTERS = 500
_TO_LAST_PLAIN_WORD = re.compile(r".+(?= [a-z]{3})", re.DOTALL)
_JOINERS = frozenset("-‐‑'’.")


class Piece(NamedTuple):
    start: int
    end: int
    begins: float  # The probability that it begins a person's name,
    continues: float  # and that it continues one.


def cut_to_fit(text: str) -> Iterator[Span]:
    """Parts short enough for the model, cut before a lower-case word where there is one."""
    start = 0
    while len(text) - start > _PART_CHARACTERS:
        stop = start + _PART_CHARACTERS
        cut = _TO_LAST_PLAIN_WORD.match(text, start, stop)
        yield start, (start := cut.end() if cut else stop)
    yield start, len(text)


def merge_pieces(text: str, pieces: Iterable[Piece]) -> list[Span]:
    spans: list[Span] = []
    for word in _words(text, pieces):
        if word.begins + word.continues < 0.5 or not text[word.start].isalpha():
            continue
        if spans and _continues(text, spans[-1][1], word):
            spans[-1] = (spans[-1][0], word.end)
        else:
            spans.append((word.start, word.end))
    return spans


def _words(text: str, pieces: Iterable[Piece]) -> list[Piece]:
    """Such models are trained on the first piece of each word, so the other pieces' labels are noise."""
    words: list[Piece] = []
    for piece in pieces:
        if words and words[-1].end >= piece.start and text[piece.start - 1 : piece.start + 1].isalnum():
            words[-1] = words[-1]._replace(end=piece.end)
        else:
            words.append(piece)
    return words


def _continues(text: str, end: int, word: Piece) -> bool:
    gap = text[end : word.start]
    if gap in _JOINERS:
        return True
    return word.continues > word.begins and gap.strip() in ("", ".")
