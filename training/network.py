"""Training the networks that `names/network.py` runs. Needs the `accurate` extra."""

import argparse
import random
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from crowdtrace.features.people.names.language import Span
from crowdtrace.features.people.names.network import (
    BEGINS,
    ENDS,
    GAP,
    INSIDE,
    OUTSIDE,
    REACHES,
    SINGLE,
    Row,
    candidates,
)
from training.corpus import read_rows

EMBEDDINGS = "google-bert/bert-base-multilingual-cased"

_PIECE_WIDTH, _WIDTH = 64, 128
_BATCH_TOKENS = 1500
_NO_LABEL = -100


class Text(NamedTuple):
    source: str
    text: str
    persons: list[Span]


class Example(NamedTuple):
    rows: list[Row]
    labels: list[int]
    # Above 0 for a source with habits of its own, which the network may learn but will not follow.
    habit: int = 0


def parse_arguments(description: str | None, epochs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds persons/")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--develop", action="store_true", help="hold out an eighth, and print its scores")
    return parser.parse_args()


def read_texts(data: Path, language: str) -> list[Text]:
    """The only reader of these files here, so that no `-measure` file is learnt from."""
    rows = read_rows(data / "persons" / "languages" / f"{language}-train.jsonl.gz")
    return list({row["text"]: Text(row["src"], row["text"], row["persons"]) for row in rows}.values())


def is_held_out(text: Text) -> bool:
    return zlib.crc32(text.text.encode()) % 8 == 0


@cache
def read_patterns(language: str) -> list[str]:
    lines = (
        (Path(__file__).with_name("patterns") / f"{language}.txt").read_text(encoding="utf-8").splitlines()
    )
    return [line for line in lines if line and not line.startswith("#")]


def assemble(source: str, parts: Sequence[tuple[str, bool]]) -> Text:
    """From pieces of text, each with whether it is a name."""
    ends = accumulate(len(part) for part, _ in parts)
    spans = [(end - len(part), end) for (part, is_name), end in zip(parts, ends, strict=True) if is_name]
    return Text(source, "".join(part for part, _ in parts), spans)


def rewritten(text: Text, name: Callable[[str], str] = str, between: Callable[[str], str] = str) -> Text:
    parts, done = [], 0
    for start, end in text.persons:
        parts += [(between(text.text[done:start]), False), (name(text.text[start:end]), True)]
        done = end
    return assemble(text.source, [*parts, (between(text.text[done:]), False)])


def label(tokens: list[str], persons: list[Span]) -> list[int]:
    labels = [OUTSIDE] * len(tokens)
    ends = list(accumulate(map(len, tokens))) if persons else []
    for start, end in persons:
        inside = [
            at for at, stop in enumerate(ends) if start < stop and stop - len(tokens[at].lstrip()) < end
        ]
        for at in inside:
            first, last = at == inside[0], at == inside[-1]
            labels[at] = SINGLE if first and last else BEGINS if first else ENDS if last else INSIDE
    return labels


def load_embeddings(is_wanted: Callable[[str], object]) -> tuple[list[str], Any]:
    vocabulary = transformers.AutoTokenizer.from_pretrained(EMBEDDINGS).get_vocab()
    pieces = sorted(filter(is_wanted, vocabulary))
    table = transformers.AutoModel.from_pretrained(EMBEDDINGS).get_input_embeddings().weight.detach()
    vectors = table[[vocabulary[piece] for piece in pieces]]
    vectors -= vectors.mean(0)
    return pieces, vectors / vectors.std()


class Numbering(dict[str, int]):
    def __missing__(self, feature: str) -> int:
        self[feature] = len(self) + 1
        return len(self)


