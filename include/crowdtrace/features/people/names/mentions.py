"""The persons in a sentence: what a model finds, what the user listed, and what the document reveals."""

import re
from collections.abc import Iterator
from itertools import pairwise

from crowdtrace.features.people.names.crf import find_runs
from crowdtrace.features.people.names.customs import CHINESE, ENGLISH, FRENCH, GERMAN, LATIN, Customs
from crowdtrace.features.people.names.language import (
    CAPITALISED_WORD,
    CAPITALS,
    HAN,
    LETTERS,
    NOT_PERSONS,
    PARTICLES,
    TITLES,
    Finder,
    Span,
)
from crowdtrace.features.people.names.lexicon import FIRST_IN_NAME, NAME, UNKNOWN, Lexicon
from crowdtrace.features.people.names.name_list import ListedNames
from crowdtrace.features.people.names.resolver import Mention, spelling

_LONGEST_NAME_CHARACTERS = 120
_WORD_BEFORE = re.compile(rf"(?<!\S)({CAPITALISED_WORD.pattern}) $")
_WORD_AFTER = re.compile(rf" ({CAPITALISED_WORD.pattern})")

_FIRST_WORD = re.compile(r"(\w+)\.?(?:\s+|$)")
_TAIL = re.compile(r"(?:['’][sS]?|\.)$")
_REST_OF_WORD = re.compile(rf"[{LETTERS}]*(?:\.?,? [JS]r\b| (?:II|III|IV|VI+|XI*V?I*)\b)?")
# The second half of "Ban Ki-moon" or "Tsai Ing-wen", but not of "Trump-era".
_SYLLABLE = re.compile(
    r"-(?!(?:era|led|run|won|in|who|but|the|to|on|a|an|not|yet|hat|fan)\b)"
    r"[b-df-hj-np-tv-z]{0,2}[aeiouy]{1,3}(?:ng|hn|[hklmnpt])?\b"
)
_ADDED_WORD = re.compile(r"(?<=\w{3})-[a-z]{2,}$")
_NICKNAME = re.compile(rf""" ["“‘'(][{CAPITALS}][\w .-]{{1,20}}["”’')] (?=[{CAPITALS}])""")
_SURNAME = re.compile(rf"[{LETTERS}-]+")
# As in "Emmanuel MACRON", but not "Louis XIII".
_SHOUTED = re.compile(rf"\b(?![IVX]+\b)[{CAPITALS}]{{3,}}\b")
_BEFORE_CHINESE_TITLE = re.compile(f"[{HAN}](?={'|'.join(sorted(CHINESE.titles))})")
_NAME_DOTS = str.maketrans("•‧・．∙", "·····")
_VERSUS = re.compile(r" (?:v|vs|versus)\.? ")


