"""The default finder for German, Spanish, French and Portuguese: one network for all four."""

import gzip
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import repeat
from typing import NamedTuple

from crowdtrace.features.people.names.language import CAPITALS, LETTERS, Span
from crowdtrace.features.people.names.lexicon import (
    MODEL_FOLDER,
    ORDINARY,
    UNKNOWN,
    Entry,
    Lexicon,
    load_lexicon,
    plain_form,
)
from crowdtrace.features.people.names.network import Network, Row

NETWORK_FILE = MODEL_FOLDER / "latin.npz"
WORDS_FILE = MODEL_FOLDER / "latin-words.tsv.gz"

# A name needs this chance.
_THRESHOLD = 0.7
# A token has the white space before it. An apostrophe ends one, as in "d'Emmanuel" and "O'Neill".
_TOKEN = re.compile(
    rf"\s*+(?:[{CAPITALS}]\.|[{LETTERS}]+(?:['’](?![sS]\b)(?=[{LETTERS}]))?|\d+|\S)",
)
_LONGEST_WORD_CHARACTERS = 40
_REMEMBERED_TOKENS = 2**17
_PLAIN_MARKS = str.maketrans("“”„«»‘’‚`–—‐‑", '"""""\'\'\'\'----')


class Word(NamedTuple):
    """What is known of a word in any case. The fields are written like those of the English `Entry`."""

    role: str = UNKNOWN.role
    common: str = "Z-"  # How common it is, in the language that uses it most,
    local: str = "D-"  # and how much commoner there than elsewhere, which a name seldom is.
    endings: str = "I-"  # How many inflected forms it has.
    town: str = "C-"  # The size of the largest town of this name.
    person: str = "P-"  # The share of its capitalised uses that were in a person's name,
    place: str = "A-"  # and where in the name.
    lower: str = "L-"  # How often it was written in lower case.


UNKNOWN_WORD = Word()


def tokenize(sentence: str) -> list[str]:
    return _TOKEN.findall(sentence.rstrip())


def describe(token: str, words: Mapping[str, Word], english: Lexicon) -> tuple[str, list[str]]:
    """A token's usual form, and its features."""
    written = token.lstrip()[:_LONGEST_WORD_CHARACTERS]
    form = unicodedata.normalize("NFC", written).translate(_PLAIN_MARKS)
    if not form[0].isalpha():
        shape, form = ("0", "2000" if len(form) == 4 else "12") if form.isdigit() else (".", form)
        shape += "" if token[0].isspace() else "+"
    elif form[-1] in ".'":
        shape, form = ("X" if form[0].isupper() else "x") + form[-1], form[:-1]
    elif form.isupper():
        shape = f"U{min(len(form), 5)}"
        form = plain_form(form) if len(form) > 3 else form
    else:
        shape = "x" if form.islower() else "Xx" if form.istitle() else "xX"
    entry, word = english.look_up(form), words.get(form.casefold(), UNKNOWN_WORD)
    stem = UNKNOWN
    # A German genitive, as in "Merkels".
    if form[-1] == "s" and form[0].isupper():
        stem = english.look_up(form[:-1])
        if word.person == UNKNOWN_WORD.person:
            word = word._replace(person="s" + words.get(form[:-1].casefold(), UNKNOWN_WORD).person)
    if not form[0].isupper():
        word = Word(common=word.common)
    known = (entry.role, entry.given, entry.family, entry.person, entry.place, entry.lower, entry.after)
    return form, ["S" + shape, "s" + stem.role, *known, *word[1:]]


def piece_numbers(form: str, pieces: Mapping[str, int]) -> Row:
    """The first, second and last of a word's pieces, longest first as in BERT, and the word in lower case."""
    found, start = [], 0
    while start < len(form):
        prefix = "##" if start else ""
        for end in range(len(form), start, -1):
            if number := pieces.get(prefix + form[start:end]):
                found.append(number)
                break
        start = end
    first, *others = found or [0]
    lower = pieces.get(form.lower(), 0) if form[0].isupper() else 0
    return first, others[0] if others[1:] else 0, others[-1] if others else 0, lower


@cache
def _groups() -> list[tuple[Word, list[str]]]:
    lines = gzip.decompress(WORDS_FILE.read_bytes()).decode().splitlines()
    return [(Word(*fields.split()), words.split()) for fields, words in (line.split("\t") for line in lines)]


@cache
def load_latin_lexicon() -> Lexicon:
    """The English lexicon, with the roles that capitalised words have in these languages."""
    entries = dict(load_lexicon().entries)
    changed = cache(lambda entry, role: entry._replace(role=role))
    for word, keys in _groups():
        new = Entry(role=word.role)
        for form in map(str.capitalize, keys):
            entries[form] = changed(entries[form], word.role) if form in entries else new
            if word.role == ORDINARY and "ss" in form:
                entries.setdefault(form.replace("ss", "ß"), new)
    return Lexicon.of(entries)


class LatinFinder:
    def __init__(self) -> None:
        self._network, self._english = Network(NETWORK_FILE, _THRESHOLD), load_lexicon()
        self._words = {key: word for word, keys in _groups() for key in keys}
        self._row = lru_cache(_REMEMBERED_TOKENS)(self._make_row)

    def find(self, sentences: Sequence[str]) -> list[list[Span]]:
        tokens = list(map(tokenize, sentences))
        return self._network.find(sentences, tokens, [list(map(self._row, each)) for each in tokens])

    def _make_row(self, token: str) -> Row:
        form, features = describe(token, self._words, self._english)
        numbers = map(self._network.features.get, features, repeat(0))
        return *piece_numbers(form, self._network.pieces), *numbers
