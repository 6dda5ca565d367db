"""The `persons` study: how well names, and pairs of names, are found in labelled text.

A name is right if its span matches exactly, after dropping a trailing possessive or full stop. A pair is two
neighbouring, different names with at most three words between them, and is right if both are.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.persons_labels import Labelled, read_labelled
from crowdtrace.features.evaluation.settings import EvaluationSettings
from crowdtrace.features.evaluation.study import Findings, Night
from crowdtrace.features.people import (
    ExtractOptions,
    Extractor,
    PeopleSettings,
    Span,
    read_name_list,
    split_sentences,
)
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, records

Pair = tuple[Span, Span]

_TAIL = re.compile(r"(\s*['’]s?|\.)$")


class Score(NamedTuple):
    right: int
    claimed: int
    true: int

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.claimed + self.true)


def names(text: str, spans: list[Span]) -> set[Span]:
    return {(start, start + len(_TAIL.sub("", text[start:end]))) for start, end in spans}


def pairs(text: str, spans: list[Span]) -> set[Pair]:
    return {
        (first, second)
        for first, second in pairwise(sorted(names(text, spans)))
        if text[slice(*first)] != text[slice(*second)]
        and len(re.findall(r"\w\S*", text[first[1] : second[0]])) <= 3
    }


def score(found: Iterable[Set[Hashable]], labelled: Iterable[Set[Hashable]]) -> Score:
    """Both hold the names, or the pairs, of each text."""
    right = claimed = true = 0
    for ours, theirs in zip(found, labelled, strict=True):
        right, claimed, true = right + len(ours & theirs), claimed + len(ours), true + len(theirs)
    return Score(right, claimed, true)


def found_names(rows: Sequence[Labelled], extractor: Extractor) -> list[set[Span]]:
    """Every person, as the `persons` command prints them."""
    found = {doc: iter(extractor.find_persons(texts)) for doc, texts in _documents(rows).items()}
    return [names(row.text, next(found[row.doc])) for row in rows]


def extracted_pairs(rows: Sequence[Labelled], extractor: Extractor) -> list[set[Pair]]:
    """Those that extraction sees, once its filter and its limit on length have chosen sentences."""
    found = {doc: iter(_extracted(texts, extractor)) for doc, texts in _documents(rows).items()}
    return [next(found[row.doc]) for row in rows]


def _extracted(texts: list[str], extractor: Extractor) -> list[set[Pair]]:
    document, end = "\n".join(texts), 0
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    found: list[set[Pair]] = [set() for _ in texts]
    for mentions in filter(None, extractor.read_candidates(document, Counter()).sentences):
        start = document.index(mentions[0].sentence, end)
        end, row = start + len(mentions[0].sentence), bisect_right(starts, start) - 1
        offset = start - starts[row]
        spans = [(offset + mention.span[0], offset + mention.span[1]) for mention in mentions]
        found[row] |= pairs(texts[row], spans)
    return found


def _documents(rows: Sequence[Labelled]) -> dict[str, list[str]]:
    documents: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        documents[row.doc].append(row.text)
    return documents


MODEL_LABELLED = Path(__file__).with_name("model_labelled_persons.jsonl")


def plan(con: Connection, batch: Batch, night: Night) -> None:
    home, settings = batch.home, batch.home.settings_of(EvaluationSettings).evaluation
    file = home.path / Path(settings.persons_file).expanduser() if settings.persons_file else MODEL_LABELLED
    texts = [(row.doc, row.text, list(map(list, row.persons))) for row in read_labelled(home, file)]
    schema = pl.Schema({"doc": pl.String(), "text": pl.String(), "persons": pl.List(pl.List(pl.Int64))})
    pl.DataFrame(texts, schema, orient="row").write_parquet(batch.plan_file("texts"))
    labelled = file.name if settings.persons_file else "the model-labelled set"
    job = {
        "subject": f"{labelled}, read as {settings.persons_collection}"
        if settings.persons_collection
        else labelled,
        "basis": "your labels" if settings.persons_file else "model-labelled",
        "options": _options(home, settings.persons_collection).model_dump_json(),
    }
    pl.DataFrame([job]).write_parquet(batch.plan_file("job"))


def collect(con: Connection, findings: Findings) -> str:
    (job,) = records(con, "FROM planned_job")
    subject, basis = job["subject"], job["basis"]
    rows = [
        Labelled(doc, text, [(start, end) for start, end in spans])
        for doc, text, spans in con.execute("FROM planned_texts").fetchall()
    ]
    extractor = Extractor(ExtractOptions.model_validate_json(job["options"]))
    sentences = [f"Scored on {counted(len(rows), 'text')} of {subject}."]
    true_pairs = [pairs(row.text, row.persons) for row in rows]
    for unit, found in (
        ("name", score(found_names(rows, extractor), (names(row.text, row.persons) for row in rows))),
        ("pair", score(extracted_pairs(rows, extractor), true_pairs)),
    ):
        if not found.true:
            findings.missing(
                "No text has two labelled names with at most three words between them, so pairs are not "
                "scored. Add some that do.",
                subject,
            )
            continue
        for ratio, of in (("precision", found.claimed), ("recall", found.true)):
            findings.share(subject, f"{unit}_{ratio}", found.right, of, basis=basis, simulated=False)
        findings.metric(subject, f"{unit}_f1", found.f1, basis=basis, simulated=False)
        sentences.append(
            f"Of {counted(found.true, unit)}, {found.right:,} were found, along with "
            f"{counted(found.claimed - found.right, 'false one')} (F1 {found.f1:.2f})."
        )
    if parted := sum(_parted(row.text, theirs) for row, theirs in zip(rows, true_pairs, strict=True)):
        findings.missing(
            f"A sentence seems to end between the names of {counted(parted, 'labelled pair')}. Extraction "
            "makes no such pair, so each counts as missed. Give every sentence a row of its own.",
            subject,
        )
    if basis == "model-labelled":
        findings.missing(
            "A language model wrote and labelled these English sentences, so they say little about your "
            "archives. Label some of your own texts, and name the file in `evaluation: persons_file`.",
            subject,
        )
    return " ".join(sentences)


def _parted(text: str, labelled: set[Pair]) -> int:
    ends = [end for _, end in split_sentences(text)] if labelled else []
    return sum(bisect_right(ends, first[0]) != bisect_right(ends, second[0]) for first, second in labelled)


def _options(home: Home, name: str | None) -> ExtractOptions:
    if name is None:
        return ExtractOptions()
    settings = home.settings_of(PeopleSettings)
    if not (collection := settings.named(name)):
        known = ", ".join(each.name for each in settings.collections) or "none"
        raise InputError(f"`persons_collection` is {name!r}. Collections in {home.settings_file}: {known}.")
    file = collection.names_file
    listed = read_name_list(home.path / Path(file).expanduser()) if file else ()
    return ExtractOptions(accurate=collection.accurate, names=listed, names_only=collection.names_only)
