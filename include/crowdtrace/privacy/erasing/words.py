"""The words of a text that could be someone's id or handle.

Only hashes of erased ids are kept, so a text cannot be searched for them. It is cut into words, which are
hashed. DuckDB finds the words and Python replaces them, so the patterns keep to what both understand.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from crowdtrace.platforms.naming import of_all_platforms, platforms_with
from crowdtrace.store.erasure_register import fold

_LETTER = "[0-9a-z_À-ÖØ-öø-ɏ]"
# Greek to Vietnamese, then Japanese, Chinese and Korean, without their punctuation.
_OTHER_SCRIPTS = "\u0370-\u1fff\u3040-\ud7ff"
_AT, _COLON = "(?:[@＠]|%40)", "(?::|%3a)"
_JOINED = f"(?:(?:[.-]|{_AT}){_LETTER}+)"
_WORD = f"{_LETTER}+{_JOINED}*"
_UNSPACED = f"[-0-9a-z_]*[{_OTHER_SCRIPTS}][-0-9a-z_·{_OTHER_SCRIPTS}]*"
_ESCAPED = "[-0-9a-z_]*(?:%[89a-f][0-9a-f][-0-9a-z_]*)+"
_PROFILE_HOSTS = (*of_all_platforms("profile_hosts"), "twitter.com", "x.com", "instagram.com")
# What stands before a handle or an id in the address of a profile that has no @.
_SITE = (
    rf"(?:(?:www|m|mobile)\.)?(?:{'|'.join(map(re.escape, _PROFILE_HOSTS))})"
    f"/(?:{'|'.join(of_all_platforms('profile_paths'))})?"
)
SERVER_PATH = f"/(?:{'|'.join(of_all_platforms('server_paths'))})"
_ID_SCHEME = f"(?:{'|'.join(of_all_platforms('id_schemes'))})"
_MARKED = (
    # Escapes of JSON and of URLs are no part of the word that follows them.
    r"\\[nrt]|\\u[0-9a-f]{4}"
    f"|{_ID_SCHEME}{_COLON}[a-z]+{_COLON}{_LETTER}+(?:(?:[.-]|{_COLON}){_LETTER}+)*"
    f"|{_LETTER}+{_JOINED}+{SERVER_PATH}{_WORD}"
    f"|{_SITE}(?:{_UNSPACED}|{_ESCAPED}|{_WORD})"
    f"|[@＠]{_UNSPACED}"
    f"|{_AT}{_WORD}|%[0-9a-f]{{2}}"
)
EVERY_WORD = f"{_MARKED}|{_WORD}"
# EVERY_WORD without the plain words, which are most of a text and name nobody for certain.
DISTINCTIVE_WORDS = f"{_MARKED}|{_LETTER}+{_JOINED}+|{_LETTER}*[0-9]{_LETTER}*"
WORDS = re.compile(EVERY_WORD, re.IGNORECASE)

_PROFILE = re.compile(f"([^/]+){SERVER_PATH}(.+)")
_AT_A_SITE = re.compile(f"{_SITE}(.+)")
# A mention with no space before it. A dot after the @ would make it an e-mail address.
_LATE_MENTION = re.compile(r"[^@]+@([^@.]+)")
_POST_IDS = [re.compile(pattern) for pattern in of_all_platforms("post_ids")]
_WITH_GLOBAL_NAMES = platforms_with("has_global_names")
_LEAST_DISTINCTIVE_LENGTH = 8


class Name(NamedTuple):
    text: str
    # It follows an @, or is in the address of a profile.
    mentioned: bool


def names_in(word: str) -> Iterator[Name]:
    """Whom a word could stand for."""
    folded, mentioned = fold(word), word.startswith(("@", "＠", "%40"))
    if profile := _PROFILE.fullmatch(folded):
        yield Name(f"{profile[2]}@{profile[1]}", True)
        yield Name(profile[2], True)
        return
    if address := _AT_A_SITE.fullmatch(folded):
        folded, mentioned = unquote(address[1]).lower(), True
    yield Name(folded, mentioned)
    if late := _LATE_MENTION.fullmatch(folded):
        yield Name(late[1], True)
    yield from (Name(post[1], False) for pattern in _POST_IDS if (post := pattern.fullmatch(folded)))


def is_global_name(platform: str, name: str) -> bool:
    """Whether the name stands for the same account wherever it is written, as a DID does."""
    return platform in _WITH_GLOBAL_NAMES and ("." in name or ":" in name)


def is_distinctive(name: str) -> bool:
    """Whether a name without an @ is unlikely to be an ordinary word or number."""
    return ("." in name or any(map(str.isdigit, name))) and len(name) >= _LEAST_DISTINCTIVE_LENGTH


def core_of(name: str) -> str:
    """A part that every spelling of the name has."""
    return name.rpartition(":")[2].partition("@")[0]
