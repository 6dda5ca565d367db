"""What it means for a text to match: the words of a query, case, and the pieces that are indexed.

Splitting posts into words would miss matches in Chinese, Japanese and Thai, which have no spaces. So every
run of one, two and three characters is indexed, the last with its position, and a longer word is found as
the runs of three that cover it.
"""

import re

import numpy as np

from crowdtrace.core.errors import InputError

MAX_QUERY_CHARACTERS = 500
GRAM = 3

_TERM = re.compile(r'"([^"]+)"|“([^”]+)”|(\S+)')
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# tantivy splits the trigrams at white space, so a text's own becomes capitals, which folded text never has.
_STAND_INS = dict(zip(" \t\n\v\f\r", "STNVFR", strict=True))


def parse_terms(query: str) -> list[str]:
    """The folded words and quoted phrases, all of which must occur."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"A search can have at most {MAX_QUERY_CHARACTERS} characters, and this one has {len(query):,}."
        )
    check_unicode(query)
    return list(dict.fromkeys(fold("".join(groups)) for groups in _TERM.findall(query)))


def check_unicode(typed: str) -> None:
    if _SURROGATE.search(typed):
        raise InputError(f"{typed[:100]!a} is not valid Unicode. Check that the terminal is set to UTF-8.")


def fold(text: str) -> str:
    # casefold() turns İ into an i and a combining dot, so that "istanbul" would miss "İstanbul".
    folded = text.replace("İ", "i").casefold()
    for space, stand_in in _STAND_INS.items():
        folded = folded.replace(space, stand_in)
    return folded


def all_trigrams(folded: str) -> str:
    """Every run of three characters, with spaces between. numpy spares a Python step per character."""
    points = np.frombuffer(folded.encode("utf-32-le"), "<u4")
    count = max(len(points) - GRAM + 1, 0)
    grams = np.full((count, GRAM + 1), ord(" "), "<u4")
    for place in range(GRAM):
        grams[:, place] = points[place : place + count]
    return grams.tobytes().decode("utf-32-le")


def covering_trigrams(term: str) -> list[tuple[int, str]]:
    """The fewest runs of three that pin down every character of the term, with their positions."""
    last = len(term) - GRAM
    return [(start, term[start : start + GRAM]) for start in (*range(0, last, GRAM), last)]
