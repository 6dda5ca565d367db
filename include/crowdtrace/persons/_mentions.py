"""The persons in a sentence: what a model finds, what the user listed, and what the document reveals."""

from crowdtrace.persons._cast import Cast, Mention, spelling
from crowdtrace.persons._features import RUN
from crowdtrace.persons._lexicon import Lexicon
from crowdtrace.persons._listed import ListedNames
from crowdtrace.persons._spans import Finder, Span
from crowdtrace.persons._tidy import tidy, without_titles

_LONGEST_NAME_CHARACTERS = 120
# After these, a surname is a thing's name, as in "the Obama" or "in Jackson".
_BEFORE_THINGS = ("the ", "The ", " in ", "In ")


class MentionReader:
    def __init__(self, finder: Finder | None, listed: ListedNames | None, lexicon: Lexicon) -> None:
        self._finder, self._listed, self._lexicon = finder, listed, lexicon

    def read(self, sentences: list[str]) -> dict[str, list[Mention]]:
        found = self._finder.find(sentences) if self._finder else [[] for _ in sentences]
        return {each: self._mentions(each, spans) for each, spans in zip(sentences, found, strict=True)}

    def complete(self, sentence: str, mentions: list[Mention], cast: Cast) -> list[Mention]:
        """Add the short names that a sentence alone did not give away."""
        taken = _cover(sentence, [mention.span for mention in mentions])
        added = []
        for run in RUN.finditer(sentence):
            if taken.find(1, *run.span()) >= 0:
                continue
            start, end = without_titles(sentence, *run.span())
            name = spelling(sentence[start:end])
            if not cast.knows(name) or sentence.endswith(_BEFORE_THINGS, 0, start):
                continue
            if self._lexicon.look_up(name).lower != "l3" and name not in self._lexicon.ordinary:
                added.append(Mention(name, sentence, (start, end)))
        return sorted(mentions + added, key=lambda mention: mention.span) if added else mentions

    def _mentions(self, sentence: str, spans: list[Span]) -> list[Mention]:
        names = {
            (start, end): spelling(sentence[start:end])
            for start, end in (tidy(sentence, spans) if spans else ())
            if end - start <= _LONGEST_NAME_CHARACTERS
        }
        if self._listed and (listed := self._listed.find(sentence)):
            names = _prefer_listed(sentence, names, listed)
        return [Mention(name, sentence, span) for span, name in sorted(names.items())]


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
