"""Finding the names on the user's own list, in any script."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from crowdtrace.features.people.names.letters import MARKS, UNSPACED
from crowdtrace.features.people.names.spans import Span

_TOKEN = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[{MARKS}])+|[^\s.]")
_ALIKE = str.maketrans("’‘ʼ‐‑–・•‧", "'''---···")


@dataclass(slots=True)
class _Node:
    name: str = ""
    following: dict[str, "_Node"] = field(default_factory=dict)


class ListedNames:
    """A trie of words. Case, full stops, and the forms of accents and apostrophes make no difference."""

    def __init__(self, names: Iterable[str]) -> None:
        self._root = _Node()
        for name in names:
            node = self._root
            for key in _keys(name):
                node = node.following.setdefault(key, _Node())
            node.name = node.name or unicodedata.normalize("NFC", " ".join(name.split()))

    def find(self, text: str) -> dict[Span, str]:
        """The longest names from left to right, each with the list's spelling."""
        keys = _keys(text)
        if self._root.following.keys().isdisjoint(keys):
            return {}
        tokens = [token.span() for token in _TOKEN.finditer(text)]
        found, at = {}, 0
        while at < len(keys):
            stop, name = self._longest(keys, at)
            start, end = tokens[at][0], tokens[stop - 1][1]
            # "Rice" is a name, and "rice" is not.
            if name and (name.islower() or not text[start:end].islower()):
                found[start, end] = name
            at = stop
        return found

    def _longest(self, keys: list[str], first: int) -> tuple[int, str]:
        node, longest = self._root, (first + 1, "")
        for at in range(first, len(keys)):
            if keys[at] not in node.following:
                break
            node = node.following[keys[at]]
            if node.name:
                longest = (at + 1, node.name)
        return longest


def _keys(text: str) -> list[str]:
    if text.isascii():
        return _TOKEN.findall(text.lower())
    # Cut short, as normalising takes quadratic time over a pile of accents.
    return [
        unicodedata.normalize("NFC", token[:100].casefold()).translate(_ALIKE)
        for token in _TOKEN.findall(text)
    ]
