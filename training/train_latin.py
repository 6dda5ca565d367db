"""Train the network for German, Spanish, French and Portuguese, and write it into the package."""

import importlib
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from crowdtrace.features.people.names.language import PARTICLES
from crowdtrace.features.people.names.latin import (
    NETWORK_FILE,
    WORDS_FILE,
    Word,
    describe,
    piece_numbers,
    tokenize,
)
from crowdtrace.features.people.names.lexicon import NAME, ORDINARY, POSSIBLE, UNKNOWN, load_lexicon
from crowdtrace.features.people.names.network import Row
from training.corpus import read_rows
from training.latin_words import LANGUAGES, count_uses, towns, unlabelled_words, with_uses, write_words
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

_FOLDS = 4
_PIECE = re.compile(r"(##)?[A-Za-zÀ-ɏ]+|[!-¿]|2000|12")
# WikiANN's labels come from links, so they miss names and take in titles. Europeana's text has OCR errors.
_HABITS = {"wikiann": 1, "europeana": 2}
# The share of a source's rows that an epoch takes, of those without a name and of those with one.
_SHARES = {
    "germeval": (1.2, 2),
    "bosque": (0.7, 1.3),
    "wikiann": (0.25, 0.5),
    "europeana": (0.1, 0.5),
    "english": (0.15, 0.5),
}
_PATTERN_USES = 7
_COUNTRIES = {"de": "DE AT CH", "es": "ES MX AR CO CL PE", "fr": "FR BE", "pt": "PT BR"}
_LOCALES = {"de": "de_DE", "es": "es_ES", "fr": "fr_FR", "pt": "pt_BR"}
_MARKUP = re.compile(r"^(?:REDIRECCIÓN|WEITERLEITUNG|[*#:' ])+|(?:' ?)?''(?: ')?|``")
_PHRASE = re.compile(r"[A-ZÀ-Ý][\w'-]+(?: [\w'-]+){0,4}")
_NOUN = re.compile(r"\b(?:[dD](?:er|ie|as|en|em|es)|[eE]ine?[nmrs]?|im|zu[mr]) ([A-ZÄÖÜ][a-zäöüß]{3,})\b")
_LOWER_WORD = re.compile(r"\b[a-zà-ÿ]{4,}\b")
_SLOT = re.compile(r"(\{[^{}]+\})")


def _pairs(text: str) -> dict[str, str]:
    return {old.replace("_", " "): new.replace("_", " ") for old, new in (p.split(":") for p in text.split())}


# Bosque writes its contractions apart, as no page does.
_CONTRACTIONS = _pairs(
    "de_o:do de_a:da de_os:dos de_as:das em_o:no em_a:na em_os:nos em_as:nas a_o:ao a_a:à a_os:aos a_as:às "
    "por_o:pelo por_a:pela por_os:pelos por_as:pelas em_um:num em_uma:numa Em_o:No Em_a:Na De_o:Do A_o:Ao"
)
# There is hardly any labelled Spanish prose, and Portuguese with these words changed comes close.
_INTO_SPANISH = _pairs(
    "de_o:del a_o:al de_a:de_la em_a:en_la por_a:por_la com_a:con_la a_a:a_la o:el O:El A:La os:los as:las "
    "Os:Los As:Las e:y em:en Em:En com:con um:un uma:una não:no é:es foi:fue foram:fueron seu:su sua:su "
    "seus:sus suas:sus mais:más mas:pero ou:o disse:dijo diz:dice segundo:según Segundo:Según também:también "
    "quando:cuando depois:después até:hasta sem:sin tem:tiene são:son ele:él ela:ella ontem:ayer hoje:hoy "
    "anos:años ano:año afirmou:afirmó filho:hijo pai:padre governo:gobierno cidade:ciudad onde:donde já:ya"
)


def translate(text: Text, words: dict[str, str]) -> Text:
    pattern = re.compile(rf"\b(?:{'|'.join(words)})\b")
    return rewritten(text, between=lambda part: pattern.sub(lambda found: words[found[0]], part))


