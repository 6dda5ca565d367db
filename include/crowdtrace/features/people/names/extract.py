"""From one document's text to its co-mentions, after section 2.2 of the SocGraph paper."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate, combinations, pairwise
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from crowdtrace.features.people.names.chinese import ChineseFinder
from crowdtrace.features.people.names.crf import CrfFinder
from crowdtrace.features.people.names.customs import ALIAS, CHINESE, CUSTOMS, ENGLISH, LATIN, Customs
from crowdtrace.features.people.names.documents import Candidates, DocumentReader
from crowdtrace.features.people.names.identify import UNDETERMINED, identify_mixed
from crowdtrace.features.people.names.language import HAN, Finder, Span
from crowdtrace.features.people.names.latin import LatinFinder, load_latin_lexicon
from crowdtrace.features.people.names.lexicon import MODEL_FOLDER, load_lexicon
from crowdtrace.features.people.names.name_list import ListedNames
from crowdtrace.features.people.names.resolver import Mention, NameResolver
from crowdtrace.features.people.names.sentences import count_words
from crowdtrace.features.people.names.transformer import DEFAULT_MODEL, TransformerFinder, require_extra

IDENTICAL_NAMES = "identical names"
NICKNAME = "nickname of the same person"
FOREIGN_PARAGRAPH = "paragraph in a language that the default finder does not read"
# Pairs grow with the square of the names, and a longer list of names ties no two of them together.
MOST_PERSONS_PAIRED = 12
CROWDED_SENTENCE = f"distant pair in a sentence of more than {MOST_PERSONS_PAIRED} persons"

# The rules for a language that has none of its own here. Only a list or the user's model reads it.
_OTHER = Customs("en")
_latin_finder = cache(LatinFinder)
_HAN_BEFORE = re.compile(rf"[{HAN}] ?[（(] ?$")

# Raise it when the same text would give other pairs. Users must then extract their collections again.
_RULES_VERSION = 2


class ExtractOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    max_pattern_words: int = Field(default=3, ge=0, le=20)
    whole_sentence: bool = False  # Also pair the names that stand further apart.
    max_sentence_characters: int = Field(default=600, ge=20, le=5000)
    accurate: bool = False
    # The user's own transformer, which reads every language: a name on the Hugging Face hub, or a folder.
    model: str | None = None
    names: tuple[str, ...] = ()  # The user's own list, as `read_name_list` returns it.
    names_only: bool = False  # No model runs.

    @property
    def uses_transformer(self) -> bool:
        return bool(self.accurate or self.model) and not self.names_only

    @property
    def reach_words(self) -> int:
        """The most words between two names that are paired."""
        return self.max_sentence_characters if self.whole_sentence else self.max_pattern_words


@dataclass(frozen=True, slots=True)
class CoMention:
    """One entry. It adds `weight` to each of its two nodes (equation 2), and twice that to their edge (3)."""

    person1: str
    pattern: str
    person2: str
    weight: float  # 1/n for the n distinct persons in the sentence (equation 1).
    sentence: str
    written: tuple[str, str]  # The two names, as the sentence has them.
    persons: tuple[str, ...]  # The n persons, so that n can be counted again once a name is mended.
    distant: bool = False  # Not a pair by the paper's rule.


@dataclass(slots=True)
class Extraction:
    co_mentions: list[CoMention] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    language: str = UNDETERMINED
    is_beyond_finder: bool = False  # In a language that the default finder does not read.


class Extractor:
    """Nothing that it learns from one document carries over to the next."""

    def __init__(self, options: ExtractOptions) -> None:
        if options.uses_transformer:
            require_extra()
        self.options = options
        self._reader = cache(self._make_reader)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the options, the shipped model and the rules. It loads no model."""
        options = self.options.model_dump_json(exclude_defaults=True)
        digest = hashlib.sha256(f"{_RULES_VERSION} {options}".encode())
        for file in sorted(MODEL_FOLDER.iterdir()):
            digest.update(file.read_bytes())
        if self.options.model and Path(self.options.model).is_dir():
            for file in sorted(filter(Path.is_file, Path(self.options.model).iterdir())):
                with file.open("rb") as content:
                    digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()[:16]

    def extract(self, text: str) -> Extraction:
        """`text` is one document, with a line break between paragraphs."""
        result = Extraction()
        for sentences, resolver in self._candidates(text, result):
            for mentions in sentences:
                self._add_pairs(mentions, resolver, result)
        return result

    def read_candidates(self, text: str) -> list[Candidates]:
        return self._candidates(text, Extraction())

    def _candidates(self, text: str, result: Extraction) -> list[Candidates]:
        """One for each of the document's languages. `result` gets its main one, and what is dropped."""
        paragraphs = text.splitlines()
        (result.language, read_as), others = identify_mixed(paragraphs)
        result.is_beyond_finder = read_as is None
        limits = self.options.reach_words, self.options.max_sentence_characters
        if not others:
            return [self._reader(read_as).candidates(paragraphs, text, *limits, result.dropped)]
        parts = _by_language(paragraphs, read_as, others)
        if None in parts and not (self.options.model or self.options.names_only):
            result.dropped[FOREIGN_PARAGRAPH] += len(parts[None])
        return [
            self._reader(code).candidates(lines, "\n".join(lines), *limits, result.dropped)
            for code, lines in parts.items()
        ]

    def find_persons(self, texts: Sequence[str]) -> list[list[Span]]:
        """Every person in each part of one document, whether in a pair or not."""
        lines = "\n".join(texts).splitlines()
        (_, read_as), others = identify_mixed(lines)
        if not others:
            return self._reader(read_as).persons(texts)
        spans: dict[str, list[Span]] = {}
        for code, own in _by_language(lines, read_as, others).items():
            spans.update(zip(own, self._reader(code).persons(own), strict=True))
        return [_in_whole_text(text, spans) for text in texts]

    def _make_reader(self, language: str | None) -> DocumentReader:
        customs = CUSTOMS[language] if language else _OTHER
        lexicon = load_latin_lexicon() if customs in LATIN else load_lexicon()
        return DocumentReader(customs, lexicon, self._finder(customs), self._listed)

    def _finder(self, customs: Customs) -> Finder | None:
        if self.options.names_only:
            return None
        if self.options.model or (self.options.accurate and customs is ENGLISH):
            return self._transformer
        if customs in LATIN:
            return _latin_finder()
        return CrfFinder() if customs is ENGLISH else ChineseFinder() if customs is CHINESE else None

    @cached_property
    def _listed(self) -> ListedNames | None:
        return ListedNames(self.options.names) if self.options.names else None

    @cached_property
    def _transformer(self) -> TransformerFinder:
        return TransformerFinder(self.options.model or DEFAULT_MODEL)

    def _add_pairs(self, mentions: list[Mention], resolver: NameResolver, result: Extraction) -> None:
        if len(mentions) < 2:
            return
        named = [_Named(resolver.resolve(mention), mention) for mention in mentions]
        persons, close = dict.fromkeys(each.person for each in named), []
        for first, second in pairwise(named):
            pattern = _between(first, second)
            if count_words(pattern) > self.options.max_pattern_words:
                continue
            if first.person == second.person:
                result.dropped[IDENTICAL_NAMES] += 1
            elif _is_nickname(pattern, second.mention):
                result.dropped[NICKNAME] += 1
                persons.pop(second.person, None)
            else:
                close.append((first, second))
        result.co_mentions += (_entry(*pair, tuple(persons)) for pair in close)
        if self.options.whole_sentence:
            distant = _distant_pairs([each for each in named if each.person in persons], close)
            if len(persons) <= MOST_PERSONS_PAIRED:
                result.co_mentions += (_entry(*pair, tuple(persons), distant=True) for pair in distant)
            elif distant:
                result.dropped[CROWDED_SENTENCE] += len(distant)


