"""The default finder: a small conditional random field (Lafferty, McCallum and Pereira 2001)."""

from collections.abc import Sequence

import pycrfsuite

from crowdtrace.features.people.names.features import chains
from crowdtrace.features.people.names.lexicon import MODEL_FOLDER, load_lexicon
from crowdtrace.features.people.names.spans import Span

CRF_FILE = MODEL_FOLDER / "persons.crfsuite"
# A token is outside any name, begins one, is inside it, ends it, or is a whole name by itself.
OUTSIDE, BEGINS, INSIDE, ENDS, SINGLE = "OBIES"


class CrfFinder:
    def __init__(self) -> None:
        self._lexicon = load_lexicon()
        self._tagger = pycrfsuite.Tagger()
        self._tagger.open(str(CRF_FILE))

    def find(self, sentences: Sequence[str]) -> list[list[Span]]:
        return [self._find_in(sentence) for sentence in sentences]

    def _find_in(self, sentence: str) -> list[Span]:
        spans: list[Span] = []
        for tokens, features in chains(sentence, self._lexicon):
            previous = OUTSIDE
            for (start, end), label in zip(tokens, self._tagger.tag(features), strict=True):
                continues = label in (INSIDE, ENDS) and previous in (BEGINS, INSIDE)
                if continues and sentence[spans[-1][1] : start].strip() in ("", "-"):
                    spans[-1] = (spans[-1][0], end)
                elif label != OUTSIDE:
                    spans.append((start, end))
                previous = label
        return spans
