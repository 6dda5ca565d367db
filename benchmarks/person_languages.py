"""Measure the default finder in each of its languages, and its speed against the release before it.

Each sentence of a `-measure` file is a document of its own, and no language is given. The figures that the
People page shows are these: after training, store them with --write.

For speed, give the Python of an installation of release 0.1.0 as --earlier-python or
$CROWDTRACE_EARLIER_PYTHON. Both get the same texts, and CPU time is compared.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from resiliparse.extract.html2text import extract_plain_text
from warcio import ArchiveIterator

from benchmarks.person_names import read_rows
from crowdtrace.features.evaluation.persons import found_names, names, score
from crowdtrace.features.evaluation.persons_labels import Labelled
from crowdtrace.features.people.languages import FIGURES_FILE, Figures
from crowdtrace.features.people.names.extract import ExtractOptions, Extractor
from crowdtrace.features.people.names.identify import identify

# The least F1 and precision.
TARGETS = {"de": (0.78, 0.85), "es": (0.87, 0.85), "fr": (0.86, 0.85), "pt": (0.86, 0.85), "zh": (0.68, 0.8)}
LEAST_SPEED = {"en": 1, "de": 2 / 3}
SETS = {
    "en": ("world news", "labelled by people"),
    "de": ("GermEval 2014", "labelled by people"),
    "es": ("WikiNEuRal", "labelled by a program"),
    "fr": ("WikiNEuRal", "labelled by a program"),
    "pt": ("Universal NER", "labelled by people"),
    "zh": ("Universal NER and Weibo NER", "labelled by people"),
}

# Each page is read once, as in a real run, so no cache of words has seen it. Loading the models is not timed.
_TIMED = """
import gc, importlib, json, sys, time
module = importlib.import_module(sys.argv[1])
extractor, texts = module.Extractor(module.ExtractOptions()), json.load(open(sys.argv[2]))
extractor.extract("Ada Lovelace met Charles Babbage. They wrote to Mr. Faraday, and he wrote back.")
extractor.extract("Gestern hat Clara Schumann mit Johannes Brahms gesprochen. Es ging um die Sinfonie.")
gc.collect()
for text in texts:
    started = time.process_time()
    extractor.extract(text)
    print(time.process_time() - started)
"""


def measure(data: Path, language: str) -> Figures:
    if language == "en":
        rows = read_rows(data, "newswire")
    else:
        with gzip.open(data / "persons" / "languages" / f"{language}-measure.jsonl.gz", "rb") as lines:
            rows = [Labelled(row["doc"], row["text"], row["persons"]) for row in map(json.loads, lines)]
    found = found_names(rows, Extractor(ExtractOptions()))
    return Figures(*SETS[language], *score(found, (names(row.text, row.persons) for row in rows)))


def pages_in(data: Path, language: str) -> list[str]:
    bodies = [gzip.decompress(file.read_bytes()) for file in sorted((data / "blogrolls").glob("*.html.gz"))]
    for name in ("news-pages", "news-pages-heavy", "news-languages"):
        with (data / "archives" / f"{name}.warc.gz").open("rb") as stream:
            bodies += (each.content_stream().read() for each in ArchiveIterator(stream) if each.http_headers)
    texts = (extract_plain_text(body.decode(errors="replace")) for body in bodies)
    return [text for text in texts if identify(text.splitlines()).language == language]


def speed_ratio(texts: list[str], earlier_python: str, rounds: int) -> float:
    """Pages per CPU-second, now over before. Each page counts with its best round."""
    releases = (
        (earlier_python, "crowdtrace.persons._extract"),
        (sys.executable, "crowdtrace.features.people.names.extract"),
    )
    with TemporaryDirectory() as folder:
        file = Path(folder) / "texts.json"
        file.write_text(json.dumps(texts))
        seconds = [
            [
                subprocess.check_output([python, "-B", "-c", _TIMED, module, file], cwd=folder).split()
                for python, module in releases
            ]
            for _ in range(rounds)
        ]
    before, now = np.array(seconds, float).min(axis=0).mean(axis=1).tolist()
    before, now = before * 1000, now * 1000
    print(
        f"  {len(texts)} pages: {before:.2f} ms each before, {now:.2f} now, {before / now:.2f} times as fast"
    )
    print(f"  {now * 1000 * len(texts) / sum(map(len, texts)):.2f} µs for each character now")
    return float(before / now)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["names", "speed"])
    parser.add_argument("--write", action="store_true", help="store the figures in the package")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--earlier-python", default=os.environ.get("CROWDTRACE_EARLIER_PYTHON"))
    arguments = parser.parse_args()
    data = Path(os.environ.get("CROWDTRACE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not data.is_dir():
        sys.exit(f"The reference data is not at {data}; set CROWDTRACE_TEST_DATA.")
    missed = []
    if arguments.only != "speed":
        figures = {language: measure(data, language) for language in SETS}
        for language, own in figures.items():
            print(f"{language}: precision {own.precision:.3f}, recall {own.recall:.3f}, F1 {own.f1:.3f}")
            least_f1, least_precision = TARGETS.get(language, (0, 0))
            if own.f1 < least_f1 or own.precision < least_precision:
                missed.append(f"F1 {least_f1} with precision {least_precision} in {language}")
        if arguments.write:
            stored = {language: own._asdict() for language, own in figures.items()}
            FIGURES_FILE.write_text(json.dumps(stored, indent=2) + "\n")
    for language, least in LEAST_SPEED.items() if arguments.only != "names" else ():
        print(f"Speed in {language}:", flush=True)
        if not arguments.earlier_python:
            print("  not measured, as there is no --earlier-python")
        elif speed_ratio(pages_in(data, language), arguments.earlier_python, arguments.rounds) < least:
            missed.append(f"{least:.2f} times the earlier speed in {language}")
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
