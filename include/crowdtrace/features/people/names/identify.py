"""The language of a text, by Compact Language Detector 2, and the language in which to read it."""

import re
from functools import cache
from typing import NamedTuple

import pycld2

from crowdtrace.features.people.names.customs import CUSTOMS
from crowdtrace.features.people.names.language import HAN
from crowdtrace.features.people.names.sentences import split_sentences

# ISO 639's code for a language that could not be told.
UNDETERMINED = "und"
# Its code for a language that has none. Here, one that could not be told, in a script that no finder reads.
_OTHER_SCRIPT = "mis"

_GLANCE_LINES, _GLANCE_CHARACTERS = 4, 80
_SAMPLE_CHARACTERS, _LINE_CHARACTERS = 1200, 300
# With fewer letters, the detector's verdict of another language is too often wrong.
_FEWEST_LETTERS = 40
_SHORT_CHARACTERS = 290
_PARAGRAPH_BYTES = 60
_LONGEST_SENTENCE_CHARACTERS = 600
_CODES = {"un": UNDETERMINED, "xx": UNDETERMINED, "iw": "he", "jw": "jv"}
# The detector takes short texts in the finder's languages for their near kin, up to this many characters.
_NEAR_KIN = {"ca": 120, **dict.fromkeys(("gl", "oc", "lb", "sco", "ia", "ie"), _SHORT_CHARACTERS)}
_COMMON_WORDS = {
    code: frozenset(words.split())
    for code, words in {
        "en": "the of and to in is was for with that by on at from his her he she it as an a are has had "
        "have were not but who said this they be will met no do i you we me so",
        "es": "el la los las de del y e en un una que por con para es fue su sus se al a no lo como más "
        "entre son era ha sin sobre o le está Sra",
        "fr": "le la les de des du et en un une que qui par avec pour est son sa ses se au aux à a dans "
        "sur il elle ne pas l d qu ont ce sont Mme",
        "pt": "o a os as de do da dos das e em no na um uma que por com para é foi seu sua se ao à não "
        "como mais entre são era pelo pela sobre",
        "de": "der die das den dem des und in im ist war mit von zu zum zur für auf ein eine einen nicht "
        "sich auch als bei nach hat er sie es an am aus wurde sind wird dass Herr Frau",
    }.items()
}
_WORD = re.compile(r"[^\W\d]+")
# Those of a name, as in "Charles de Gaulle" and "Bashar al-Assad", say nothing of the language.
_PARTICLE = re.compile(r" (?:d[aeou]s?|del|de la|von|von der|van der|al|el)[ -](?=[A-Z])")
_LATIN_LETTER = re.compile("[A-Za-zÀ-ɏ]")
_HAN = re.compile(f"[{HAN}]")
_KANA_OR_HANGUL = re.compile("[\u3041-\u30fa\uac00-\ud7af]")


class Identified(NamedTuple):
    language: str
    # One of the finder's languages, or None for a text that the finder would only guess at.
    read_as: str | None


def identify(lines: list[str]) -> Identified:
    longest = sorted(lines, key=len, reverse=True)
    return _at_a_glance(longest) or _from_sample(lines, longest)


