"""One person, one node: which full name a short one stands for, going by its document alone."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from crowdtrace.persons._lexicon import FEMALE, MALE, UNKNOWN, Lexicon
from crowdtrace.persons._spans import Span
from crowdtrace.persons._vocabulary import FEMALE_TITLES, GENERATIONS, MALE_TITLES, PARTICLES

_CUE_CHARACTERS = 40
_NICKNAME = re.compile(r""" ["“‘'(][^ ].{0,20}?["”’')](?= )""")
_TITLE = re.compile(r"(\w+)\.? $")
_RELATIVE = re.compile(r"\b(?:husband|wife|father|mother|son|daughter|brother|sister|widow)\b[^.]{0,25}$")
_FORMER_PRESIDENT = re.compile(r"(?i:former|ex|late)[ -](?:\S+ )?[Pp]resident $")
_AND = (" and ", " & ")
_LONGEST_NAME_WORDS = 8


class Mention(NamedTuple):
    name: str  # As `spelling` gives it, or as the user listed it.
    sentence: str
    span: Span

    @property
    def before(self) -> str:
        return self.sentence[max(0, self.span[0] - _CUE_CHARACTERS) : self.span[0]]

    @property
    def title(self) -> str:
        title = _TITLE.search(self.before[-12:])
        return title[1].title() if title else ""


def spelling(text: str) -> str:
    """The one form of a name, however it was typeset."""
    name = " ".join(_NICKNAME.sub("", text).replace(",", "").split())
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("’", "'")
    return name.title() if name.isupper() and len(name) > 3 else name


class Cast:
    """The people whom one document names in full."""

    def __init__(self, sentences: Iterable[list[Mention]], lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        sentences = list(sentences)
        mentions = [mention for sentence in sentences for mention in sentence]
        self._variants = _join_variants(sentences)
        self._bearers = _index_short_forms({self._variants.get(each.name, each.name) for each in mentions})
        self._titles: defaultdict[str, set[str]] = defaultdict(set)
        for mention in mentions:
            self._titles[self._variants.get(mention.name, mention.name)].add(mention.title)
        # Surnames that someone not named in full bears too.
        self._shared: set[str] = set()
        for sentence in sentences:
            self._note_shared_surnames(sentence)

    def knows(self, word: str) -> bool:
        return word in self._bearers

    def resolve(self, mention: Mention) -> str:
        bearers = self._bearers.get(mention.name)
        if not bearers:
            return self._variants.get(mention.name, mention.name)
        fitting = self._fitting(mention)
        if len(fitting) != 1 or (mention.name in self._shared and not _sex_of_title(mention.title)):
            return mention.name
        return fitting[0]

    def _fitting(self, mention: Mention) -> list[str]:
        bearers = self._bearers[mention.name]
        if len(bearers) > _LONGEST_NAME_WORDS:
            return []
        return [name for name in bearers if self._fits(mention, name)]

    def _fits(self, mention: Mention, name: str) -> bool:
        titles = self._titles[name]
        if _FORMER_PRESIDENT.search(mention.before) and "President" not in titles:
            return False
        if name.endswith(mention.name) and _RELATIVE.search(mention.before) and mention.title[:1].isupper():
            return bool(mention.title in titles)
        stated = _sex_of_title(mention.title)
        sexes = {_sex_of_title(title) for title in titles} - {""}
        sex = sexes.pop() if len(sexes) == 1 else self._lexicon.look_up(name.partition(" ")[0]).sex
        # "Mrs" with a surname may be the wife of anyone who bears it.
        return not stated or stated == sex or (sex == UNKNOWN.sex and mention.title != "Mrs")

    def _note_shared_surnames(self, sentence: list[Mention]) -> None:
        for mention, following in zip(sentence, [*sentence[1:], None], strict=False):
            if mention.name in self._bearers:
                if not self._fitting(mention):
                    self._shared.add(mention.name)
            elif following and self._is_couple(mention, following):
                self._shared.add(following.name.split()[-1])

    def _is_couple(self, first: Mention, second: Mention) -> bool:
        """As in "Bill and Hillary Clinton"."""
        entry = self._lexicon.look_up(first.name)
        is_given_name = entry.given != UNKNOWN.given and entry.place in ("a10", UNKNOWN.place)
        return is_given_name and first.sentence[first.span[1] : second.span[0]] in _AND


def _sex_of_title(title: str) -> str:
    return FEMALE if title in FEMALE_TITLES else MALE if title in MALE_TITLES else ""


def _join_variants(sentences: list[list[Mention]]) -> dict[str, str]:
    """Map "Hillary Rodham Clinton" and "Hillary Clinton" to the commoner, unless they may be two people."""
    uses = Counter(mention.name for sentence in sentences for mention in sentence)
    longer: defaultdict[str, list[str]] = defaultdict(list)
    for name in uses:
        if plain := _without_middle(name):
            longer[plain].append(name)
    apart: set[str] = set()
    for sentence in sentences if longer else ():
        names = {mention.name for mention in sentence}
        apart.update(names.intersection(map(_without_middle, names)))
    variants = {}
    for plain, (name, *others) in longer.items():
        if plain in uses and not others and plain not in apart:
            variants[plain] = variants[name] = name if uses[name] > uses[plain] else plain
    return variants


def _without_middle(name: str) -> str:
    words = name.split()
    return f"{words[0]} {words[-1]}" if len(words) > 2 else ""


def _index_short_forms(names: set[str]) -> dict[str, list[str]]:
    bearers: defaultdict[str, list[str]] = defaultdict(list)
    endings = {ending for name in names for ending in _endings(name.split())}
    for name in sorted(names - endings):
        words = name.split()
        if not 1 < len(words) <= _LONGEST_NAME_WORDS:
            continue
        forms = {word for word in words if word[0].isupper() and len(word) > 1 and word[-1] != "."}
        for form in (forms | _endings(words)) - GENERATIONS:
            bearers[form].append(name)
    return dict(bearers)


def _endings(words: list[str]) -> set[str]:
    """ "López Obrador", "bin Laden" or "Bin Laden", and "Assad" for "al-Assad"."""
    endings = {" ".join(words[first:]) for first in range(1, min(len(words), _LONGEST_NAME_WORDS))}
    if len(words) > 1:
        particle, _, surname = words[-1].partition("-")
        if surname and particle.lower() in PARTICLES:
            endings.add(surname)
    return endings | {ending[0].upper() + ending[1:] for ending in endings}
