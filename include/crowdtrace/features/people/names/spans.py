"""Where a name lies in a text, and what finds one."""

from collections.abc import Sequence
from typing import Protocol

Span = tuple[int, int]


class Finder(Protocol):
    def find(self, sentences: Sequence[str]) -> list[list[Span]]:
        """The persons in each of one document's sentences, in order and not overlapping."""
