"""The accurate finder: a token classifier from the Hugging Face hub, or from a folder."""

from collections.abc import Sequence
from importlib.util import find_spec

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.names.letters import SURROGATE
from crowdtrace.features.people.names.pieces import Piece, cut_to_fit, merge_pieces
from crowdtrace.features.people.names.spans import Span

DEFAULT_MODEL = "dslim/bert-base-NER"

_BATCH_SENTENCES = 16
_MOST_PIECES = 512
_PERSON_LABELS = ("PER", "PERSON")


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


def require_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "--accurate needs PyTorch and Transformers, which are not installed. "
            "In Crowdtrace's folder, run: .tools/bin/uv sync --extra accurate"
        )