def identify_mixed(lines: list[str]) -> tuple[Identified, dict[str, str | None]]:
    """Also the lines that are plainly in another language than the document, each with its `read_as`."""
    longest = sorted(lines, key=len, reverse=True)
    if plain := _at_a_glance(longest):
        return plain, {}
    whole = _from_sample(lines, longest)
    if whole.read_as is None or not any(map(str.strip, longest[1:])):
        return whole, {}
    found = ((line, _of_paragraph(line)) for line in longest if len(line) >= _FEWEST_LETTERS // 2)
    return whole, {line: own.read_as for line, own in found if own and own.read_as != whole.read_as}


def _of_paragraph(line: str) -> Identified | None:
    """None if there is any doubt. The detector makes anything of a list of names, so it gets only prose."""
    sample = _cleaned(line[:_SAMPLE_CHARACTERS])
    words, size = _WORD.findall(sample), len(sample.encode())
    if size < _PARAGRAPH_BYTES or 3 * sum(word[0].isupper() for word in words) > 2 * len(words):
        return None
    language = _detect(sample, least_percent=90)
    if language in CUSTOMS:
        is_sure = language == "zh" or _nearest(sample, language) == language
        return Identified(language, language) if is_sure else None
    is_sure = language != UNDETERMINED and size > _NEAR_KIN.get(language, 2 * _PARAGRAPH_BYTES)
    return Identified(language, None) if is_sure else None


def _at_a_glance(longest: list[str]) -> Identified | None:
    """Most pages are plain from the beginnings of several paragraphs."""
    glance = _cleaned(" ".join(line[:_GLANCE_CHARACTERS] for line in longest[:_GLANCE_LINES]))
    if len(glance) > _SHORT_CHARACTERS and (language := _detect(glance, least_percent=95)) in CUSTOMS:
        return Identified(language, language)
    return None


def _from_sample(lines: list[str], longest: list[str]) -> Identified:
    sample = _sample(longest)
    language = _detect(sample, least_percent=30)
    if language in CUSTOMS and (len(sample) > _SHORT_CHARACTERS or language == "zh"):
        return Identified(language, language)
    letters, han = sum(map(str.isalpha, sample)), len(_HAN.findall(sample))
    latin = len(_LATIN_LETTER.findall(sample))
    if letters > 2 * (latin + han) or (language in ("ja", "ko") and _KANA_OR_HANGUL.search(sample)):
        return Identified(_OTHER_SCRIPT if language in (*CUSTOMS, UNDETERMINED) else language, None)
    nearest = "zh" if 3 * han > latin else _nearest(sample, language)
    is_in_doubt = letters < _FEWEST_LETTERS or len(sample) <= _NEAR_KIN.get(language, 0)
    if language not in (*CUSTOMS, UNDETERMINED) and not is_in_doubt and not _is_one_sentence(lines, nearest):
        return Identified(language, None)
    return Identified(language if language == nearest else UNDETERMINED, nearest)


def _nearest(sample: str, detected: str) -> str:
    """Names mislead the detector in a short text, so the commonest words decide, and it only breaks ties."""
    first, *others = _WORD.findall(_PARTICLE.sub(" ", sample)) or [""]
    words = [first.lower(), *others]
    votes = {code: sum(map(common.__contains__, words)) for code, common in _COMMON_WORDS.items()}
    if any(word.islower() and not word.isascii() for word in others):
        votes["en"] -= 1
    leading = [code for code, count in votes.items() if count == max(votes.values())]
    if len(leading) == 1:
        return leading[0]
    guess = detected if detected in votes else _detect(sample, least_percent=0)
    return guess if guess in leading else leading[0]


def _sample(longest: list[str]) -> str:
    """From the longest lines, which are a page's prose and not its menus."""
    sample = ""
    for line in longest:
        if len(sample) >= _SAMPLE_CHARACTERS:
            break
        # A paragraph that is far longer than the rest speaks for more of the page.
        sample += line[: min(max(_LINE_CHARACTERS, len(line) // 4), _SAMPLE_CHARACTERS)] + " "
    return _cleaned(sample)


def _cleaned(sample: str) -> str:
    """The detector refuses control characters."""
    sample = sample.replace("\xa0", " ")
    return sample if sample.isprintable() else "".join(c if c.isprintable() else " " for c in sample)


def _detect(sample: str, least_percent: int) -> str:
    """The language of that much of the sample. With 0, the detector's best guess."""
    _, _, ((_, code, percent, _), *_) = pycld2.detect(sample, isPlainText=True, bestEffort=not least_percent)
    code = code.partition("-")[0]
    return _CODES.get(code, code) if percent >= least_percent else UNDETERMINED


def _is_one_sentence(lines: list[str], language: str) -> bool:
    line, *others = filter(str.strip, lines)
    if others or len(line) > _LONGEST_SENTENCE_CHARACTERS:
        return False
    return len([*split_sentences(line, CUSTOMS[language])]) == 1


@cache
def language_name(code: str) -> str:
    names = {_CODES.get(own, own): name for name, own in reversed(pycld2.LANGUAGES)}
    unknown = {UNDETERMINED: "Unidentified", _OTHER_SCRIPT: "Unidentified (other script)"}
    return unknown.get(code) or names.get(code, code).replace("_", " ").title()
