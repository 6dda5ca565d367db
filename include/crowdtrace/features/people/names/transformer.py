"""The accurate finder: a token classifier from the Hugging Face hub, or from a folder."""

import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.names.language import SURROGATE, UNSPACED, Span

# BERT reads 512 pieces, and a piece is at least a character.
_PART_CHARACTERS = 500
_TO_LAST_PLAIN_WORD = re.compile(r".+(?= [a-z]{3})", re.DOTALL)
_JOINERS = frozenset("-‐‑'’.·")
# Where words have no spaces between them, each piece has a label of its own.
_WITHIN_WORD = re.compile(rf"(?<=[^\W_{UNSPACED}])[^\W_{UNSPACED}]")

DEFAULT_MODEL = "dslim/bert-base-NER"

_BATCH_SENTENCES = 16
_MOST_PIECES = 512
_PERSON_LABELS = ("PER", "PERSON")


class Piece(NamedTuple):
    start: int
    end: int
    begins: float  # The probability that it begins a person's name,
    continues: float  # and that it continues one.


def cut_to_fit(text: str) -> Iterator[Span]:
    """Parts short enough for the model, cut before a lower-case word where there is one."""
    start = 0
    while len(text) - start > _PART_CHARACTERS:
        stop = start + _PART_CHARACTERS
        cut = _TO_LAST_PLAIN_WORD.match(text, start, stop)
        yield start, (start := cut.end() if cut else stop)
    yield start, len(text)


def merge_pieces(text: str, pieces: Iterable[Piece]) -> list[Span]:
    spans: list[Span] = []
    for word in _words(text, pieces):
        if word.begins + word.continues < 0.5 or not text[word.start].isalpha():
            continue
        if spans and _continues(text, spans[-1][1], word):
            spans[-1] = (spans[-1][0], word.end)
        else:
            spans.append((word.start, word.end))
    return spans


def _words(text: str, pieces: Iterable[Piece]) -> list[Piece]:
    """Such models are trained on the first piece of each word, so the other pieces' labels are noise."""
    words: list[Piece] = []
    for piece in pieces:
        if words and words[-1].end >= piece.start and _WITHIN_WORD.match(text, piece.start):
            words[-1] = words[-1]._replace(end=piece.end)
        else:
            words.append(piece)
    return words


def _continues(text: str, end: int, word: Piece) -> bool:
    gap = text[end : word.start]
    if gap in _JOINERS:
        return True
    return word.continues > word.begins and gap.strip() in ("", ".")


class TransformerFinder:
    def __init__(self, model: str, *, quantise: bool = False) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(model)
            self._model = transformers.AutoModelForTokenClassification.from_pretrained(model).eval()
        except (OSError, ValueError) as error:
            raise InputError(f"The model {model} cannot be loaded: {error}") from error
        labels: dict[int, str] = self._model.config.id2label
        persons = [index for index, label in labels.items() if label.split("-")[-1] in _PERSON_LABELS]
        if not persons:
            raise InputError(f"The model {model} has no label for persons, such as B-PER.")
        self._begins = [index for index in persons if labels[index].startswith(("B-", "S-"))]
        self._continues = [index for index in persons if index not in self._begins]
        if quantise:
            self._model = torch.ao.quantization.quantize_dynamic(self._model, {torch.nn.Linear})

    def find(self, sentences: Sequence[str]) -> list[list[Span]]:
        found: list[list[Span]] = [[] for _ in sentences]
        parts = [
            (SURROGATE.sub(" ", sentence[start:end]), index, start)
            for index, sentence in enumerate(sentences)
            for start, end in cut_to_fit(sentence)
        ]
        # Parts of one length need no padding.
        parts.sort(key=lambda part: len(part[0]))
        for first in range(0, len(parts), _BATCH_SENTENCES):
            batch = parts[first : first + _BATCH_SENTENCES]
            labelled = self._label([text for text, _, _ in batch])
            for (text, index, offset), pieces in zip(batch, labelled, strict=True):
                found[index] += ((offset + start, offset + end) for start, end in merge_pieces(text, pieces))
        return [sorted(spans) for spans in found]

    def _label(self, sentences: list[str]) -> list[list[Piece]]:
        import torch

        inputs = self._tokenizer(
            sentences,
            padding=True,
            truncation=True,
            max_length=_MOST_PIECES,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        offsets = inputs.pop("offset_mapping").tolist()
        with torch.inference_mode():
            chances = self._model(**inputs).logits.softmax(-1)
        begins, continues = (chances[..., ids].sum(-1).tolist() for ids in (self._begins, self._continues))
        return [
            [Piece(start, end, *chance) for (start, end), *chance in zip(*row, strict=True) if start < end]
            for row in zip(offsets, begins, continues, strict=True)
        ]


def locate_model(given: str, base: Path) -> str:
    """The folder's whole path, or else the name on the hub."""
    folder = base / Path(given).expanduser()
    if folder.is_dir():
        return str(folder.resolve())
    if given.startswith(("/", ".", "~")):
        raise InputError(f"There is no folder {folder} to load a model from.")
    return given


def require_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "--accurate and --model need PyTorch and Transformers, which are not installed. "
            "In Crowdtrace's folder, run: .tools/bin/uv sync --extra accurate"
        )
