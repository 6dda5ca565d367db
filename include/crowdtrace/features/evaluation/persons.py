"""The `persons` study: how well names, and pairs of names, are found in labelled text."""

from bisect import bisect_right
from pathlib import Path

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.persons_labels import read_labelled
from crowdtrace.features.evaluation.persons_scoring import (
    Labelled,
    Pair,
    extracted_pairs,
    found_names,
    names,
    pairs,
    score,
)
from crowdtrace.features.evaluation.settings import EvaluationSettings
from crowdtrace.features.evaluation.study import Findings, Night
from crowdtrace.features.people.names.extract import ExtractOptions, Extractor
from crowdtrace.features.people.names.name_list import read_name_list
from crowdtrace.features.people.names.sentences import split_sentences
from crowdtrace.features.people.settings import PeopleSettings
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, records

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
    collections = home.settings_of(PeopleSettings).collections
    for collection in collections:
        if collection.name.casefold() == name.casefold():
            file = collection.names_file
            listed = read_name_list(home.path / Path(file).expanduser()) if file else ()
            return ExtractOptions(
                accurate=collection.accurate, names=listed, names_only=collection.names_only
            )
    known = ", ".join(collection.name for collection in collections) or "none"
    raise InputError(f"`persons_collection` is {name!r}. Collections in {home.settings_file}: {known}.")
