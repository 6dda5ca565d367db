"""Rounds that are killed lose no event and store none twice."""

import random
import signal
import time

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions, run_round
from crowdtrace.features.deletions.stream import collect
from crowdtrace.platforms.bluesky import streams
from tests.forking import FORKING
from tests.processes import die_after_call, exit_code
from tests.simulation import source_on
from tests.support import configure, query

pytestmark = pytest.mark.slow

_MOMENTS = {
    "after some of the rows": "crowdtrace.pipeline.journal.Journal.append",
    "before the labels": "crowdtrace.features.deletions.stream.collect._CatchUp._save_events",
    "before sealing": "crowdtrace.pipeline.journal.Journal.write_rows",
    "after the audit": "crowdtrace.pipeline.runner.audit",
    "after the commit": "crowdtrace.pipeline.runner.record",
}


def round_that_dies(path, moment):
    streams.SILENCE_SECONDS, collect._EVENTS_PER_ENTRY = 0.3, 2
    # The first call may be for the batch that the last kill left.
    die_after_call(_MOMENTS[moment], 1 if "labels" in moment else 2)
    list(run_round(Home(path), WatchOptions(poll_all=True)))


def test_a_kill_in_each_step_loses_and_doubles_nothing(home, world, sandbox, paper):
    world.post(paper, "Stays", utc_now())
    sandbox.streams.start(utc_now)
    source = source_on(sandbox, paper, watch=True, stream_url=sandbox.stream_url)
    configure(home, sources=[source], allow_private_addresses=True, quality={"deleted_share": 1})
    list(run_round(Home(home.path), WatchOptions(poll_all=True)))
    gone = []
    for moment in random.Random(0).sample(list(_MOMENTS), len(_MOMENTS)):
        for number in range(3):
            gone.append(world.post(paper, f"{moment} {number}", utc_now()))
            time.sleep(0.01)
            world.delete(gone[-1])
        process = FORKING.Process(target=round_that_dies, args=(home.path, moment))
        process.start()
        assert exit_code(process) == -signal.SIGKILL
    list(run_round(Home(home.path), WatchOptions(poll_all=True)))
    found = query(home, "SELECT post_id, text, timed_by FROM deletions JOIN posts USING (post_id) ORDER BY 1")
    assert found == [(post.uri, post.text, "stream") for post in gone]
    assert query(home, "SELECT count(*) FROM stream_events") == [(2 * len(gone),)]
    assert query(home, "FROM stream_gaps") == query(home, "FROM post_edits") == []
