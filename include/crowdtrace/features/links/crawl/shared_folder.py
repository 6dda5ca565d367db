"""A web crawl's folder of WARC files: one run writes to it at a time, on whichever machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from filelock import Timeout

from crowdtrace.core.home import Home
from crowdtrace.core.locks import Confirm, holding
from crowdtrace.pipeline.batch import Batch

if TYPE_CHECKING:
    from crowdtrace.cluster.mirror import Mirror


def crawl_lock(home: Home, name: str) -> AbstractContextManager[Confirm]:
    """It raises `Timeout` instead of waiting."""
    return holding(home, "crawls", name.casefold(), wait=False)


@contextmanager
def crawling(home: Home, name: str, crawl_id: str) -> Iterator[None]:
    """Hold a crawl's folder, with all that any machine has fetched for it."""
    with crawl_lock(home, name) as confirm_lock:
        if home.cluster is None:
            yield
            return
        mirror = _mirror(home, name, crawl_id)
        mirror.pull()
        try:
            with mirror.pushing(confirm_lock, ["*"]):
                yield
        finally:
            mirror.push(confirm_lock)


def lend(home: Home, name: str, crawl_id: str) -> None:
    """Let a worker go on with what the home has of a crawl. One that is under way is lent already."""
    if home.cluster:
        with suppress(Timeout), crawling(home, name, crawl_id):
            pass


def bring_home(home: Home, name: str) -> None:
    """Fetch what workers have crawled under this name. A run that is still at it brings its own."""
    if lent := _lent(home, name):
        with suppress(Timeout), crawl_lock(home, name):
            for mirror in lent:
                mirror.pull()


def take_back(home: Home, name: str) -> None:
    """Clear the staging area of a crawl that no run needs any more."""
    if home.cluster:
        with suppress(Timeout), crawl_lock(home, name):
            planned = {(b.manifest.stage, b.manifest.source.casefold()) for b in Batch.unfinished(home)}
            if ("webcrawl", name.casefold()) not in planned:
                for mirror in _lent(home, name):
                    mirror.pull()
                    mirror.remove()


def stop_sharing(home: Home, name: str) -> None:
    for mirror in _lent(home, name):
        mirror.remove()


def _lent(home: Home, name: str) -> list["Mirror"]:
    if home.cluster is None:
        return []
    from crowdtrace.cluster.exchange import Exchange

    exchange = Exchange.of(home)
    if name.casefold() not in exchange.names("_crawls"):
        return []
    return [_mirror(home, name, crawl_id) for crawl_id in exchange.names(f"_crawls/{name.casefold()}")]


def _mirror(home: Home, name: str, crawl_id: str) -> "Mirror":
    from crowdtrace.cluster.exchange import Exchange
    from crowdtrace.cluster.mirror import Mirror

    place = f"crawls/{name.casefold()}/{crawl_id}"
    # The frontier is rebuilt from the WARC files.
    return Mirror(Exchange.of(home), f"_{place}", home.path / place, private=".frontier.*")
