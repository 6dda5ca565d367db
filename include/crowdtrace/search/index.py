"""Keeping the index up to date with the store. One process or thread at a time checks it or changes it."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout
from tantivy import Index, Searcher

from crowdtrace.core.errors import StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.search.changes import (
    Changes,
    CommentChanges,
    OtherStoreError,
    find_changes,
    find_comment_changes,
)
from crowdtrace.search.documents import DIGEST_FIELD, Entry, key_of, open_index, to_document, with_keys
from crowdtrace.search.marker import read_marker, remove_marker, store_stamp, write_marker

log = logging.getLogger(__name__)

# The index has copies of their content.
INDEXED_TABLES = ("posts", "comments", "post_tags", "post_links")

_WRITER_BYTES = 256_000_000
_WRITER_THREADS = 2
# Inside the folder of the posts' index, so that whatever clears that index clears the comments' too.
_COMMENTS = "comments"


def update_index(home: Home, rebuild: bool = False) -> int:
    """Catch up with the store, or start again from nothing. Return the number of posts in the index."""
    return current_searcher(home, rebuild).num_docs


def refresh_index(home: Home) -> None:
    """For a change to the store that no batch made. A home that has no index is not given one."""
    if (home.path / "search").exists():
        update_index(home, rebuild=True)


def current_searcher(home: Home, rebuild: bool = False) -> Searcher:
    """A view of the store's posts as they are now. It keeps its files open, so later updates leave it be."""
    with _locked(home):
        return _update(home, home.folder("search"), rebuild)


def current_searchers(home: Home) -> list[Searcher]:
    """Views of the posts and of the comments. The comments are indexed only once someone asks for them."""
    with _locked(home):
        posts = _update(home, home.folder("search"))
        return [posts, _update(home, home.folder("search", _COMMENTS))]


def _update(home: Home, folder: Path, rebuild: bool = False) -> Searcher:
    searcher = None if rebuild else _reuse(home, folder)
    return searcher or _build(home, folder)


@contextmanager
def _locked(home: Home) -> Iterator[None]:
    wait_seconds = home.settings.store_wait_seconds
    lock = FileLock(home.folder("locks") / "search")
    with ExitStack() as held:
        try:
            with show_progress(lambda: "Waiting for another step, which is updating the search index."):
                held.enter_context(lock.acquire(wait_seconds, poll_interval=0.01))
        except Timeout as error:
            raise StoreError(
                f"Another step is still updating the search index after {wait_seconds:g} seconds. Try again."
            ) from error
        yield


def _reuse(home: Home, folder: Path) -> Searcher | None:
    marker = read_marker(folder)
    if marker is None:
        return None
    try:
        index = open_index(folder)
    except (ValueError, OSError):
        return None
    if marker.store and marker.store == store_stamp(home):
        return index.searcher()
    with suppress(OtherStoreError):
        return _catch_up(home, folder, index, from_nothing=False)
    return None


def _build(home: Home, folder: Path) -> Searcher:
    log.info("Building the search index%s.", " of the comments" if folder.name == _COMMENTS else "")
    remove_marker(folder)
    # The folder itself stays, as it may be a link to a larger disk.
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    try:
        return _catch_up(home, folder, open_index(folder, create=True), from_nothing=True)
    except OtherStoreError as error:
        raise StoreError("The store was replaced while its search index was built. Try again.") from error


def _catch_up(home: Home, folder: Path, index: Index, *, from_nothing: bool) -> Searcher:
    # Always the same folder, so that the next update removes what a killed one left.
    work = folder / "work"
    find = find_comment_changes if folder.name == _COMMENTS else find_changes
    while True:
        work.mkdir(exist_ok=True)
        try:
            changes = find(home, folder, work, from_nothing=from_nothing)
            _apply(index, changes)
            searcher, is_current = index.searcher(), changes.parts <= 1
            # No batch removes a post, so this is what notices that one was erased.
            if is_current and searcher.num_docs != changes.stored:
                raise OtherStoreError
            changes.keep_lists()
            write_marker(folder, changes.stamp if is_current else None)
        finally:
            shutil.rmtree(work)
        if is_current:
            return searcher
        from_nothing = False


def _apply(index: Index, changes: Changes | CommentChanges) -> None:
    before = index.searcher()
    compared = (_compare(before, chunk) for chunk in changes.entries())
    chunks = ((outdated, new) for outdated, new in compared if new)
    done = 0
    with show_progress(lambda: f"Updating the search index: {done:,} texts so far."):
        first = next(chunks, None)
        if first is None:
            return
        try:
            writer = index.writer(_WRITER_BYTES, _WRITER_THREADS)
            try:
                for outdated, new in chain([first], chunks):
                    # The writer keeps each delete in memory, so only replaced documents get one.
                    if outdated:
                        writer.delete_documents_by_query(with_keys(outdated))
                    for entry in new:
                        writer.add_document(to_document(entry))
                    done += len(new)
                writer.commit()
            finally:
                # This also gives up tantivy's own lock, which a kept traceback would otherwise hold.
                writer.wait_merging_threads()
        except ValueError as error:
            raise StoreError(f"Cannot write the search index: {error}") from error
    index.reload()


def _compare(searcher: Searcher, entries: list[Entry]) -> tuple[list[str], list[Entry]]:
    """The keys of the documents that these entries replace, and the entries that the index lacks."""
    hits = searcher.search(with_keys([entry.key for entry in entries]), len(entries), count=False).hits
    addresses = [address for _, address in hits]
    indexed = dict(zip(searcher.fast_field_values(DIGEST_FIELD, addresses), addresses, strict=True))
    current = {entry.digest for entry in entries}
    outdated = [key_of(searcher.doc(address)) for digest, address in indexed.items() if digest not in current]
    return outdated, [entry for entry in entries if entry.digest not in indexed]
