"""Have a transformer label the persons in unlabelled text, for the small model to learn from.

Needs the `accurate` extra. Sentences are chosen for capitalised words that earlier ones did not have.
"""

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from crowdtrace.features.people.names.transformer import DEFAULT_MODEL, TransformerFinder
from training.corpus import event_sentences, white_house_sentences

_WORD = re.compile(r"[^\W\d_]{2,}")
_WHITE_HOUSE_SENTENCES = 60_000
_CHUNK_SENTENCES = 1000


def choose_sentences(data: Path) -> Iterator[str]:
    shuffler = random.Random(0)
    sentences = event_sentences(data) + shuffler.sample(white_house_sentences(data), _WHITE_HOUSE_SENTENCES)
    shuffler.shuffle(sentences)
    lower = Counter(word for sentence in sentences for word in _WORD.findall(sentence) if word.islower())
    seen: Counter[str] = Counter()
    for sentence in sentences:
        names = [word for word in _WORD.findall(sentence) if word.istitle() and lower[word.lower()] < 5]
        novelty = sum(1 / (1 + seen[name]) ** 2 for name in names)
        if 20 <= len(sentence) <= 320 and novelty >= len(sentence) / 200:
            seen.update(names)
            yield sentence


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds text/")
    parser.add_argument("labels", type=Path, help="the JSON Lines file to write")
    parser.add_argument("--sentences", type=int, help="stop after this many")
    arguments = parser.parse_args()
    finder = TransformerFinder(DEFAULT_MODEL, quantise=True)
    chosen = islice(choose_sentences(arguments.data), arguments.sentences)
    with arguments.labels.open("w", encoding="utf-8") as labels:
        while chunk := list(islice(chosen, _CHUNK_SENTENCES)):
            for text, persons in zip(chunk, finder.find(chunk), strict=True):
                print(json.dumps({"text": text, "persons": persons}), file=labels)
            labels.flush()


if __name__ == "__main__":
    main()
