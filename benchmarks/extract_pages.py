"""Extract co-mentions from real news pages, and compare with reading them alone and with a spaCy pipeline.

Per CPU-second, collecting (from the file to the sealed batch) must do a third of the pages of warcio and
resiliparse alone, and 50 times those of warcio, BeautifulSoup and spaCy. Two processes must give 1.7 times
one, on an idle machine. No process may pass 1 GB at ten times the input.

The spaCy pipeline needs an environment of its own, with warcio, beautifulsoup4, lxml, spacy and
en_core_web_sm. Give its Python as --peer-python or $CROWDTRACE_PEER_PYTHON.
"""

import argparse
import os
import statistics
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from warcio import ArchiveIterator, WARCWriter

from benchmarks.support.process import CROWDTRACE, run_process

LEAST_SHARE_OF_READING = 1 / 3
LEAST_TIMES_PEER = 50
LEAST_SPEEDUP = 1.7
MOST_PEAK_GB = 1

DATA = Path(os.environ.get("CROWDTRACE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
NEWS = DATA / "archives" / "news-pages.warc.gz"

# Each runs in a new process, and keeps nothing from one page for the next. Loading models is not timed.
_READ_ONLY = """
import sys, time
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding
from warcio import ArchiveIterator
started, pages = time.process_time(), 0
for record in ArchiveIterator(open(sys.argv[1], "rb")):
    content = record.content_stream().read()
    extract_plain_text(bytes_to_str(content, detect_encoding(content)))
    pages += 1
print(pages, time.process_time() - started)
"""
_PEER = """
import itertools, sys, time, bs4, spacy, warcio
nlp = spacy.load("en_core_web_sm")
started, pages = time.process_time(), 0
for record in itertools.islice(warcio.ArchiveIterator(open(sys.argv[1], "rb")), 0, None, 7):
    text = bs4.BeautifulSoup(record.content_stream().read(), "lxml").get_text(" ")
    [[name for name in sentence.ents if name.label_ == "PERSON"] for sentence in nlp(text).sents]
    pages += 1
print(pages, time.process_time() - started)
"""
_COLLECT = """
import sys, tempfile, time, pathlib
from crowdtrace.core.home import Home
from crowdtrace.features.people.archives import collect_files, collect_index, rows
from crowdtrace.features.people.stages import EXTRACT
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.stage import Run
with tempfile.TemporaryDirectory() as folder:
    home, options = Home(pathlib.Path(folder)), EXTRACT.options(paths=[sys.argv[1]], processes=sys.argv[2])
    batch, clock = runner.plan(EXTRACT, home, Run("run", options)).batches[0], getattr(time, sys.argv[3])
    rows.extractor_for(EXTRACT.job(batch).extraction).extract("Ada Lovelace met Charles Babbage.")
    started = clock()
    runner.collect(batch)
    print(batch.seal.row_counts["captures"], clock() - started)
"""


def pages_per_second(script: str, *arguments: object, python: str = sys.executable) -> float:
    printed = subprocess.check_output([python, "-c", script, *map(str, arguments)], text=True)
    pages, seconds = map(float, printed.split())
    return pages / seconds


def repeat_news(file: Path, times: int) -> Path:
    """Each copy has URLs of its own, so that none is left out as a repeat."""
    once = BytesIO()
    with NEWS.open("rb") as news:
        for record in ArchiveIterator(news):
            record.rec_headers.replace_header("WARC-Target-URI", f"http://copy.test/{once.tell()}")
            WARCWriter(once, gzip=False).write_record(record)
    with file.open("wb") as repeated:
        writer = WARCWriter(repeated)
        for copy in range(times):
            once.seek(0)
            for record in ArchiveIterator(once):
                url = record.rec_headers.get_header("WARC-Target-URI")
                record.rec_headers.replace_header("WARC-Target-URI", f"{url}/{copy}")
                writer.write_record(record)
    return file


def check_speed(folder: Path, rounds: int) -> bool:
    file, shares = repeat_news(folder / "speed.warc.gz", 10), []
    for _ in range(rounds):
        alone, ours = pages_per_second(_READ_ONLY, file), pages_per_second(_COLLECT, file, 1, "process_time")
        shares.append(ours / alone)
        print(f"  pages per CPU-second: reading alone {alone:.0f}, collecting {ours:.0f}", flush=True)
    share = statistics.median(shares)
    print(f"  median share: {share:.2f} (at least {LEAST_SHARE_OF_READING:.2f})")
    return share >= LEAST_SHARE_OF_READING


def check_peer(folder: Path, python: str) -> bool:
    peer = pages_per_second(_PEER, NEWS, python=python)
    ours = pages_per_second(_COLLECT, repeat_news(folder / "peer.warc.gz", 10), 1, "process_time")
    print(f"  pages per CPU-second: spaCy {peer:.2f} (on every seventh page), collecting {ours:.0f}")
    print(f"  {ours / peer:.0f} times (at least {LEAST_TIMES_PEER})")
    return ours / peer >= LEAST_TIMES_PEER


def check_processes(folder: Path, copies: int) -> bool:
    file = repeat_news(folder / "large.warc.gz", copies)
    load = os.getloadavg()[0]
    one, two = (pages_per_second(_COLLECT, file, processes, "perf_counter") for processes in (1, 2))
    print(f"  pages per second of one file: {one:.0f} with one process, {two:.0f} with two")
    print(f"  {two / one:.2f} times (at least {LEAST_SPEEDUP}); load average before: {load:.1f}")
    return two / one >= LEAST_SPEEDUP


def check_memory(folder: Path) -> bool:
    for copies in (1, 10):
        file = repeat_news(folder / f"{copies}.warc.gz", copies)
        # With one process, that one reads, audits and publishes.
        cost = run_process(CROWDTRACE, "--home", folder / f"home{copies}", "extract", file, "--processes=1")
        print(f"  the whole command at {copies} times the input: {cost}, {cost.peak_gb:.2f} GB", flush=True)
    return cost.peak_gb < MOST_PEAK_GB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "peer", "processes", "memory"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=30, help="of the pages, for comparing processes")
    parser.add_argument("--peer-python", default=os.environ.get("CROWDTRACE_PEER_PYTHON"))
    arguments = parser.parse_args()
    if not NEWS.exists():
        sys.exit(f"There is no {NEWS}. Set CROWDTRACE_TEST_DATA.")
    if arguments.only == "peer" and not arguments.peer_python:
        parser.error("give --peer-python")
    passed = []
    with TemporaryDirectory() as folder:
        checks = {
            "speed": lambda: check_speed(Path(folder), arguments.rounds),
            "peer": lambda: check_peer(Path(folder), arguments.peer_python),
            "processes": lambda: check_processes(Path(folder), arguments.copies),
            "memory": lambda: check_memory(Path(folder)),
        }
        for name in [arguments.only] if arguments.only else checks:
            print(f"{name}:", flush=True)
            if name == "peer" and not arguments.peer_python:
                print("  not measured, as there is no --peer-python")
            else:
                passed.append(checks[name]())
    if not all(passed):
        sys.exit("A limit was missed.")


if __name__ == "__main__":
    main()
