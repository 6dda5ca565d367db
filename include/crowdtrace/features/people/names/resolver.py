"""One person, one node: which full name a short one stands for, going by its document alone."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from crowdtrace.features.people.names.customs import CHINESE, ENGLISH, FRENCH, SPANISH, Customs
from crowdtrace.features.people.names.language import GENERATIONS, HAN, PARTICLES, Span
from crowdtrace.features.people.names.lexicon import FEMALE, FIRST_IN_NAME, MALE, NAME, UNKNOWN, Lexicon

_CUE_CHARACTERS, _TITLE_CHARACTERS = 40, 17
_NICKNAME = re.compile(r""" ["“‘'(][^ ].{0,20}?["”’')](?= )""")
_TITLE = re.compile(r"\b(\w+)\.?$")
_RELATIVE = re.compile(r"\b(?:husband|wife|father|mother|son|daughter|brother|sister|widow)\b[^.]{0,25}$")
_FORMER_PRESIDENT = re.compile(r"(?i:former|ex|late)[ -](?:\S+ )?[Pp]resident $")
_HAN_NAME = re.compile(f"[{HAN}]{{2,3}}")
# Given names that are too rare to tell that a word is no surname.
_RARELY_GIVEN = (UNKNOWN.given, "g0")
_OF_WIVES = ("Mrs", "Frau", "Mme", "Madame")
_LONGEST_NAME_WORDS = 8
# With more, a short name is left alone, and the work for each mention stays bounded.
_MOST_BEARERS = 8


class Mention(NamedTuple):
    name: str  # As `spelling` gives it, or as the user listed it.
    sentence: str
    span: Span

    @property
    def before(self) -> str:
        return self.sentence[max(0, self.span[0] - _CUE_CHARACTERS) : self.span[0]]


def spelling(text: str) -> str:
    """The one form of a name, however it was typeset."""
    name = " ".join(_NICKNAME.sub("", text).replace(",", "").split())
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("’", "'")
    return name.title() if name.isupper() and len(name) > 3 else name


class NameResolver:
    """Resolves short names to the people whom one document names in full."""

    def __init__(self, sentences: Iterable[list[Mention]], lexicon: Lexicon, customs: Customs) -> None:
        self._lexicon, self._customs = lexicon, customs
        sentences = list(sentences)
        mentions = [mention for sentence in sentences for mention in sentence]
        self._variants = _join_variants(sentences, self._shorter)
        index = _index_chinese_short_forms if customs is CHINESE else _index_short_forms
        self._bearers = index({self._variants.get(each.name, each.name) for each in mentions})
        self._titles: defaultdict[str, set[str]] = defaultdict(set)
        for mention in mentions:
            self._titles[self._variants.get(mention.name, mention.name)].add(self._title(mention))
        # Surnames that someone not named in full bears too.
        self._shared: set[str] = set()
        for mention in mentions:
            self._note_shared_surname(mention)

    def complete(self, mentions: list[Mention], unclaimed: list[Mention]) -> list[Mention]:
        """Add those of a sentence's other capitalised words that stand for a person named in full."""
        known = [
            each
            for each in unclaimed
            if each.name in self._bearers or (" " in each.name and each.name in self._titles)
        ]
        if self._customs is CHINESE:
            known = [each for each in known if self.resolve(each) != each.name]
        return sorted(mentions + known, key=lambda mention: mention.span) if known else mentions

    def resolve(self, mention: Mention) -> str:
        bearers = self._bearers.get(mention.name)
        if not bearers:
            return self._variants.get(mention.name, mention.name)
        fitting = self._fitting(mention)
        if len(fitting) != 1 or (mention.name in self._shared and not self._sex(self._title(mention))):
            return mention.name
        return fitting[0]

    def _title(self, mention: Mention) -> str:
        sentence, (start, end), customs = mention.sentence, mention.span, self._customs
        if customs is CHINESE:
            # "习主席", or "主席习近平".
            after = (title for title in customs.titles if sentence.startswith(title, end))
            before = (title for title in customs.titles if sentence.endswith(title, 0, start))
            return next(after, "") or next(before, "")
        word = sentence[max(0, start - _TITLE_CHARACTERS) : start].removesuffix(" ").rpartition(" ")[2]
        # Only English always writes a title with a capital.
        if sentence[start - 1 : start] != " " or (customs is ENGLISH and word.islower()):
            return ""
        found = _TITLE.search(word)
        title = found[1].title() if found else ""
        return "Monsieur" if customs is FRENCH and title == "M" else title if title in customs.titles else ""

    def _sex(self, title: str) -> str:
        customs = self._customs
        return FEMALE if title in customs.female_titles else MALE if title in customs.male_titles else ""

    def _shorter(self, name: str) -> str:
        """Without its middle names, or in Spanish without the second surname."""
        words = name.split()
        if len(words) < 3:
            return ""
        if self._customs is SPANISH and words[-2][0].isupper():
            entry = self._lexicon.look_up(words[-2])
            if entry.given in _RARELY_GIVEN or entry.family == "f0":
                return " ".join(words[:-1])
        return f"{words[0]} {words[-1]}"

    def _fitting(self, mention: Mention) -> list[str]:
        bearers = self._bearers[mention.name]
        if len(bearers) > _MOST_BEARERS:
            return []
        return [name for name in bearers if self._fits(mention, name)]

    def _fits(self, mention: Mention, name: str) -> bool:
        titles, title = self._titles[name], self._title(mention)
        # Millions share a Chinese surname, so "王先生" is no more than a Mr Wang.
        if self._customs is CHINESE and len(mention.name) == 1:
            return bool(title) and title in titles
        if _FORMER_PRESIDENT.search(mention.before) and "President" not in titles:
            return False
        # "Her husband, President Clinton" is not the Clinton who was never called President.
        if title and title not in titles and _RELATIVE.search(mention.before):
            return False
        stated = self._sex(title)
        sexes = set(map(self._sex, titles)) - {""}
        sex = sexes.pop() if len(sexes) == 1 else self._lexicon.look_up(name.partition(" ")[0]).sex
        # "Mrs" with a surname may be the wife of anyone who bears it.
        return not stated or stated == sex or (sex == UNKNOWN.sex and title not in _OF_WIVES)

    def _note_shared_surname(self, mention: Mention) -> None:
        if mention.name in self._bearers:
            if not self._fitting(mention):
                self._shared.add(mention.name)
        elif mention.sentence.endswith(
            self._customs.conjunctions, 0, mention.span[0]
        ) and self._follows_partner(mention):
            self._shared.add(mention.name.rpartition(" ")[2])

    def _follows_partner(self, mention: Mention) -> bool:
        """As in "Bill and Hillary Clinton"."""
        *earlier, partner, _ = ["", "", *mention.before.split()]
        entry = self._lexicon.look_up(partner)
        is_given_name = entry.given != UNKNOWN.given and entry.place in (FIRST_IN_NAME, UNKNOWN.place)
        is_surname_here = partner in self._bearers or self._lexicon.look_up(earlier[-1]).role == NAME
        return is_given_name and not is_surname_here


def _join_variants(sentences: list[list[Mention]], shorter: Callable[[str], str]) -> dict[str, str]:
    """Map "Hillary Rodham Clinton" and "Hillary Clinton" to the commoner, unless they may be two people."""
    uses = Counter(mention.name for sentence in sentences for mention in sentence)
    longer: defaultdict[str, list[str]] = defaultdict(list)
    for name in uses:
        if plain := shorter(name):
            longer[plain].append(name)
    apart: set[str] = set()
    for sentence in sentences if longer else ():
        names = {mention.name for mention in sentence}
        apart.update(names.intersection(map(shorter, names)))
    variants = {}
    for plain, (name, *others) in longer.items():
        if plain in uses and not others and plain not in apart:
            variants[plain] = variants[name] = name if uses[name] > uses[plain] else plain
    return variants


def _index_chinese_short_forms(names: set[str]) -> dict[str, list[str]]:
    """ "特朗普" for "唐纳德·特朗普", and "习" for "习近平"."""
    bearers: defaultdict[str, list[str]] = defaultdict(list)
    parts = {part for name in names if "·" in name for part in name.split("·")}
    for name in sorted(names - parts):
        if "·" in name:
            for part in {part for part in name.split("·") if len(part) > 1}:
                bearers[part].append(name)
        elif _HAN_NAME.fullmatch(name):
            bearers[name[0]].append(name)
    return dict(bearers)


def _index_short_forms(names: set[str]) -> dict[str, list[str]]:
    bearers: defaultdict[str, list[str]] = defaultdict(list)
    endings = {ending for name in names for ending in _endings(name.split())}
    for name in sorted(names - endings):
        words = name.split()
        if not 1 < len(words) <= _LONGEST_NAME_WORDS:
            continue
        forms = {word for word in words if word[0].isupper() and len(word) > 1 and word[-1] != "."}
        if words[-1] == "Jr":  # The surname alone may be his father's.
            forms = set()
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