def _by_language(
    lines: list[str], read_as: str | None, others: dict[str, str | None]
) -> dict[str | None, list[str]]:
    parts = defaultdict(list)
    for line in lines:
        parts[others.get(line, read_as)].append(line)
    return parts


def _in_whole_text(text: str, spans_by_line: dict[str, list[Span]]) -> list[Span]:
    offsets = accumulate(map(len, text.splitlines(keepends=True)), initial=0)
    return [
        (offset + start, offset + end)
        for line, offset in zip(text.splitlines(), offsets, strict=False)
        for start, end in spans_by_line.get(line, ())
    ]


class _Named(NamedTuple):
    person: str
    mention: Mention


_Pair = tuple[_Named, _Named]


def _between(first: _Named, second: _Named) -> str:
    return " ".join(first.mention.sentence[first.mention.span[1] : second.mention.span[0]].split())


def _entry(first: _Named, second: _Named, persons: tuple[str, ...], distant: bool = False) -> CoMention:
    sentence, weight = first.mention.sentence, 1 / max(2, len(persons))
    written = (sentence[slice(*first.mention.span)], sentence[slice(*second.mention.span)])
    pattern = _between(first, second)
    return CoMention(first.person, pattern, second.person, weight, sentence, written, persons, distant)


def _distant_pairs(named: list[_Named], close: list[_Pair]) -> list[_Pair]:
    """One for every two persons who have no close pair, where their names stand nearest."""
    pairs = {frozenset((first.person, second.person)) for first, second in close}
    distant = []
    for pair in sorted(combinations(named, 2), key=lambda p: p[1].mention.span[0] - p[0].mention.span[1]):
        persons = frozenset(each.person for each in pair)
        if len(persons) == 2 and persons not in pairs:
            pairs.add(persons)
            distant.append(pair)
    return distant


def _is_nickname(pattern: str, second: Mention) -> bool:
    closed = second.sentence.startswith((")", '"', "”"), second.span[1])
    enclosed = closed and pattern.replace(" ", "") in ("(", '"', "“", '("', "(“") and " " not in second.name
    # Chinese gives a foreign name's own spelling after it.
    is_original = (
        pattern in ("（", "(") and second.name[0] < "\u0250" and bool(_HAN_BEFORE.search(second.before))
    )
    return enclosed or is_original or bool(ALIAS.fullmatch(pattern))