class Trainer:
    """The embeddings stay as they are. What is learnt is how to shorten them, so unseen pieces work too."""

    def __init__(
        self, embeddings: Any, slots: int, most_features: int, dropout: float, seed: int = 0
    ) -> None:
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        self._embeddings = torch.cat([torch.zeros(1, embeddings.shape[1]), embeddings]).bfloat16()
        self._slots, self._dropout = slots, dropout
        linear = torch.nn.Linear
        self._parts = torch.nn.ModuleDict(
            {
                "shorten": torch.nn.Sequential(
                    linear(embeddings.shape[1], 192), torch.nn.GELU(), linear(192, _PIECE_WIDTH)
                ),
                "input": linear(slots * _PIECE_WIDTH, _WIDTH, bias=False),
                "table": torch.nn.Embedding(most_features, _WIDTH),
                "habits": torch.nn.Embedding(4, _WIDTH, padding_idx=0),
                "alone": linear(_WIDTH, _WIDTH),
                "prior": linear(_WIDTH, 1),
                "layers": torch.nn.ModuleList(linear(3 * _WIDTH, _WIDTH) for _ in REACHES),
                "output": linear(_WIDTH, 5),
            }
        )
        self._parts["table"].weight.data *= 0.05
        self._parts["habits"].weight.data *= 0.05

    def fit(
        self, epoch: Callable[[], list[Example]], epochs: int, held_out: Mapping[str, list[Example]]
    ) -> None:
        optimiser = torch.optim.AdamW(self._parts.parameters(), weight_decay=0.1, fused=True)
        chance, losses = random.Random(0), torch.nn.functional
        for number in range(epochs):
            examples = epoch()
            chance.shuffle(examples)
            batches = list(_batches(examples))
            self._parts.train()
            for step, (rows, labels, habits) in enumerate(batches):
                done = (number + step / len(batches)) / epochs
                optimiser.param_groups[0]["lr"] = 3e-3 * min(done * 30 + 0.01, 1 - done)
                scores, priors = self._forward(rows, habits)
                real = labels != _NO_LABEL
                loss = losses.cross_entropy(scores, labels) + 0.2 * losses.binary_cross_entropy_with_logits(
                    priors[real], (labels[real] != OUTSIDE).float()
                )
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self._parts.parameters(), 1)
                optimiser.step()
            self._parts.eval()
            print(f"Epoch {number + 1}: {len(batches)} batches, {time.process_time():.0f} CPU-s", flush=True)
        for name, examples in held_out.items():
            print(name, self._scores(examples))

    def priors(self, rows: list[Row]) -> list[float]:
        """The chance that each token is in a name, whatever stands around it."""
        with torch.no_grad():
            parts = [self._alone(part) for part in torch.tensor(rows).split(20_000)]
            return list(self._parts["prior"](torch.cat(parts))[:, 0].sigmoid().tolist())

    def arrays(self) -> dict[str, Any]:
        def half(tensor: Any) -> NDArray[np.float16]:
            return np.array(tensor.detach().numpy(), np.float16)

        parts = self._parts
        vectors = parts["shorten"](self._embeddings.float()).detach()
        scales = vectors.abs().amax(1) / 31
        scales[0], table = 0, parts["table"].weight.detach().clone()
        table[0] = 0
        return {
            # Six bits lose nothing that matters, and pack well.
            "vectors": (vectors / scales[:, None].clamp(1e-9)).round().clamp(-31, 31).to(torch.int8).numpy(),
            "scales": half(scales),
            "input": half(parts["input"].weight.T),
            "table": half(table),
            "alone": half(parts["alone"].weight.T),
            "alone_bias": half(parts["alone"].bias),
            "layers": half(torch.stack([each.weight.T.reshape(3, _WIDTH, -1) for each in parts["layers"]])),
            "biases": half(torch.stack([each.bias for each in parts["layers"]])),
            "output": half(parts["output"].weight.T),
            "output_bias": half(parts["output"].bias),
        }

    def _drop(self, values: Any, share: float) -> Any:
        if not self._parts.training:
            return values
        # Random numbers are slow to draw, so each token takes one of a few masks.
        masks = (torch.rand(64, values.shape[1]) >= share).to(values.dtype) / (1 - share)
        return values * masks[torch.randint(64, (len(values),))]

    def _alone(self, rows: Any) -> Any:
        parts, pieces, features = self._parts, rows[:, : self._slots], rows[:, self._slots :]
        if parts.training:
            pieces = pieces * (torch.rand(len(rows), 1) > self._dropout / 2)
            # The first feature is the token's shape, which is always known.
            is_kept = torch.rand(features.shape) > self._dropout / 2
            is_kept[:, 0] = True
            features = features * is_kept
        distinct, places = pieces.unique(return_inverse=True)
        embeddings = self._drop(self._embeddings[distinct], self._dropout)
        vectors = parts["shorten"](embeddings if parts.training else embeddings.float())
        vectors = (vectors.float() * (distinct > 0)[:, None]).index_select(0, places.flatten())
        counts = torch.zeros(len(rows), len(parts["table"].weight)).scatter_(
            1, features, (features > 0).float()
        )
        state = parts["input"](vectors.reshape(len(rows), -1)) + counts @ parts["table"].weight
        return state + parts["alone"](self._drop(state, self._dropout)).relu()

    def _forward(self, rows: Any, habits: Any) -> tuple[Any, Any]:
        parts, is_token = self._parts, rows.any(1, keepdim=True)
        with torch.autocast("cpu", torch.bfloat16, enabled=parts.training):
            state = self._alone(rows)
            priors = parts["prior"](state)[:, 0]
            state = state + parts["habits"](habits).to(state.dtype)
            for reach, layer in zip(REACHES, parts["layers"], strict=True):
                state = state * is_token
                seen = self._drop(state, self._dropout)
                # A batch ends in a gap, so nothing rolls round from its other end.
                state = state + layer(torch.cat([seen.roll(reach, 0), seen, seen.roll(-reach, 0)], 1)).relu()
            return parts["output"](self._drop(state, self._dropout)).float(), priors.float()

    def _scores(self, examples: list[Example]) -> str:
        found, true = [], 0
        for rows, labels, habits in _batches(examples):
            with torch.no_grad():
                chances = self._forward(rows, habits)[0].softmax(1) * (labels != _NO_LABEL)[:, None]
            names = {span[1:] for span in candidates(np.eye(5, dtype=np.float32)[labels.clamp(0).numpy()])}
            found += [(span[0], span[1:] in names) for span in candidates(chances.numpy())]
            true += len(names)
        said = f"({true} names)"
        for threshold in (0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
            kept = [is_right for chance, is_right in found if chance >= threshold]
            precision, f1 = sum(kept) / max(len(kept), 1), 2 * sum(kept) / (len(kept) + true)
            said += f"  {threshold}: P {precision:.3f} F1 {f1:.3f}"
        return said


def save(file: Path, trainers: Sequence[Trainer], **texts: str) -> None:
    members = [trainer.arrays() for trainer in trainers]
    arrays: dict[str, Any] = {
        name: np.ascontiguousarray([each[name] for each in members]) for name in members[0]
    }
    arrays |= {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
    np.savez_compressed(file, **arrays)


def _batches(examples: list[Example]) -> Iterator[tuple[Any, Any, Any]]:
    rows: list[Row] = []
    labels: list[int] = []
    habits: list[int] = []
    gap = [(0,) * len(examples[0].rows[0])] * GAP
    for example in examples:
        rows += example.rows + gap
        labels += example.labels + [_NO_LABEL] * GAP
        habits += [example.habit] * (len(example.rows) + GAP)
        if len(rows) >= _BATCH_TOKENS or example is examples[-1]:
            yield torch.from_numpy(np.array(rows)), torch.tensor(labels), torch.tensor(habits)
            rows, labels, habits = [], [], []
