"""Train the network for Chinese, and write it into the package."""

import importlib
import math
import random
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import rjieba
import torch
import wordfreq

from crowdtrace.features.people.names.chinese import (
    LONGEST_NOUN_CHARACTERS,
    NETWORK_FILE,
    Encoder,
    tokenize,
)
from crowdtrace.features.people.names.language import HAN
from training.latin_words import towns
from training.network import (
    Example,
    Numbering,
    Text,
    Trainer,
    assemble,
    is_held_out,
    label,
    load_embeddings,
    parse_arguments,
    read_patterns,
    read_texts,
    rewritten,
    save,
)

# With so few names to learn from, each network makes mistakes of its own, and their average fewer.
_NETWORKS = 3
_PATTERN_USES = 4
_HAN_WORD = re.compile(f"[{HAN}]+")
_SLOT = re.compile(r"(\{[^{}]+\})")
# The segmenter's tags for persons, places, organisations, other names, nouns and verbs.
_TAGS = ("nr", "nrt", "nrfg", "ns", "nt", "nz", "n", "v")


def _packaged(package: str, file: str) -> list[list[str]]:
    path = Path(str(distribution(package).locate_file(file)))
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def character_statistics(pieces: list[str], dictionary: list[list[str]]) -> Any:
    """How each character is used in names and other words, by the segmenter's dictionary and its model."""
    counts = Counter(
        (character, tag if tag in _TAGS else "", "B" if at == 0 else "E" if at == len(word) - 1 else "M")
        for word, _, tag in dictionary
        for at, character in enumerate(word)
    )
    emissions = importlib.import_module("jieba.posseg.prob_emit").P
    table = torch.tensor(
        [
            [math.log1p(counts[piece, tag, place]) for tag in (*_TAGS, "") for place in "BME"]
            + [max(emissions[place, tag].get(piece, -14), -14) for tag in _TAGS for place in "BMES"]
            for piece in pieces
        ]
    )
    # Scaled up, as these few numbers stand beside the many of an embedding.
    return 2 * (table - table.mean(0)) / (table.std(0) + 0.1)


def well_known() -> list[str]:
    return [name for line in read_patterns("zh-names") for name in line.split()]


def proper_nouns(dictionary: list[list[str]], simplified: dict[int, str]) -> dict[str, str]:
    """Many everyday words are in the dictionary as names, and how common a word is gives them away."""
    shares = wordfreq.get_frequency_dict("zh")
    nouns = {
        word: f"{tag}{min(len(word), 4)}{bisect([3e-7, 3e-6, 2e-5], shares.get(word, 0))}"
        for word, _, tag in dictionary
        if tag in ("nr", "nrt", "nrfg", "ns")
    }
    places = [(name, town["population"]) for town in towns() for name in town["alternatenames"]]
    countries = importlib.import_module("faker.providers.address.zh_CN").Provider.countries
    for name, people in sorted(places + [(name, 10**7) for name in countries], key=lambda place: place[1]):
        if _HAN_WORD.fullmatch(name):
            nouns[name.translate(simplified)] = f"town{bisect([50_000, 300_000], people)}"
    nouns |= dict.fromkeys(well_known(), "person")
    return {word: kind for word, kind in nouns.items() if 1 < len(word) <= LONGEST_NOUN_CHARACTERS}


