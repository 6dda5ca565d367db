"""The cheap test for text that may hold a pair. Most of a web page fails it, and never reaches a model."""

import re

from crowdtrace.persons._letters import CAPITALS, UNSPACED
from crowdtrace.persons._lexicon import NAME, Lexicon
from crowdtrace.persons._vocabulary import PARTICLES

_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(r"[^\W_]\S*")
_WITHIN_NAME = re.compile(rf"(?:[\s-]|[{CAPITALS}][.'’]?|\b(?:{'|'.join(sorted(PARTICLES))})\b){{0,12}}")


def count_words(pattern: str) -> int:
    """Punctuation is no word. Where a script has no spaces, two characters count as one."""
    if pattern.isascii():
        return len(_WORD.findall(pattern))
    spaced, unspaced = _UNSPACED.subn(" ", pattern)
    return len(_WORD.findall(spaced)) + (unspaced + 1) // 2


class PairFilter:
    def __init__(self, lexicon: Lexicon, max_pattern_words: int) -> None:
        self._lexicon = lexicon
        self._most_words = max_pattern_words

    def may_hold_pair(self, text: str, words: list[str]) -> bool:
        """`words` are the telling words of `text`."""
        end, known = 0, False
        for index, word in enumerate(words):
            start = text.find(word, end)
            was_known, known = known, self._lexicon.look_up(word).role == NAME
            if index and self._separates(text[end:start], known or was_known):
                return True
            end = start + len(word)
        return False

    def _separates(self, gap: str, beside_known_name: bool) -> bool:
        if gap == " " or gap.count(" ") > 2 * self._most_words + 4 or _WITHIN_NAME.fullmatch(gap):
            return False
        words = _WORD.findall(gap)
        # A capitalised word at either edge may be the ordinary half of a name, as in Will Smith.
        spare = (gap[:1] == " " and gap[1:2].isupper()) + (len(words) > 1 and words[-1][0].isupper())
        return len(words) - spare * beside_known_name <= self._most_words
