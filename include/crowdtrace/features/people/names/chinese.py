"""The default finder for Chinese: networks over characters, helped by a segmenter's words and tags."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import rjieba

from crowdtrace.features.people.names.language import SURROGATE, Span
from crowdtrace.features.people.names.lexicon import MODEL_FOLDER
from crowdtrace.features.people.names.network import Network, Row

NETWORK_FILE = MODEL_FOLDER / "chinese.npz"
LONGEST_NOUN_CHARACTERS = 6

# A name needs this chance.
_THRESHOLD = 0.75
# The dots between the parts of a foreign name, and quotation marks.
_PLAIN_MARKS = str.maketrans("•‧・．∙“”‘’「」『』", "·····" + '"' * 8)
_TOKEN = re.compile(r"\s*+\S")


def tokenize(sentence: str) -> list[str]:
    """Characters, each with the white space before it."""
    return _TOKEN.findall(sentence.rstrip())


@dataclass(frozen=True)
class Encoder:
    simplified: Mapping[int, str]
    pieces: Mapping[str, int]
    # The class of each word that a dictionary has as the name of a person or a place.
    proper_nouns: Mapping[str, str]
    number: Callable[[str], int]

    def rows(self, sentence: str) -> list[Row]:
        """A token's one piece is its character, in simplified script."""
        plain = SURROGATE.sub("?", sentence).translate(self.simplified).translate(_PLAIN_MARKS)
        # Without the segmenter's guesses at unknown words, and with them.
        known, guessed = (rjieba.tag(plain, guesses) for guesses in (False, True))
        described = zip(
            plain,
            (features for word, tag in known for features in _of_word(len(word), tag, False)),
            (features for word, tag in guessed for features in _of_word(len(word), tag, True)),
            self._in_proper_nouns(plain),
            strict=True,
        )
        rows = []
        for at, (character, own, guess, listed) in enumerate(described):
            if not character.isspace():
                kind = unicodedata.category(character) + " " * plain[at - 1 : at].isspace()
                features = map(self.number, (kind, *own, *guess, *listed))
                rows.append((self.pieces.get(character, 0), *features))
        return rows

    def _in_proper_nouns(self, plain: str) -> list[list[str]]:
        """The longest that each character begins, is inside and ends, however the segmenter cut the text."""
        found = [["<", "=", ">"] for _ in plain]
        for length in range(2, LONGEST_NOUN_CHARACTERS + 1):
            for start in range(len(plain) - length + 1):
                if kind := self.proper_nouns.get(plain[start : start + length]):
                    found[start][0], found[start + length - 1][2] = "<" + kind, ">" + kind
                    for inside in found[start + 1 : start + length - 1]:
                        inside[1] = "=" + kind
        return found


@lru_cache(1024)
def _of_word(length: int, tag: str, guesses: bool) -> list[tuple[str, str]]:
    places = "S" if length == 1 else "B" + "I" * (length - 2) + "E"
    return [(f"{guesses:d}{place}{tag}", f"{guesses:d}{place}{min(length, 5)}") for place in places]


class ChineseFinder:
    def __init__(self) -> None:
        self._network = Network(NETWORK_FILE, _THRESHOLD)
        pairs = self._network.text("simplified")
        nouns = (line.split() for line in self._network.text("proper_nouns").split("\n"))
        self._encoder = Encoder(
            dict(zip(map(ord, pairs[::2]), pairs[1::2], strict=True)),
            self._network.pieces,
            {word: kind for kind, *words in nouns for word in words},
            defaultdict(int, self._network.features).__getitem__,
        )

    def find(self, sentences: Sequence[str]) -> list[list[Span]]:
        tokens, rows = list(map(tokenize, sentences)), list(map(self._encoder.rows, sentences))
        return self._network.find(sentences, tokens, rows)
