"""Which of a source's topics a post has. It must keep up with all the posts of a network."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from ahocorasick_rs import AhoCorasick

from crowdtrace.core.folding import fold
from crowdtrace.platforms.parts import is_in_word, normal_tag, tags_in

OTHER_LANGUAGE = "a topic post in another language, or in none"

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese set no spaces. Korean joins particles to its words.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u31ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff]"
)
# Where `fold` does more to a word than NFKC and case folding would.
_NEEDS_FOLDING = re.compile(
    "[\xad\u0130\u0131\u0300-\u03ff\u061c\u1f00-\u1fff\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f"
    "\ufeff]"
)
# `fold` has several spellings for each of these.
_BETWEEN_PIECES = re.compile("['\"-]")


class Topics:
    def __init__(self, typed: Iterable[str], languages: Iterable[str] = ()) -> None:
        self._languages = [f"{code}-" for code in languages]
        self._tags: dict[str, list[str]] = defaultdict(list)
        self._phrases: list[tuple[str, str]] = []
        for topic in dict.fromkeys(typed):
            if topic.startswith("#"):
                self._tags[_tag_key(topic)].append(topic)
            else:
                self._phrases.append((fold(topic).strip(), topic))
        wanted = (*self._tags, *(phrase for phrase, _ in self._phrases))
        pieces = [max(_BETWEEN_PIECES.split(words), key=len).strip() for words in wanted]
        self._any_piece = AhoCorasick(pieces).find_matches_as_indexes if all(pieces) else lambda _: True

    def may_be_in(self, text: str) -> bool:
        """A quick test that passes all that `found_in` would, if `text` includes the post's hashtags."""
        # These two are what most often sends a text the slow way.
        text = text.replace("\ufe0f", "").replace("…", "...")
        if text.isascii():
            text = text.lower()
        elif _NEEDS_FOLDING.search(text) or not unicodedata.is_normalized("NFKC", text):
            text = fold(text)
        elif (lower := text.casefold()) != text:
            text = unicodedata.normalize("NFC", lower)
        # A phrase is looked for whole, as one of its words may be in every other post.
        if "  " in text or not text.isprintable():
            text = " ".join(text.split())
        return bool(self._any_piece(text))

    def found_in(self, text: str, tags: Iterable[str] = ()) -> list[str]:
        """The topics as they were typed. `tags` are those that the platform marks."""
        folded = fold(text)
        found = [topic for phrase, topic in self._phrases if phrase in folded and _has_whole(folded, phrase)]
        for tag in dict.fromkeys(map(_tag_key, (*tags, *tags_in(text)))) if self._tags else ():
            found += self._tags.get(tag, ())
        return found

    def takes_language(self, codes: Iterable[object]) -> bool:
        """`de` takes `de-AT` too."""
        given = [f"{code.lower()}-" for code in codes if isinstance(code, str)]
        return not self._languages or any(code.startswith(tuple(self._languages)) for code in given)


def _tag_key(tag: str) -> str:
    return fold(normal_tag(tag))


def _has_whole(text: str, phrase: str) -> bool:
    start = -1
    while (start := text.find(phrase, start + 1)) >= 0:
        end = start + len(phrase)
        if not (
            _joins(text[start - 1 : start] if start else "", phrase[0])
            or _joins(phrase[-1], text[end : end + 1])
        ):
            return True
    return False


def _joins(left: str, right: str) -> bool:
    """Whether two neighbouring characters belong to one word."""
    return all(letter and is_in_word(letter) and not _UNSPACED.match(letter) for letter in (left, right))
