"""A web crawl's folder of WARC files: one run writes to it at a time, on whichever machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import Timeout

from crowdtrace.core.deployment import ConfirmLock, Mirror
from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch


def crawl_lock(home: Home, name: str) -> AbstractContextManager[ConfirmLock]:
    """Raises `Timeout` instead of waiting."""
    return home.deployment.lock("crawls", name.casefold(), wait=False)


@contextmanager
def crawling(home: Home, name: str, crawl_id: str) -> Iterator[None]:
    """Hold a crawl's folder, with all that any machine has fetched for it."""
    with crawl_lock(home, name) as confirm_lock:
        mirror = _mirror(home, name, crawl_id)
        mirror.pull()
        try:
            with mirror.pushing(confirm_lock, ["*"]):
                yield
        finally:
            mirror.push(confirm_lock)


def upload_crawl(home: Home, name: str, crawl_id: str) -> None:
    """Let a worker go on with what the home has of a crawl. A running crawl is uploaded already."""
    if home.deployment.has_workers:
        with suppress(Timeout), crawling(home, name, crawl_id):
            pass


def download_crawl(home: Home, name: str) -> None:
    """Fetch what workers have crawled under this name. A running crawl does so when it is published."""
    if mirrors := _mirrors(home, name):
        with suppress(Timeout), crawl_lock(home, name):
            for mirror in mirrors:
                mirror.pull()


def unshare_if_finished(home: Home, name: str) -> None:
    """Move a crawl that no run needs any more from the staging area to the home."""
    if _mirrors(home, name):
        with suppress(Timeout), crawl_lock(home, name):
            planned = {(b.manifest.stage, b.manifest.source.casefold()) for b in Batch.unfinished(home)}
            if ("webcrawl", name.casefold()) not in planned:
                for mirror in _mirrors(home, name):
                    mirror.pull()
                    mirror.remove()


def stop_sharing(home: Home, name: str) -> None:
    for mirror in _mirrors(home, name):
        mirror.remove()


def _mirrors(home: Home, name: str) -> list[Mirror]:
    # A name that a user typed becomes part of a path only if the staging area lists it.
    if name.casefold() not in home.deployment.mirror_names("_crawls"):
        return []
    return [_mirror(home, name, id_) for id_ in home.deployment.mirror_names(f"_crawls/{name.casefold()}")]


def _mirror(home: Home, name: str, crawl_id: str) -> Mirror:
    place = f"crawls/{name.casefold()}/{crawl_id}"
    # The frontier is rebuilt from the WARC files.
    return home.deployment.mirror(f"_{place}", home.path / place, private=".frontier.*")
