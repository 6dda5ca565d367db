"""Terminal output: progress lines, and escaping what could move the cursor, recolour or reorder text."""

import json
import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO, cast

# Controls, overrides of the writing direction, and surrogates, which a stream may write as raw bytes.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_IN_LINES = re.compile(f"[{_UNSAFE}]")
_IN_ONE_LINE = re.compile(rf"[\t\n{_UNSAFE}]")

log = logging.getLogger(__name__)


def printable(text: str) -> str:
    """For a value that must stay on its line."""
    return _IN_ONE_LINE.sub(_escape, text)


def printable_lines(text: str) -> str:
    return _IN_LINES.sub(_escape, text)


def printable_json(text: str) -> str:
    """JSON's own escapes, so the text reads back the same. `json.dumps` leaves those above U+001F raw."""
    return _IN_LINES.sub(lambda found: json.dumps(found[0])[1:-1], text)


def escape_output() -> None:
    """Escape all that this process prints, tracebacks included. A pipe may end in a terminal too."""
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            setattr(sys, name, _EscapingStream(stream))


def escape_log_records() -> None:
    """For a process whose log handlers are another program's, such as an Airflow task."""
    make_record = logging.getLogRecordFactory()

    def escaped(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        if (record.name or "").startswith("crowdtrace"):
            record.msg, record.args = printable_lines(record.getMessage()), ()
        return record

    logging.setLogRecordFactory(escaped)


def unescaped_stdout() -> TextIO:
    """For data that another program is to read as it is."""
    return cast(TextIO, getattr(sys.stdout, "unescaped", sys.stdout))


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(printable_lines(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        # Given the bytes below an ASCII stream, click would write to them directly.
        if name == "buffer":
            raise AttributeError(name)
        return getattr(self.unescaped, name)


def _escape(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


@contextmanager
def show_progress(describe: Callable[[], str], every_seconds: float = 3) -> Iterator[None]:
    """Log `describe()` for as long as the block runs, less often as time goes on."""
    finished = threading.Event()

    def report() -> None:
        pause = every_seconds
        while not finished.wait(pause):
            log.info("%s", describe())
            pause = min(pause * 1.2, 60)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Gather the warnings that this thread logs in the block, for a page that has no terminal."""
    noted: list[str] = []
    thread, logger = threading.get_ident(), logging.getLogger("crowdtrace")

    class Noter(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                noted.append(record.getMessage())

    logger.addHandler(handler := Noter(logging.WARNING))
    try:
        yield noted
    finally:
        logger.removeHandler(handler)
