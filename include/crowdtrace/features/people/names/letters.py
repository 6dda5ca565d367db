"""Character classes that the `re` module lacks. The strings go between square brackets."""

import re
import unicodedata

_ALPHABETS = [chr(code) for code in range(0x2000)]


def _ranges(characters: list[str]) -> str:
    codes = set(map(ord, characters))
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in zip(firsts, lasts, strict=True))


MARKS = _ranges([each for each in _ALPHABETS if unicodedata.category(each).startswith("M")])
CAPITALS = _ranges([each for each in _ALPHABETS if each.isupper()])
LETTERS = _ranges([each for each in _ALPHABETS if each.isupper() or each.islower()]) + MARKS
# Thai, Lao, Burmese, Khmer, kana and Han, which are written without spaces, and Hangul, whose particles
# are joined to the name.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)

CAPITALISED_WORD = re.compile(rf"[{CAPITALS}][{LETTERS}]+")
# Half of a pair, as JSON can hold and UTF-8 cannot.
SURROGATE = re.compile("[\ud800-\udfff]")
