"""Which encoding a user's list or table has. chardet names any that is not Unicode.

chardet takes UTF-8 with one bad byte for another encoding, and its confidence does not show the mistake.
Other encodings seldom form valid UTF-8 by chance, so a file with much of that is not given to chardet.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import BinaryIO, NamedTuple

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import counted

SAVE_AS_UTF8 = "Save the file as UTF-8 (in Excel, CSV UTF-8)."
NAME_THE_ENCODING = "Name the file's --encoding, such as cp1252, gb18030 or utf-8."

# What Excel and text editors write, in the countries of most users.
_LEGACY = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "mac-roman"),
    *("gb18030", "big5", "cp932", "cp949"),
)
_BLOCK_BYTES = 2**16
_SAMPLE_BYTES = 200_000
# Of the runs of bytes outside ASCII. By chance, one Chinese name of two characters in thirty is valid UTF-8.
_MOST_UTF8_SHARE = 0.05
# With no more bytes outside ASCII, chardet's first choice is doubtful if its second scores this share of it.
_FEW_BYTES, _CLOSE = 10, 0.95

# In text that was decoded as UTF-8, where each bad byte is a lone surrogate.
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_RUN = re.compile(r"[^\x00-\x7f]+")
_WORD = re.compile(r"[A-Za-z]{0,15}[^\x00-\x7f][^\s,;|\"]{0,15}")
# A letter of an alphabet from Greek to Thai, beside a Latin one.
_MIXED = re.compile("[A-Za-z][\u0370-\u0e7f]|[\u0370-\u0e7f][A-Za-z]")


class _Candidate(NamedTuple):
    encoding: str
    score: float
    # Those that are not ASCII, as this encoding reads them.
    words: list[str]


def marked_encoding(start: bytes) -> str:
    """The form of Unicode that a file's first four bytes show, or else utf-8."""
    # Despite its module, this knows nothing of JSON.
    return json.detect_encoding(start)


def choose_encoding(file: Path, content: BinaryIO, remedy: str, report: Callable[[str], None]) -> str:
    """Report an encoding other than UTF-8, and refuse a doubtful one. Damaged UTF-8 is still UTF-8."""
    marked = marked_encoding(content.read(4))
    if marked != "utf-8":
        if marked != "utf-8-sig":
            report(f"{file.name} is read as {marked}.")
        return marked
    sample = _sample(content)
    as_utf8 = sample.decode(errors="surrogateescape")
    bad_bytes = len(_BAD_BYTE.findall(as_utf8))
    sound_characters = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - bad_bytes
    # A NUL shows a file that is no text, which each reader refuses in its own words.
    if not bad_bytes or sound_characters > bad_bytes or b"\0" in sample:
        return "utf-8"

    runs, utf8_runs, example = _count_utf8(content)
    if utf8_runs > _MOST_UTF8_SHARE * runs:
        raise InputError(
            f"{file} is partly UTF-8, as in {example!r}, and partly not, so its encoding is in doubt. "
            f"{remedy}"
        )
    found = _detect(sample)
    if not found:
        raise InputError(f"{file} is not UTF-8, and its encoding cannot be told. {remedy}")
    encoding, words = found[0].encoding, found[0].words[:5]
    if bad_bytes <= _FEW_BYTES and (rival := _rival(*found)):
        one, other = next(pair for pair in zip_longest(found[0].words, rival.words) if pair[0] != pair[1])
        raise InputError(
            f"{file} is not UTF-8, and has too few letters outside ASCII to tell its encoding: {encoding} "
            f"gives {one!r}, and {rival.encoding} {other!r}. {remedy}"
        )
    garbled = (
        f" It may garble {counted(utf8_runs, 'piece')} of UTF-8, as in {example!r}." if utf8_runs else ""
    )
    report(
        f"{file.name} is not UTF-8, and is read as {encoding}, which gives {', '.join(map(repr, words))}."
        f"{garbled} If that is wrong: {remedy[0].lower()}{remedy[1:]}"
    )
    return encoding


def _detect(sample: bytes) -> list[_Candidate]:
    """The best first."""
    import chardet

    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        include_encodings=_LEGACY,
        no_match_encoding=None,
        compat_names=False,
    )
    return [
        _Candidate(
            name, each["confidence"], list(dict.fromkeys(_WORD.findall(sample.decode(name, "replace"))))
        )
        for each in found
        if (name := each["encoding"])
    ]


def _rival(best: _Candidate, *others: _Candidate) -> _Candidate | None:
    """The best encoding that gives other words, if it is about as likely, or the first is implausible."""
    rivals = [other for other in others if other.words != best.words]
    if _is_plausible(best):
        rivals = [rival for rival in rivals if _is_plausible(rival) and rival.score >= _CLOSE * best.score]
    return next(iter(rivals), None)


def _is_plausible(candidate: _Candidate) -> bool:
    """No word mixes alphabets, or has an accented capital after a small letter, as "CafÈ" does."""
    text = " ".join(candidate.words)
    odd_capital = any(a.islower() and b.isupper() and not b.isascii() for a, b in pairwise(text))
    return not (odd_capital or _MIXED.search(text))


def _blocks_outside_ascii(content: BinaryIO) -> Iterator[bytes]:
    content.seek(0)
    while block := content.read(_BLOCK_BYTES):
        block += content.readline(_SAMPLE_BYTES)
        if not block.isascii():
            yield block


def _sample(content: BinaryIO) -> bytes:
    """The first lines that are not ASCII, however late in the file they come."""
    sample = b""
    for block in _blocks_outside_ascii(content):
        sample += b"".join(line + b"\n" for line in block.splitlines() if not line.isascii())
        if len(sample) >= _SAMPLE_BYTES:
            break
    return sample


def _count_utf8(content: BinaryIO) -> tuple[int, int, str]:
    """In the whole file: the runs of bytes outside ASCII, those that are UTF-8, and the first of these."""
    runs, utf8_runs, example = 0, 0, ""
    for block in _blocks_outside_ascii(content):
        found = _RUN.findall(block.decode(errors="surrogateescape"))
        sound = [run for run in found if not _BAD_BYTE.search(run)]
        runs, utf8_runs = runs + len(found), utf8_runs + len(sound)
        example = example or next(iter(sound), "")[:20]
    return runs, utf8_runs, example
