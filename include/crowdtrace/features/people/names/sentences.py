"""Splitting text into sentences, and a cheap test that keeps most of a web page away from the model."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

import sentencex

from crowdtrace.features.people.names.customs import ENGLISH, Customs
from crowdtrace.features.people.names.language import UNSPACED, Span
from crowdtrace.features.people.names.lexicon import NAME, UNKNOWN, Lexicon
from crowdtrace.features.people.names.name_list import ListedNames

# sentencex takes quadratic time over unbalanced brackets, so it gets a long paragraph in parts.
_WINDOW_CHARACTERS = 4000
# Most lines of a web page are plainly one sentence.
_INNER_STOP = re.compile(r"[.!?\u0370-\u1cff\u2026\u203c-\U0010ffff].")
_QUOTES = '"“”„«»‘'
# sentencex would keep a quotation of many sentences in one piece, and cannot take half a surrogate pair.
_HIDDEN = re.compile(f"[{_QUOTES}\ud800-\udfff]")

_ENGLISH_WORDS = (" the ", " and ")
_CHARACTERS_PER_ENGLISH_WORD = 2000
_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(r"[^\W_]\S*")


def split_sentences(paragraph: str, customs: Customs = ENGLISH) -> Iterator[Span]:
    """Spans that cover the paragraph, white space included."""
    boundaries = _boundaries(paragraph, customs) if _INNER_STOP.search(paragraph) else ()
    return pairwise([0, *boundaries, len(paragraph)])


def _boundaries(paragraph: str, customs: Customs) -> Iterator[int]:
    plain = _HIDDEN.sub(" ", paragraph)
    start = 0
    while True:
        stop = start + _WINDOW_CHARACTERS
        lengths = map(len, sentencex.segment(customs.code, plain[start:stop])[:-1])
        ends = [start + end for end in accumulate(lengths)]
        for end in ends:
            if (
                not customs.abbreviation.search(plain, max(0, end - 8), end)
                or plain[end - 4 : end - 3] == "."
            ):
                opens_quotation = paragraph[end - 1] in _QUOTES and paragraph[end - 2 : end - 1].isspace()
                yield end - opens_quotation
        if stop >= len(plain):
            return
        start = max([start + _WINDOW_CHARACTERS // 2, *ends[-1:]])


def count_words(pattern: str) -> int:
    """Punctuation is no word. Where a script has no spaces, two characters count as one."""
    if pattern.isascii():
        return len(_WORD.findall(pattern))
    spaced, unspaced = _UNSPACED.subn(" ", pattern)
    return len(_WORD.findall(spaced)) + (unspaced + 1) // 2


class PairFilter:
    """The filter for one document."""

    def __init__(
        self,
        lexicon: Lexicon,
        listed: ListedNames | None,
        max_pattern_words: int,
        text: str,
        customs: Customs,
    ) -> None:
        self._lexicon, self._listed, self._most_words = lexicon, listed, max_pattern_words
        self._customs = customs
        # Outside English prose many words are unknown, so being unknown is no sign of a name.
        least = len(text) // _CHARACTERS_PER_ENGLISH_WORD
        self._is_english = any(count >= least for count in accumulate(map(text.count, _ENGLISH_WORDS)))

    def sentences(self, paragraphs: list[str], name_words_by_line: dict[str, list[str]]) -> Iterator[str]:
        crowded = {line for line, words in name_words_by_line.items() if len(words) > 1}
        for line in paragraphs if self._listed else filter(crowded.__contains__, paragraphs):
            if not self._passes(line, name_words_by_line.get(line, [])):
                continue
            sentences = [line[start:end].strip() for start, end in split_sentences(line, self._customs)]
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
        if self._customs.within_name.fullmatch(gap):
            return False
        words = _WORD.findall(gap)
        # A capitalised word at either edge may be the ordinary half of a name, as in Will Smith.
        spare = (gap[:1] == " " and gap[1:2].isupper()) + (len(words) > 1 and words[-1][0].isupper())
        return len(words) - spare * beside_known_name <= self._most_words