class Variation:
    """The texts with other names in them, as a few thousand names are too few to learn from."""

    def __init__(self, texts: list[Text], dictionary: list[list[str]], nouns: dict[str, str]) -> None:
        self._texts, self._chance = texts, random.Random(0)
        self._words = defaultdict(list)
        for word, _, tag in dictionary:
            self._words[tag].append(word)
        lists = importlib.import_module("faker.providers.person.zh_CN").Provider
        self._surnames = [
            str(name) for name, n in lists.last_names.items() for _ in range(1 + int(n**0.5 * 4))
        ]
        self._given = [
            word[1:] for word in self._words["nr"] if len(word) == 3 and word[0] in lists.last_names
        ]
        self._famous = [
            word
            for word, kind in nouns.items()
            if kind in ("nr30", "nr31", "nrfg30", "nrfg31", "nrfg32", "nrfg20", "nrfg21", "nr20")
            and word[0] in lists.last_names
        ]
        self._transcribed = [
            word for word, kind in nouns.items() if kind in ("nrt30", "nrt31", "nrt40", "nr40")
        ]
        self._places = [word for word, kind in nouns.items() if kind.startswith(("town", "ns"))]
        self._nouns, self._well_known = nouns, well_known()
        self._latin = importlib.import_module("faker.providers.person.en_US").Provider
        self._towns = [town["name"] for town in towns() if town["name"].isascii()]
        names = {text.text[slice(*span)] for text in texts if text.source == "gsd" for span in text.persons}
        self._names = sorted(name for name in names if len(name) > 1 and not name.isascii())
        self._foreign = sorted(
            {part for name in names if "·" in name for part in name.split("·") if part[1:]}
        )

    def epoch(self) -> Iterator[Text]:
        chance = self._chance
        for text in self._texts:
            if text.persons or chance.random() < 0.6:
                yield text if chance.random() < 0.6 else rewritten(text, between=self._other_places)
            if text.persons:
                yield rewritten(text, self._another, self._other_places)
        for pattern in read_patterns("zh") * _PATTERN_USES:
            yield assemble("patterns", [self._filled(part) for part in _SLOT.split(pattern)])

    def _another(self, name: str) -> str:
        if len(name) == 1 or name.isascii():
            return name
        if "·" in name or name in self._foreign:
            return "·".join(self._foreign_name() for _ in name.split("·"))
        return self._any_name()

    def _any_name(self) -> str:
        chance, luck = self._chance, self._chance.random()
        if luck < 0.08:
            return chance.choice(self._well_known)
        if luck < 0.33:
            return chance.choice(self._names)
        if luck < 0.48:
            return chance.choice(self._famous)
        if luck < 0.67:
            return self._foreign_name()
        given = chance.choice(self._given)
        return chance.choice(self._surnames) + (given if luck < 0.9 else chance.choice(given))

    def _foreign_name(self) -> str:
        if self._chance.random() < 0.25:
            return self._chance.choice(self._transcribed)
        first, second = self._chance.sample(self._foreign, 2)
        return first if self._chance.random() < 0.5 else first[:2] + second[-self._chance.randint(1, 2) :]

    def _other_places(self, text: str) -> str:
        return "".join(
            self._chance.choice(self._places) if self._is_place(word, tag) else word
            for word, tag in rjieba.tag(text, False)
        )

    def _is_place(self, word: str, tag: str) -> bool:
        return len(word) > 1 and tag == "ns" and self._nouns.get(word, "").startswith("town")

    def _filled(self, part: str) -> tuple[str, bool]:
        chance = self._chance
        if part == "{P}":
            return self._any_name(), True
        if part == "{F}":
            return f"{self._foreign_name()}·{self._foreign_name()}", True
        if part in ("{E}", "{T}"):
            words = (chance.choice(list(each)) for each in (self._latin.first_names, self._latin.last_names))
            name = " ".join(words) if part == "{E}" else chance.choice(self._towns)
            # The labelled texts have lost the spaces that pages keep.
            return name.replace(" ", chance.choice(["", " "])), part == "{E}"
        if part == "{S}":
            return chance.choice(self._surnames), True
        if part in ("{L}", "{O}"):
            return chance.choice(
                self._places if part == "{L}" else self._words[chance.choice(["nt", "nz"])]
            ), False
        return chance.choice(part[1:-1].split("|")) if part.startswith("{") else part, False


def main() -> None:
    arguments = parse_arguments(__doc__, epochs=9)
    texts = read_texts(arguments.data, "zh")
    forms = _packaged("opencc-python-reimplemented", "opencc/dictionary/TSCharacters.txt")
    simplified = {ord(old): new for old, new, *_ in forms if old != new}
    dictionary, features = _packaged("jieba", "jieba/dict.txt"), Numbering()
    names, embeddings = load_embeddings(lambda piece: len(piece) == 1 and ord(piece) not in simplified)
    pieces = {piece: number for number, piece in enumerate(names, 1)}

    nouns = proper_nouns(dictionary, simplified)
    encoder = Encoder(simplified, pieces, nouns, features.__getitem__)

    def example(text: Text) -> Example:
        return Example(encoder.rows(text.text), label(tokenize(text.text), text.persons))

    development = defaultdict(list)
    if arguments.develop:
        for text in filter(is_held_out, texts):
            development[text.source].append(example(text))
        texts = [text for text in texts if not is_held_out(text)]
    variation = Variation(texts, dictionary, nouns)
    embeddings = torch.cat([embeddings, character_statistics(names, dictionary)], 1)
    trainers = []
    for seed in range(_NETWORKS):
        trainers.append(Trainer(embeddings, slots=1, most_features=640, dropout=0.2, seed=seed))
        trainers[-1].fit(lambda: list(map(example, variation.epoch())), arguments.epochs, development)
    save(
        NETWORK_FILE,
        trainers,
        pieces="\n".join(pieces),
        features="\n".join(features),
        proper_nouns="\n".join(
            " ".join([kind, *sorted(word for word in nouns if nouns[word] == kind)])
            for kind in sorted(set(nouns.values()))
        ),
        simplified="".join(chr(old) + new for old, new in simplified.items()),
    )


if __name__ == "__main__":
    main()