class MentionReader:
    def __init__(
        self, finder: Finder | None, listed: ListedNames | None, lexicon: Lexicon, customs: Customs
    ) -> None:
        self._finder, self._listed, self._lexicon, self._customs = finder, listed, lexicon, customs

    def read(self, sentences: list[str]) -> dict[str, list[Mention]]:
        found = self._finder.find(sentences) if self._finder and sentences else [[] for _ in sentences]
        return {each: self._mentions(each, spans) for each, spans in zip(sentences, found, strict=True)}

    def unclaimed(self, sentence: str, mentions: list[Mention]) -> list[Mention]:
        """What the model did not label, but the document may show to be a name."""
        taken = _cover(sentence, [mention.span for mention in mentions])
        if self._customs is CHINESE:
            titled = _BEFORE_CHINESE_TITLE.finditer(sentence)
            return [Mention(each[0], sentence, each.span()) for each in titled if not taken[each.start()]]
        others = []
        for run in find_runs(sentence):
            if taken.find(1, *run) >= 0 or sentence[slice(*run)] in self._lexicon.ordinary:
                continue
            start, end = without_titles(sentence, *run, self._customs)
            name = sentence[start:end]
            if sentence.endswith(self._customs.before_things, 0, start) or not self._lexicon.name_words(name):
                continue
            # Any word is capitalised at the start of a sentence.
            is_distinctive = start > 1 or self._lexicon.look_up(name).lower == UNKNOWN.lower
            if is_distinctive and len(name) <= _LONGEST_NAME_CHARACTERS:
                others.append(Mention(spelling(name), sentence, (start, end)))
        return others

    def _mentions(self, sentence: str, spans: list[Span]) -> list[Mention]:
        names = {
            (start, end): self._spelling(sentence[start:end])
            for start, end in (self._tidy(sentence, spans) if spans else ())
            if end - start <= _LONGEST_NAME_CHARACTERS
        }
        if self._listed and (listed := self._listed.find(sentence)):
            names = _prefer_listed(sentence, names, listed)
        return [Mention(name, sentence, span) for span, name in sorted(names.items())]

    def _tidy(self, sentence: str, spans: list[Span]) -> list[Span]:
        if self._customs is ENGLISH:
            return tidy(sentence, [self._widen(sentence, *span) for span in spans])
        if self._customs is CHINESE:
            return [_without_chinese_title(sentence, *span) for span in spans]
        # Two names may stand side by side, as in "weil Merkel Schröder traf", so the finder's edges hold.
        names = [without_titles(sentence, *span, self._customs) for span in _with_nicknames(sentence, spans)]
        return [span for span in names if _is_name(text := sentence[slice(*span)]) and not text.islower()]

    def _spelling(self, text: str) -> str:
        name = spelling(text)
        if self._customs is CHINESE:
            return name.translate(_NAME_DOTS).replace(" · ", "·")
        if self._customs in LATIN and " " in name:
            return _SHOUTED.sub(lambda word: word[0].title(), name)
        return name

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


def tidy(sentence: str, spans: list[Span]) -> list[Span]:
    names = [without_titles(sentence, *span) for span in _join(sentence, spans)]
    names = [(start, end) for start, end in names if _is_name(sentence[start:end])]
    return _without_lawsuits(sentence, names) if " v" in sentence else names


