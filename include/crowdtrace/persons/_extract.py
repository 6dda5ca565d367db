"""From one document's text to its co-mentions, after section 2.2 of the SocGraph paper."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import sentencex
from pydantic import BaseModel, ConfigDict, Field

from crowdtrace.persons._transformer import DEFAULT_MODEL

LONG_SENTENCE = "over-long sentence"
IDENTICAL_NAMES = "identical names"

_NAME = re.compile(r"\b(?!President|Senator|Governor|The\b)[A-ZÀ-Þ]\w+(?: [A-ZÀ-Þ]\w+){1,2}")


class ExtractOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    max_pattern_words: int = Field(3, ge=0, le=20)
    max_sentence_characters: int = Field(600, ge=20, le=5000)
    accurate: bool = False
    model: str = DEFAULT_MODEL  # For `accurate`: a name on the Hugging Face hub, or a folder.
    names: tuple[str, ...] = ()  # The user's own list, as `read_name_list` returns it.
    names_only: bool = False  # No model runs, as suits text that is not English.


@dataclass(frozen=True, slots=True)
class CoMention:
    """One entry. It adds `weight` to each of its two nodes (equation 2), and twice that to their edge (3)."""

    person1: str
    pattern: str
    person2: str
    weight: float  # 1/n for the n distinct persons in the sentence (equation 1).
    sentence: str


@dataclass(slots=True)
class Extraction:
    co_mentions: list[CoMention] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)


class Extractor:
    def __init__(self, options: ExtractOptions) -> None:
        self.options = options
        self.fingerprint = hashlib.sha256(options.model_dump_json().encode()).hexdigest()[:16]

    def extract(self, text: str) -> Extraction:
        """`text` is one document, with a line break between paragraphs."""
        result = Extraction()
        for line in unicodedata.normalize("NFC", text).splitlines():
            for sentence in map(str.strip, sentencex.segment("en", line)):
                if len(sentence) > self.options.max_sentence_characters:
                    result.dropped[LONG_SENTENCE] += 1
                    continue
                names = list(_NAME.finditer(sentence))
                for first, second in pairwise(names):
                    pattern = sentence[first.end() : second.start()].strip()
                    if first[0] == second[0]:
                        result.dropped[IDENTICAL_NAMES] += 1
                    elif len(pattern.split()) <= self.options.max_pattern_words:
                        weight = 1 / len({name[0] for name in names})
                        result.co_mentions.append(CoMention(first[0], pattern, second[0], weight, sentence))
        return result
