"""A web page's bytes as text: choose one encoding, and decode with it, so a bad byte costs only itself.

Detectors take UTF-8 with one bad byte for another encoding, so they are asked only when it is not UTF-8.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5

_LABEL = r"""\s*=\s*["']?([\w.:-]{1,40})"""
_IN_HEADER = re.compile(f"charset{_LABEL}", re.IGNORECASE | re.ASCII)
_IN_PAGE = re.compile(rf"<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding){_LABEL}", re.IGNORECASE | re.ASCII)
_LABELLED_WITHIN_BYTES = 2**13
# What browsers mean by these names.
_WIDER = {"gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950", "iso8859-11": "cp874"}
_RUN = re.compile(rb"[\x80-\xff]+")
_MOST_RUNS = 2000
# Of the runs of bytes outside ASCII, no more are valid UTF-8 by chance.
_CHANCE_SHARE = 0.05
# Of the characters outside ASCII. With more bad ones, the label is wrong.
_MOST_BAD_SHARE = 0.02


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(content: bytes, content_type: str) -> Decoded:
    # Most pages end here. Other encodings are hardly ever valid UTF-8, so the label does not matter.
    if not content.isascii():
        with suppress(UnicodeDecodeError):
            return Decoded(content.decode().removeprefix("\ufeff"), "utf-8")
    encoding = _encoding_of(content, content_type)
    return Decoded(content.decode(encoding, "replace").removeprefix("\ufeff"), encoding)


def _encoding_of(content: bytes, content_type: str) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    labels = list(_labels(content, content_type))
    first = labels[0] if labels else None
    if first and first.startswith("utf-16"):
        return first
    if content.isascii():
        # ISO-2022-JP is all ASCII. So is a page whose label tells only how its links are encoded.
        return "iso2022_jp" if "iso2022_jp" in labels and b"\x1b$" in content else first or "utf-8"
    if content.startswith(codecs.BOM_UTF8) or _is_damaged_utf8(content, first):
        return "utf-8"
    others = [label for label in labels if label != "utf-8"]
    if fitting := next((label for label in others if _fits(content, label)), None):
        return fitting
    detected = detect_encoding(content) or "utf-8"
    return (others[0] if others else "cp1252") if detected == "utf-8" else _WIDER.get(detected, detected)


def _labels(content: bytes, content_type: str) -> Iterator[str]:
    start = content[:_LABELLED_WITHIN_BYTES].decode("latin-1")
    for found in (_IN_HEADER.search(content_type), _IN_PAGE.search(start)):
        name = found and map_encoding_to_html5(found[1], False)
        # Markup in UTF-16 is full of zero bytes.
        if name and ("\0" in start or not name.startswith("utf-16")):
            yield _WIDER.get(name, name)


def _is_damaged_utf8(content: bytes, label: str | None) -> bool:
    sound = content.decode(errors="ignore")
    sound_characters, bad_bytes = _beyond_ascii(sound), len(content) - len(sound.encode())
    if sound_characters > bad_bytes or (sound_characters == bad_bytes and not label):
        return True
    if label != "utf-8" or not sound_characters:
        return False
    runs = [found[0] for found, _ in zip(_RUN.finditer(content), range(_MOST_RUNS), strict=False)]
    return sum(run.decode(errors="ignore").encode() == run for run in runs) > _CHANCE_SHARE * len(runs)


def _fits(content: bytes, encoding: str) -> bool:
    text = content.decode(encoding, "replace")
    return text.count("\ufffd") <= max(1, _MOST_BAD_SHARE * _beyond_ascii(text))


def _beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
