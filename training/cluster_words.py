"""Group the transformer's whole words by their embeddings, so that "added" can stand in for "said".

Needs the `accurate` extra. Word classes as features follow Miller, Guinness and Zamanian (2004).
"""

import argparse
import json
from pathlib import Path

import numpy as np
import transformers
from numpy.typing import NDArray

from crowdtrace.features.people.names.transformer import DEFAULT_MODEL

_CLUSTER_COUNTS = (48, 400)
_ROUNDS = 20


def spherical_k_means(vectors: NDArray[np.float32], count: int) -> list[int]:
    centres = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
    for _ in range(_ROUNDS):
        nearest = (vectors @ centres.T).argmax(axis=1)
        for cluster in np.unique(nearest):
            total = vectors[nearest == cluster].sum(axis=0)
            centres[cluster] = total / np.linalg.norm(total)
    return [int(cluster) for cluster in nearest]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clusters", type=Path, help="the JSON file to write")
    arguments = parser.parse_args()
    vocabulary = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL).get_vocab()
    model = transformers.AutoModelForTokenClassification.from_pretrained(DEFAULT_MODEL)
    words = sorted(word for word in vocabulary if word.isalpha() and len(word) > 1)
    vectors = model.get_input_embeddings().weight.detach().numpy()[[vocabulary[word] for word in words]]
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    clusters = zip(*(spherical_k_means(vectors, count) for count in _CLUSTER_COUNTS), strict=True)
    arguments.clusters.write_text(json.dumps(dict(zip(words, clusters, strict=True))), encoding="utf-8")


if __name__ == "__main__":
    main()