def is_plain_name(name: str) -> bool:
    words = name.split()
    return (
        0 < len(words) < 6
        and name[0].isupper()
        and not re.search(r"[\d,(:&/]", name)
        and all(word[0].isupper() or re.split("[-']", word)[0] in {*PARTICLES, "d"} for word in words)
    )


def read_all(data: Path) -> Iterator[tuple[str, Text]]:
    for language in LANGUAGES:
        for text in read_texts(data, language):
            if text.source == "wikiann":
                if not all(is_plain_name(text.text[start:end]) for start, end in text.persons):
                    continue
                text = rewritten(text, between=lambda part: _MARKUP.sub("", part) if len(part) > 3 else part)
            elif text.source == "europeana":
                text = rewritten(text, between=lambda part: re.sub(r"(?<=\w') ", "", part))
            if text.text.strip() and len(text.text) < 600:
                yield language, text
    for row in read_rows(data / "persons" / "open.jsonl.gz"):
        if zlib.crc32(row["doc"].encode()) % 5 and row["text"].strip():
            yield "en", Text("english", row["text"], row["persons"])


class Fold:
    """Some of the texts, with a word list made from the others: a text's own labels must not reach it."""

    def __init__(self, texts: list[tuple[str, Text]], places: list[dict[str, Any]], seed: int) -> None:
        self._texts, self._chance = texts, random.Random(seed)
        english = load_lexicon()
        sound = (text for _, text in texts if text.source != "europeana")
        names = {text.text[start:end] for text in sound for start, end in text.persons}
        self._names = sorted(
            name
            for name in names
            if " " in name and is_plain_name(name) and english.look_up(name.split()[0]).role != ORDINARY
        )
        phrases = (re.sub(r" \(.*", "", text.text).strip() for _, text in texts if not text.persons)
        self._things = sorted(set(filter(_PHRASE.fullmatch, phrases)))
        words = defaultdict(set)
        self._lower_words: defaultdict[str, list[str]] = defaultdict(list)
        for language, text in texts:
            self._lower_words[language] += _LOWER_WORD.findall(text.text)
            if not text.persons:
                words[language].update((_NOUN if language == "de" else _LOWER_WORD).findall(text.text))
        self._words = {language: sorted(own) for language, own in words.items()}
        self._towns = {
            language: [
                town["name"] for town in places if town["countrycode"] in codes or town["population"] > 3e5
            ]
            for language, codes in _COUNTRIES.items()
        }

    def epoch(self) -> Iterator[Text]:
        chance = self._chance
        for language, text in self._texts:
            share = _SHARES[text.source][bool(text.persons)]
            for _ in range(int(share + chance.random())):
                yield self._varied(text, language)
        for language in LANGUAGES:
            for pattern in read_patterns(language):
                uses = _PATTERN_USES * (8 if "{W}" in pattern else 1)
                for _ in range(int(uses / _FOLDS + chance.random())):
                    parts = [self._filled(part, language) for part in _SLOT.split(pattern)]
                    yield assemble("patterns", parts)

    def _varied(self, text: Text, language: str) -> Text:
        chance = self._chance
        if language == "pt" and (luck := chance.random()) < 0.6:
            text = translate(text, _CONTRACTIONS if luck < 0.35 else _INTO_SPANISH)
        if language == "en" or chance.random() < 0.5:
            return text

        def another(name: str) -> str:
            is_full = chance.random() < (0.75 if " " in name else 0.15)
            other = self._full_name(language) if is_full else self._short_name(language)
            return other + "s" * (language == "de" and name[-1] == "s" and other[-1] not in "sxz.IV")

        return rewritten(text, another)

    def _filled(self, part: str, language: str) -> tuple[str, bool]:
        chance = self._chance
        if part == "{P}":
            return self._full_name(language) if chance.random() < 0.8 else self._short_name(language), True
        if part == "{S}":
            return self._short_name(language), True
        if part == "{G}":
            return chance.choice([self._full_name, self._short_name])(language).rstrip("s") + "s", True
        if part == "{X}":
            return self._full_name(language), False
        if part in ("{L}", "{O}"):
            is_town = part == "{L}" and chance.random() < 0.85
            return chance.choice(self._towns[language] if is_town else self._things), False
        if part == "{F}":
            return self._full_name(language), True
        if part == "{w}":
            return chance.choice(self._lower_words[language]), False
        if part == "{W}":
            return chance.choice(self._words[language]).capitalize(), False
        if part == "{N}":
            return str(chance.randint(1500, 2025)), False
        if part.startswith("{="):
            return chance.choice(part[2:-1].split("|")), True
        return chance.choice(part[1:-1].split("|")) if part.startswith("{") else part, False

    def _full_name(self, language: str) -> str:
        if self._chance.random() < 0.8:
            return self._chance.choice(self._names)
        given, family = _listed_names(language)
        surnames = self._chance.sample(family, 1 + (language in ("es", "pt") and self._chance.random() < 0.5))
        return " ".join([self._chance.choice(given), *surnames])

    def _short_name(self, language: str) -> str:
        words = self._full_name(language).split()
        word = words[0 if self._chance.random() < 0.25 else -1]
        return word if len(word) > 2 and not word.isupper() else self._short_name(language)


