"""A collection gives way only to a successor that is whole."""

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.people.archives import plan, rows
from crowdtrace.features.people.collections import drop_collection
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import decide
from tests.features.people.archives.warcs import extract, page, pages_in, write
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.support import query

pytestmark = pytest.mark.slow

NEWS = "co_mentions WHERE collection = 'news'"


@pytest.fixture
def good(home, tmp_path, monkeypatch):
    """A sound file, to replace a collection that holds the page "old". Each file is a shard."""
    monkeypatch.setattr(plan, "_SHARD_FILES", 1)
    extract(home, write(tmp_path / "old.warc", [page("old")]))
    return write(tmp_path / "good.warc", [page("good")])


def names(home):
    return query(
        home,
        "SELECT name FROM collections UNION SELECT collection FROM captures UNION SELECT source FROM batches",
    )


def test_a_failed_download_leaves_the_old_collection_and_a_repeat_resumes(home, good):
    with ScriptedServer(FakeClock(), [reply(404), reply(body=page("far"))]) as server:
        asked = {"replace": True, "max_pattern_words": 2, "requests_per_second": 1000}
        with pytest.raises(CrowdtraceError, match=r"news was not replaced.*1 of 2 archives"):
            extract(home, f"{server.url}/far.warc", good, **asked)
        assert pages_in(home, NEWS) == ["old"]
        assert "news holds 2 co-mentions" in extract(home, f"{server.url}/far.warc", good, **asked)
    assert (pages_in(home), names(home)) == (["far", "good"], [("news",)])
    assert query(home, "SELECT count(*) FROM batches") == [(4,)]
    assert "Batch" not in extract(home, good, max_pattern_words=2)


def test_a_held_shard_delays_the_replacement_until_it_is_released(home, good, tmp_path):
    bad = write(tmp_path / "bad.warc", [page(str(n))[: -40 if n % 2 else None] for n in range(6)])
    with pytest.raises(CrowdtraceError, match="news was not replaced"):
        extract(home, good, bad, replace=True)
    assert pages_in(home, NEWS) == ["old"]
    [(batch_id,)] = query(home, "SELECT batch_id FROM batches WHERE state = 'held'")
    decide(Batch(home, batch_id), "released", "tester", "The rest is sound.")
    extract(home, good, bad, replace=True)
    assert pages_in(home) == ["0", "2", "4", "good"]


def test_a_replacement_that_was_cut_off_destroys_nothing_and_joins_no_other(home, good, tmp_path):
    other, read_text = write(tmp_path / "other.warc", [page("other")]), rows.read_text
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "read_text", lambda one: 1 / 0 if "other" in one.url else read_text(one))
        with pytest.raises(ZeroDivisionError):
            extract(home, good, other, replace=True)
    assert pages_in(home, NEWS) == ["old"]
    extract(home, other, replace=True)
    assert pages_in(home) == pages_in(home, NEWS) == ["other"]


def test_an_empty_successor_takes_over_only_once_the_old_collection_is_dropped(home, good):
    with pytest.raises(CrowdtraceError, match="no capture was kept"):
        extract(home, good, replace=True, since="2020-01-01")
    assert pages_in(home) == ["old"]
    drop_collection(home, "news")
    assert "news holds 0 co-mentions" in extract(home, good, replace=True, since="2020-01-01")
    assert names(home) == [("news",)]
