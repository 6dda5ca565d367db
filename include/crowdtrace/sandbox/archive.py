"""A year of an invented town's news, as a web archive: a primary, a strike, a campaign and an election."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from io import BytesIO
from pathlib import Path

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

WINNER, LOSER, RIVAL, DEPUTY = "Helen Marwick", "Thomas Brandreth", "Daniel Okoro", "Laura Penhale"
_AIDES = ("Peter Lindqvist", "Maria Castell", "James Whitlow")
_BACKERS = ("Robert Ashgrove", "Susan Tolliver", "George Haldane")
_DOCKERS = ("Anna Kowal", "Michael Dunmore", "Carlos Ibarra", "Alice Fenwick")
_COUNCIL = ("David Renshaw", "Emma Sandoval", "Richard Amory")

_QUARRELS = ("debated", "criticised", "attacked", "argued with")
_MEETINGS = ("met", "thanked", "praised", "campaigned with", "spoke with")
_PLACES = ("the town hall", "the fish market", "the old ferry pier", "the public library", "the bus depot")
_SUBJECTS = ("the harbour plan", "bus fares", "the school budget", "the night market", "the sea wall")
_DAYS_TO_RECRAWL = timedelta(days=9)


@dataclass(frozen=True)
class Thread:
    """Between these days, someone of one group is now and then named with someone of the other."""

    ones: tuple[str, ...]
    others: tuple[str, ...]
    patterns: tuple[str, ...]
    first: date
    last: date
    a_week: float


_START, _PRIMARY, _TICKET = date(2012, 1, 2), date(2012, 4, 24), date(2012, 8, 20)
_ELECTION, _END = date(2012, 11, 6), date(2012, 12, 21)
THREADS = (
    Thread((WINNER,), (RIVAL,), _QUARRELS, _START, _PRIMARY, 3),
    Thread((WINNER,), (LOSER,), _QUARRELS, _PRIMARY, _ELECTION, 3),
    Thread((LOSER,), (DEPUTY,), _MEETINGS, _TICKET, _ELECTION, 3),
    Thread((WINNER, *_AIDES), _AIDES, _MEETINGS, _START, _END, 2),
    Thread((LOSER, *_BACKERS), _BACKERS, _MEETINGS, date(2012, 3, 1), _ELECTION, 2.5),
    Thread((DEPUTY,), _BACKERS, _MEETINGS, _TICKET, _ELECTION, 1),
    Thread((RIVAL,), _DOCKERS[:2], _MEETINGS, _START, _PRIMARY, 1),
    Thread(_DOCKERS, _DOCKERS, _MEETINGS, date(2012, 5, 14), date(2012, 8, 10), 5),
    Thread((WINNER, LOSER), _DOCKERS[:1], _QUARRELS, date(2012, 6, 11), date(2012, 8, 10), 1),
    Thread((WINNER, *_COUNCIL), _COUNCIL, _MEETINGS, _ELECTION, _END, 7),
)


def write_archive(file: Path) -> None:
    """A page a day, of which every fifth is captured again later. The pages are the same every time."""
    rng = random.Random(0)
    with file.open("wb") as stream:
        writer = WARCWriter(stream, gzip=True)
        for number in range((_END - _START).days):
            day = _START + timedelta(days=number)
            paragraphs = "".join(f"<p>{sentence}</p>" for sentence in _news(day, rng))
            page = f"<html><body><p>This page is simulated, and its people are invented.</p>{paragraphs}"
            for captured in (day, day + _DAYS_TO_RECRAWL)[: 1 if number % 5 else 2]:
                record = writer.create_warc_record(
                    f"https://harbour-gazette.sandbox.test/{day:%Y/%m/%d}",
                    "response",
                    payload=BytesIO(page.encode()),
                    length=len(page.encode()),
                    warc_headers_dict={"WARC-Date": f"{captured}T18:00:00Z"},
                    http_headers=StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1"),
                )
                writer.write_record(record)


def _news(day: date, rng: random.Random) -> Iterator[str]:
    for thread in THREADS:
        if thread.first <= day < thread.last and rng.random() < thread.a_week / 7:
            one = rng.choice(thread.ones)
            other = rng.choice([name for name in thread.others if name != one])
            # A third name lowers the weight, and stands too far off to make a pair.
            witness = rng.choice([name for name in _COUNCIL if name not in (one, other)])
            aside = f", according to a note by {witness}" if rng.random() < 0.25 else ""
            yield (
                f"On {day.day} {day:%B}, {one} {rng.choice(thread.patterns)} {other} "
                f"at {rng.choice(_PLACES)}, where the talk was of {rng.choice(_SUBJECTS)}{aside}."
            )
