"""The cheap test for text that may hold a pair. Most of a web page fails it, and never reaches a model."""

import re
from collections.abc import Iterator
from itertools import pairwise

from crowdtrace.features.people.names.letters import CAPITALS, UNSPACED
from crowdtrace.features.people.names.lexicon import NAME, UNKNOWN, Lexicon
from crowdtrace.features.people.names.listed import ListedNames
from crowdtrace.features.people.names.sentences import split_sentences
from crowdtrace.features.people.names.vocabulary import PARTICLES

_ENGLISH_WORDS = (" the ", " and ")
_CHARACTERS_PER_ENGLISH_WORD = 2000
_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(r"[^\W_]\S*")
_WITHIN_NAME = re.compile(rf"(?:[\s-]|[{CAPITALS}][.'’]?|\b(?:{'|'.join(sorted(PARTICLES))})\b){{0,12}}")


def count_words(pattern: str) -> int:
    """Punctuation is no word. Where a script has no spaces, two characters count as one."""
    if pattern.isascii():
        return len(_WORD.findall(pattern))
    spaced, unspaced = _UNSPACED.subn(" ", pattern)
    return len(_WORD.findall(spaced)) + (unspaced + 1) // 2


class PairFilter:
    """The filter for one document."""

    def __init__(
        self, lexicon: Lexicon, listed: ListedNames | None, max_pattern_words: int, text: str
    ) -> None:
        self._lexicon, self._listed, self._most_words = lexicon, listed, max_pattern_words
        # In another language every word is unknown, so being unknown is no sign of a name.
        english = sum(map(text.count, _ENGLISH_WORDS))
        self._is_english = english >= len(text) // _CHARACTERS_PER_ENGLISH_WORD

    def sentences(self, paragraphs: list[str], telling: dict[str, list[str]]) -> Iterator[str]:
        for line in paragraphs if self._listed else filter(telling.__contains__, paragraphs):
            if not self._passes(line, telling.get(line, [])):
                continue
            sentences = [line[start:end].strip() for start, end in split_sentences(line)]
            for sentence in sentences:
                if len(sentences) == 1 or self._passes(sentence, self._lexicon.name_words(sentence)):
                    yield sentence

    def _passes(self, text: str, words: list[str]) -> bool:
        if len(words) > 1 and self._has_neighbours(text, words):
            return True
        return self._listed is not None and bool(self._listed.find(text))

    def _has_neighbours(self, text: str, words: list[str]) -> bool:
        end = text.find(words[0]) + len(words[0])
        for first, second in pairwise(words):
            start = text.find(second, end)
            gap, end = text[end:start], start + len(second)
            if gap == " " or gap.count(" ") > 2 * self._most_words + 4:
                continue
            left, right = self._lexicon.look_up(first), self._lexicon.look_up(second)
            known = (left.role == NAME) + (right.role == NAME)
            if not self._is_english and not known:
                continue
            # Two words that are not known as names must at least not be known as anything else.
            if (known or left.lower == right.lower == UNKNOWN.lower) and self._separates(gap, known > 0):
                return True
        return False

    def _separates(self, gap: str, beside_known_name: bool) -> bool:
        if _WITHIN_NAME.fullmatch(gap):
            return False
        words = _WORD.findall(gap)
        # A capitalised word at either edge may be the ordinary half of a name, as in Will Smith.
        spare = (gap[:1] == " " and gap[1:2].isupper()) + (len(words) > 1 and words[-1][0].isupper())
        return len(words) - spare * beside_known_name <= self._most_words
