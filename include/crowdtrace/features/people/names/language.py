"""What the rules know of text: character classes that `re` lacks, and English titles and particles."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Protocol

Span = tuple[int, int]

_ALPHABETS = [chr(code) for code in range(0x2000)]


class Finder(Protocol):
    def find(self, sentences: Sequence[str]) -> list[list[Span]]:
        """The persons in each of one document's sentences, in order and not overlapping."""


def _ranges(characters: list[str]) -> str:
    codes = set(map(ord, characters))
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in zip(firsts, lasts, strict=True))


MARKS = _ranges([each for each in _ALPHABETS if unicodedata.category(each).startswith("M")])
CAPITALS = _ranges([each for each in _ALPHABETS if each.isupper()])
LETTERS = _ranges([each for each in _ALPHABETS if each.isupper() or each.islower()]) + MARKS
HAN = "\u3400-\u9fff\U00020000-\U000323af"
# Thai, Lao, Burmese, Khmer, kana and Han, which are written without spaces, and Hangul, whose particles
# are joined to the name.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)

CAPITALISED_WORD = re.compile(rf"[{CAPITALS}][{LETTERS}]+")
# Half of a pair, as JSON can hold and UTF-8 cannot.
SURROGATE = re.compile("[\ud800-\udfff]")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their full stop does not end a sentence.
SHORT_TITLES = _words(
    "Adm Amb Atty Brig Capt Cdr Cmdr Col Cpl Det Dr Drs Fr Gen Gov Govs Hon Insp Lt Maj Messrs Mlle Mme Mr "
    "Mrs Ms Mx Pres Prof Pvt Rep Reps Rev Sec Sen Sens Sgt Spc Supt"
)
TITLES = SHORT_TITLES | _words(
    "Admiral Alhaji Ambassador Archbishop Ayatollah Baroness Brigadier Captain Cardinal Chairman Chairwoman "
    "Chancellor Chief Coach Colonel Commander Commissioner Congressman Congresswoman Corporal Councillor "
    "Dame Deputy Detective Director Doctor Emir Emperor Empress Father Former General Governor Imam "
    "Inspector Judge King Lady Leader Lieutenant Lord Madam Madame Marshal Mayor Minister Miss Mister MP "
    "Mullah Officer Pastor Pope Premier President Presidents Prime Prince Princess Professor Queen Rabbi "
    "Representative Reverend Secretary Senator Senators Sergeant Sheikh Sheriff Sir Speaker Vice"
)
# Titles that are surnames too, as in Stephen King.
SURNAME_TITLES = _words("Cardinal Judge King Lord Marshal Mayor Pastor Pope Prince Sheikh")
MALE_TITLES = _words("Mr Mister Sir Lord King Prince")
FEMALE_TITLES = _words("Mrs Ms Miss Madam Madame Mme Lady Dame Baroness Queen Princess")
PARTICLES = _words(
    "al ap ben bin bint da dal das de degli dei del della den der des di do dos du el ibn la las le los "
    "ten ter ul van von y zu"
)
GENERATIONS = _words("Jr Sr II III IV")
# Institutions and things that are named like people.
NOT_PERSONS = frozenset(
    {
        "Charlie Hebdo",
        "Dow Jones",
        "Fannie Mae",
        "Freddie Mac",
        "Ginnie Mae",
        "Goldman Sachs",
        "Johns Hopkins",
        "Lockheed Martin",
        "Merrill Lynch",
        "Morgan Stanley",
        "Sallie Mae",
        "Wells Fargo",
    }
)
