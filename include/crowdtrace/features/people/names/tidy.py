"""Rules that correct the edges of the names a model found, and remove what only looks like a person."""

import re
from itertools import pairwise

from crowdtrace.features.people.names.language import (
    CAPITALS,
    LETTERS,
    NOT_PERSONS,
    PARTICLES,
    SURNAME_TITLES,
    TITLES,
    Span,
)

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
_VERSUS = re.compile(r" (?:v|vs|versus)\.? ")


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


def without_titles(sentence: str, start: int, end: int) -> Span:
    while (word := _FIRST_WORD.match(sentence, start, end)) and word[1].title() in TITLES:
        if word.end() == end and word[1] in SURNAME_TITLES:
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