def _join(sentence: str, spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in spans:
        if nickname := _NICKNAME.match(sentence, end):
            end = _end_of(_SURNAME, sentence, nickname.end())
        end = _end_of(_REST_OF_WORD, sentence, end)
        if added := _ADDED_WORD.search(sentence, start, end):
            end = added.start()
        if added or " " in sentence[start:end]:
            end = _end_of(_SYLLABLE, sentence, end)
        if joined and (start <= joined[-1][1] or _is_one_name(sentence, joined[-1], (start, end))):
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _with_nicknames(sentence: str, spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in spans:
        if " " not in sentence[start:end] and (nickname := _NICKNAME.match(sentence, end)):
            # In "Scholz (SPD) Fehler" the brackets hold a party.
            end = end if "(" in nickname[0] else _end_of(_SURNAME, sentence, nickname.end())
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _without_chinese_title(sentence: str, start: int, end: int) -> Span:
    titles = (title for title in CHINESE.titles if sentence.endswith(title, start + 1, end))
    return start, start + len(sentence[start : end - len(next(titles, ""))].rstrip())


def _end_of(pattern: re.Pattern[str], sentence: str, start: int) -> int:
    match = pattern.match(sentence, start)
    return match.end() if match else start


def _is_one_name(sentence: str, first: Span, second: Span) -> bool:
    """Whether two pieces are parts of one name, with at most a particle between them."""
    gap = sentence[first[1] : second[0]]
    if gap.strip(" -") in PARTICLES or gap in (" d'", " d’"):
        return True
    if gap not in (" ", ". ", " '"):
        return False
    left, right = sentence[max(first[0], first[1] - 40) : first[1]], sentence[slice(*second)]
    ends_in_initial = len(left.rpartition(" ")[2].rstrip(".")) == 1
    return ends_in_initial or (gap != ". " and (" " not in left or " " not in right))


def without_titles(sentence: str, start: int, end: int, customs: Customs = ENGLISH) -> Span:
    if customs is FRENCH and sentence.startswith("M. ", start, end):
        start += len("M. ")
    while (word := _FIRST_WORD.match(sentence, start, end)) and word[1].title() in customs.titles:
        if word.end() == end and word[1] in customs.surname_titles:
            break
        start = word.end()
    tail = _TAIL.search(sentence, max(start, end - 2), end)
    return start, tail.start() if tail else end


def _is_name(text: str) -> bool:
    return len(text) > 1 and text not in NOT_PERSONS and text not in PARTICLES


def _without_lawsuits(sentence: str, names: list[Span]) -> list[Span]:
    parties: set[Span] = set()
    for first, second in pairwise(names):
        versus = _VERSUS.fullmatch(sentence, first[1], second[0])
        # Contests are written "vs." too.
        if versus and (versus[0] in (" v. ", " v ") or sentence[first[0] : first[1]] == "Roe"):
            parties.update((first, second))
    return [name for name in names if name not in parties]


_MARGIN_CHARACTERS = 40


def find_context(
    lines: dict[str, list[str]],
    read: dict[str, list[Mention]],
    paired: list[Mention],
    lexicon: Lexicon,
    customs: Customs,
) -> list[str]:
    """Snippets with one name each, from `lines` and their name words, that bear on the `paired` names."""
    # For each word that matters, the first words of the names it ends, and itself if it stands alone.
    wanted: dict[str, set[str]] = {}
    for mention in paired:
        words = CAPITALISED_WORD.findall(mention.name)
        # A given name with a surname needs no explaining.
        if len(words) == 2 and lexicon.look_up(words[0]).place == FIRST_IN_NAME and customs is ENGLISH:
            continue
        if words:
            wanted.setdefault(words[-1], set()).add(words[0])
            if customs is GERMAN and words[-1][-1] == "s":
                wanted.setdefault(words[-1][:-1], set()).add(words[0].removesuffix("s"))
    if not wanted:
        return []
    seen = {mention.name for mentions in read.values() for mention in mentions}
    return [
        snippet
        for line, words in lines.items()
        if not wanted.keys().isdisjoint(words) and line not in read
        # Most lines only repeat a surname, and need not be searched for runs.
        if any(first in line for word in filter(wanted.__contains__, words) for first in wanted[word])
        for snippet in _snippets(line, wanted, seen, lexicon, customs)
    ]


def _snippets(
    line: str, wanted: dict[str, set[str]], seen: set[str], lexicon: Lexicon, customs: Customs
) -> Iterator[str]:
    runs = [(0, 0), *find_runs(line), (len(line), len(line))]
    for (_, left), (start, end), (right, _) in zip(runs, runs[1:], runs[2:], strict=False):
        run = line[start:end]
        if " " not in run or run in seen:
            continue
        words = CAPITALISED_WORD.findall(run)
        if all(wanted[word].isdisjoint(words) for word in filter(wanted.__contains__, words)):
            continue
        # "Mrs Clinton" matters too: she shows that "Clinton" need not be Bill.
        name = (
            run
            if words[0] in customs.female_titles
            else line[slice(*without_titles(line, start, end, customs))]
        )
        if " " in name and name not in seen and _may_be_full_name(words, lexicon, customs):
            seen.add(name)
            # So does the "Bill" of "Bill and Hillary Clinton".
            is_partner = line[left:start] == customs.conjunctions[0]
            limit = line.rfind(" ", max(0, left - 20), left) + 1 if is_partner else left
            yield line[max(limit, start - _MARGIN_CHARACTERS) : min(right, end + _MARGIN_CHARACTERS)]


def _may_be_full_name(words: list[str], lexicon: Lexicon, customs: Customs) -> bool:
    """Not "Davis Cup", but "Will Davis", "Mrs Davis" and "J. Davis"."""
    plausible = sum(
        word not in lexicon.ordinary
        or word in customs.female_titles
        or lexicon.look_up(word).given != UNKNOWN.given
        for word in words
    )
    return plausible >= min(2, len(words))
