"""Reading a document in one language: which sentences a finder gets, and what the rest reveals of names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from operator import attrgetter
from typing import NamedTuple

from crowdtrace.features.people.names.crf import may_hold_name
from crowdtrace.features.people.names.customs import CHINESE, ENGLISH, GERMAN, LATIN, Customs
from crowdtrace.features.people.names.genitives import Read, without_genitives
from crowdtrace.features.people.names.language import HAN, SURROGATE, Finder, Span
from crowdtrace.features.people.names.lexicon import Lexicon
from crowdtrace.features.people.names.mentions import MentionReader, find_context
from crowdtrace.features.people.names.name_list import ListedNames
from crowdtrace.features.people.names.resolver import Mention, NameResolver
from crowdtrace.features.people.names.sentences import PairFilter, count_words, split_sentences

LONG_SENTENCE = "over-long sentence"

_HAN = re.compile(f"[{HAN}]")


class Candidates(NamedTuple):
    sentences: list[list[Mention]]  # The mentions in each sentence that may hold a pair.
    resolver: NameResolver


class DocumentReader:
    def __init__(
        self, customs: Customs, lexicon: Lexicon, finder: Finder | None, listed: ListedNames | None
    ) -> None:
        self._customs, self._lexicon, self._listed = customs, lexicon, listed
        self._reader = MentionReader(finder, listed, lexicon, customs)
        self._nobody = Candidates([], NameResolver([], lexicon, customs))
        self._has_finder = finder is not None
        # The filter goes by capitals and by the lexicon, so in other languages a finder gets every sentence.
        self._filters = not finder or customs is ENGLISH or customs in LATIN

    def candidates(
        self, paragraphs: list[str], text: str, most_words: int, most_characters: int, dropped: Counter[str]
    ) -> Candidates:
        if not self._has_finder and not self._listed:
            return self._nobody
        lines = self._lexicon.lines_with_name_words(list(dict.fromkeys(paragraphs)))
        pair_filter = PairFilter(self._lexicon, self._listed, most_words, text, self._customs)
        sentences = pair_filter.sentences(paragraphs, lines) if self._filters else self._all_of(paragraphs)
        candidates = []
        for sentence in sentences:
            if len(sentence) > most_characters:
                dropped[LONG_SENTENCE] += 1
            else:
                candidates.append(unicodedata.normalize("NFC", SURROGATE.sub("\ufffd", sentence)))
        read = self._reader.read(list(dict.fromkeys(candidates)))
        read = self._plain({sentence: mentions for sentence, mentions in read.items() if mentions}, {})
        unclaimed = {each: self._reader.unclaimed(each, mentions) for each, mentions in read.items()}
        # Only a sentence that may give a pair needs its short names explained.
        found = {each: sorted(read[each] + unclaimed[each], key=attrgetter("span")) for each in read}
        found = {each: mentions for each, mentions in found.items() if _has_pair(mentions, most_words)}
        if not found:
            return self._nobody
        paired = [mention for mentions in found.values() for mention in mentions]
        snippets = find_context(lines, read, paired, self._lexicon, self._customs) if self._filters else []
        context = self._reader.read(snippets)
        read, context = self._plain(read, context), self._plain(context, read)
        unclaimed = self._plain(unclaimed, read | context)
        resolver = NameResolver([*read.values(), *context.values()], self._lexicon, self._customs)
        return Candidates(
            [resolver.complete(read[each], unclaimed[each]) for each in candidates if each in found], resolver
        )

    def persons(self, texts: Sequence[str]) -> list[list[Span]]:
        parts = [list(split_sentences(text, self._customs)) for text in texts]
        sentences = [
            text[start:end] for text, spans in zip(texts, parts, strict=True) for start, end in spans
        ]
        read: Read = {sentence: [] for sentence in sentences}
        read = self._plain(read | self._reader.read(list(filter(self._may_hold_name, read))), {})
        unclaimed = {each: self._reader.unclaimed(each, mentions) for each, mentions in read.items()}
        unclaimed = self._plain(unclaimed, read)
        resolver = NameResolver(read.values(), self._lexicon, self._customs)
        found = (resolver.complete(read[each], unclaimed[each]) for each in sentences)
        return [
            [
                (offset + mention.span[0], offset + mention.span[1])
                for (offset, _), mentions in zip(spans, islice(found, len(spans)), strict=True)
                for mention in mentions
            ]
            for spans in parts
        ]

    def _may_hold_name(self, sentence: str) -> bool:
        if self._listed:
            return True
        if self._customs is CHINESE:
            return bool(_HAN.search(sentence))
        return self._customs is not ENGLISH or may_hold_name(sentence, self._lexicon)

    def _all_of(self, paragraphs: list[str]) -> Iterator[str]:
        for line in filter(self._may_hold_name, paragraphs):
            sentences = (line[start:end].strip() for start, end in split_sentences(line, self._customs))
            yield from filter(None, sentences)

    def _plain(self, read: Read, elsewhere: Read) -> Read:
        if self._customs is not GERMAN or not self._has_finder:
            return read
        return without_genitives(read, elsewhere, self._listed)


def _has_pair(mentions: list[Mention], most_words: int) -> bool:
    gaps = (first.sentence[first.span[1] : second.span[0]] for first, second in pairwise(mentions))
    return any(count_words(gap) <= most_words for gap in gaps)