@cache
def _listed_names(language: str) -> tuple[list[str], list[str]]:
    lists = importlib.import_module(f"faker.providers.person.{_LOCALES[language]}").Provider
    return sorted(lists.first_names), sorted(lists.last_names)


class Encoder:
    def __init__(self, words: dict[str, Word], pieces: dict[str, int], features: Numbering) -> None:
        self._words, self._pieces, self._features = words, pieces, features
        self._row = cache(self.row)

    def row(self, token: str) -> Row:
        form, features = describe(token, self._words, load_lexicon())
        return *piece_numbers(form, self._pieces), *map(self._features.__getitem__, features)

    def example(self, text: Text) -> Example:
        tokens = tokenize(text.text)
        return Example(list(map(self._row, tokens)), label(tokens, text.persons), _HABITS.get(text.source, 0))


def role(key: str, prior: float) -> str:
    entry = load_lexicon().look_up(key.capitalize())
    is_listed = entry.role == NAME or (entry.role == POSSIBLE and entry.family != UNKNOWN.family)
    return NAME if prior >= 0.4 else POSSIBLE if prior >= 0.08 or is_listed else ORDINARY


def main() -> None:
    arguments = parse_arguments(__doc__, epochs=9)
    texts = list(read_all(arguments.data))
    held_out = [each for each in texts if arguments.develop and is_held_out(each[1])]
    texts = [each for each in texts if not (arguments.develop and is_held_out(each[1]))]
    places, features = towns(), Numbering()
    unlabelled = unlabelled_words(places)
    names, embeddings = load_embeddings(_PIECE.fullmatch)
    pieces = {piece: number for number, piece in enumerate(names, 1)}
    parts = [texts[fold::_FOLDS] for fold in range(_FOLDS)]
    uses = [count_uses(text for _, text in part) for part in parts]
    total = sum(uses, Counter[tuple[str, int]]())
    folds = [
        (Fold(part, places, seed), Encoder(with_uses(unlabelled, total - own), pieces, features))
        for seed, (part, own) in enumerate(zip(parts, uses, strict=True))
    ]
    words = with_uses(unlabelled, total)
    encoder, development = Encoder(words, pieces, features), dict[str, list[Example]]()
    for language, text in held_out:
        development.setdefault(f"{language} {text.source}", []).append(encoder.example(text))
    trainer = Trainer(embeddings, slots=4, most_features=160, dropout=0.15)
    trainer.fit(
        lambda: [coder.example(text) for fold, coder in folds for text in fold.epoch()],
        arguments.epochs,
        development,
    )
    priors = trainer.priors([encoder.row(" " + key.capitalize()) for key in words])
    roles = map(role, words, priors)
    write_words({key: word._replace(role=next(roles)) for key, word in words.items()}, WORDS_FILE)
    save(NETWORK_FILE, [trainer], pieces="\n".join(pieces), features="\n".join(features))


if __name__ == "__main__":
    main()
