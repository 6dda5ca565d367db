"""Reading pieces on every core."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import psutil

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.people.archives.job import Job
from crowdtrace.features.people.archives.pieces import Piece, PieceRead, read_piece

# Starting processes takes longer than reading this much.
_WORTH_PROCESSES_BYTES = 2**22

# A process gets its job once, as a list of names can be large.
_job: Job


@contextmanager
def piece_reader(job: Job, pieces: list[Piece]) -> Iterator[Callable[[Piece], PieceRead]]:
    """Begin on all the pieces, and yield a function that waits for one of them, or reads another."""
    count = min(job.processes or _cores(), len(pieces))
    small = sum(piece.end - piece.start for piece in pieces) < _WORTH_PROCESSES_BYTES
    # The transformer spreads its own work over the cores, and a copy for each would fill the memory.
    if count <= 1 or (not job.processes and (small or job.extraction.accurate)):
        yield partial(read_piece, job)
        return
    # Forking is unsafe beside the threads of DuckDB and Airflow.
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _begin, (job,))
    try:
        begun = {piece: pool.submit(_read, piece) for piece in pieces}
        yield lambda piece: (begun.get(piece) or pool.submit(_read, piece)).result()
    except BrokenExecutor as error:
        raise CrowdtraceError(
            "A process that was reading archives died, perhaps for lack of memory. What was read is kept: "
            "run again, with fewer `processes`."
        ) from error
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def _begin(job: Job) -> None:
    global _job
    _job = job
    # Reading makes few cycles, and the model's objects are many to search.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The deletion watch and the pages must not wait for a core.
    os.nice(5)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _read(piece: Piece) -> PieceRead:
    return read_piece(_job, piece)
