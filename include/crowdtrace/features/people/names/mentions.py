"""The persons in a sentence: what a model finds, what the user listed, and what the document reveals."""

import re

from crowdtrace.features.people.names.crf import RUN
from crowdtrace.features.people.names.language import CAPITALISED_WORD, TITLES, Finder, Span
from crowdtrace.features.people.names.lexicon import NAME, UNKNOWN, Lexicon
from crowdtrace.features.people.names.name_list import ListedNames
from crowdtrace.features.people.names.resolver import Mention, spelling
from crowdtrace.features.people.names.tidy import tidy, without_titles

_LONGEST_NAME_CHARACTERS = 120
_WORD_BEFORE = re.compile(rf"(?<!\S)({CAPITALISED_WORD.pattern}) $")
_WORD_AFTER = re.compile(rf" ({CAPITALISED_WORD.pattern})")
# After these, a surname is a thing's name, as in "the Ford" or "in Jackson".
_BEFORE_THINGS = ("the ", "The ", " in ", "In ")


class MentionReader:
    def __init__(self, finder: Finder | None, listed: ListedNames | None, lexicon: Lexicon) -> None:
        self._finder, self._listed, self._lexicon = finder, listed, lexicon

    def read(self, sentences: list[str]) -> dict[str, list[Mention]]:
        found = self._finder.find(sentences) if self._finder else [[] for _ in sentences]
        return {each: self._mentions(each, spans) for each, spans in zip(sentences, found, strict=True)}

    def unclaimed(self, sentence: str, mentions: list[Mention]) -> list[Mention]:
        """Capitalised runs that the model did not label, but that the document may show to be names."""
        taken = _cover(sentence, [mention.span for mention in mentions])
        others = []
        for run in RUN.finditer(sentence):
            if run[0] in self._lexicon.ordinary or taken.find(1, *run.span()) >= 0:
                continue
            start, end = without_titles(sentence, *run.span())
            name = sentence[start:end]
            if sentence.endswith(_BEFORE_THINGS, 0, start) or not self._lexicon.name_words(name):
                continue
            # Any word is capitalised at the start of a sentence.
            is_distinctive = start > 1 or self._lexicon.look_up(name).lower == UNKNOWN.lower
            if is_distinctive and len(name) <= _LONGEST_NAME_CHARACTERS:
                others.append(Mention(spelling(name), sentence, (start, end)))
        return others

    def _mentions(self, sentence: str, spans: list[Span]) -> list[Mention]:
        names = {
            (start, end): spelling(sentence[start:end])
            for start, end in (
                tidy(sentence, [self._widen(sentence, *span) for span in spans]) if spans else ()
            )
            if end - start <= _LONGEST_NAME_CHARACTERS
        }
        if self._listed and (listed := self._listed.find(sentence)):
            names = _prefer_listed(sentence, names, listed)
        return [Mention(name, sentence, span) for span, name in sorted(names.items())]

    def _widen(self, sentence: str, start: int, end: int) -> Span:
        """Where a model found one word, take in a neighbour that is plainly the other half of the name."""
        if " " in sentence[start:end]:
            return start, end
        if (word := _WORD_BEFORE.search(sentence, max(0, start - 20), start)) and self._is_half(word[1]):
            return word.start(), end
        if (word := _WORD_AFTER.match(sentence, end)) and self._is_half(word[1]):
            return start, word.end()
        return start, end

    def _is_half(self, word: str) -> bool:
        entry = self._lexicon.look_up(word)
        return word.istitle() and word not in TITLES and (entry == UNKNOWN or entry.role == NAME)


def _prefer_listed(sentence: str, found: dict[Span, str], listed: dict[Span, str]) -> dict[Span, str]:
    """The list wins, except that a listed surname does not cut a full name short."""
    full = _cover(sentence, [span for span, name in found.items() if " " in name])
    kept = {span: name for span, name in listed.items() if " " in name or full.find(0, *span) >= 0}
    taken = _cover(sentence, list(kept))
    return kept | {span: name for span, name in found.items() if taken.find(1, *span) < 0}


def _cover(sentence: str, spans: list[Span]) -> bytearray:
    covered = bytearray(len(sentence))
    for start, end in spans:
        covered[start:end] = b"\1" * (end - start)
    return covered
