"""Every stage's batch has the same fate and the same follow-up, however it arrives."""

import shutil
import signal
from dataclasses import dataclass

import pytest

from crowdtrace.core.errors import BatchHeldError, CrowdtraceError, DamagedBatchError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.stage import all_stages
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from tests.features.links.crawl.sites import Site, linking
from tests.features.people.archives import warcs
from tests.forking import FORKING
from tests.net.scripted import FakeClock
from tests.privacy.erasing.traces import undeclared_in_plans
from tests.processes import die_after_call, exit_code
from tests.simulation import add_post, source_on
from tests.support import configure, finish, planned, query, record

DEAD_RUN = "command-dead"
REPORTS = ("batches", "quality_results", "dropped_records", "set_aside", "failed_rows")


@dataclass
class Sealed:
    """A home with one collected batch, and the tables before and after its publishing."""

    home: Home
    batch_id: str
    before: dict
    after: dict


def row_counts(home):
    tables = query(home, "SELECT schema_name, table_name FROM duckdb_tables()")
    counts = [f"SELECT '{t}', count(*) FROM {s}.{t}" for s, t in tables if t not in REPORTS]
    return dict(query(home, " UNION ALL ".join(counts)))


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """One home goes through all stages, and is copied whenever a batch has been collected."""
    folder, world, found = tmp_path_factory.mktemp("stages"), World(), {}
    paper = world.person("paper.test")
    posts = [add_post(world, paper, likes=2, comments=1) for _ in range(3)]
    (folder / "posts.csv").write_text("id,date,likes\n1,2024-01-01,5\n")
    (folder / "edges.csv").write_text("source,target\na,b\nb,c\n")
    archive = warcs.write(folder / "news.warc", [warcs.page("a")])
    with Sandbox(world) as sandbox, Site(FakeClock(), {"/": linking("/a"), "/a": linking("/")}) as site:
        sources = [source_on(sandbox, paper, watch=True)]
        home = configure(Home(folder / "home"), sources=sources, allow_private_addresses=True)

        def run(name, /, **options):
            stage = all_stages()[name]
            [batch] = planned(home, stage, stage.options(**options), DEAD_RUN)
            runner.collect(batch)
            copy = Home(shutil.copytree(home.path, folder / batch.id))
            before = row_counts(home)
            finish(batch)
            found[name] = Sealed(copy, batch.id, before, row_counts(home))

        run("harvest")
        run("crawl")
        run("watch", poll_all=True)
        world.delete(posts[1])
        run("watch", poll_all=True)
        run("verdicts")
        sandbox.streams.start(utc_now)
        add_post(world, paper, days=0)
        configure(
            home, sources=[{**sources[0], "stream_url": sandbox.stream_url}], allow_private_addresses=True
        )
        run("stream")
        run("import", path=folder / "posts.csv")
        run("graph", path=folder / "edges.csv")
        run("rank", graph="edges")
        run("network", name="fans", of="likes")
        run("webcrawl", name="site", seeds=[site.url], delay_seconds=0)
        run("extract", paths=[str(archive)], processes=1)
        run("evaluate", studies=["links"])
    return found


@pytest.fixture(params=list(all_stages()))
def case(request, sealed):
    return sealed[request.param]


@pytest.fixture
def batch(case, tmp_path):
    return Batch(Home(shutil.copytree(case.home.path, tmp_path / "home")), case.batch_id)


def hold(batch):
    """A broken suite holds a batch of any stage."""
    (suite := batch.home.folder("expectations") / "no_such_table.json").write_text("{}")
    with pytest.raises(BatchHeldError, match=r"no_such_table\.json"):
        runner.audit_and_publish(batch)
    suite.unlink()


def state_of(batch):
    assert Batch.unfinished(batch.home) == []
    return query(batch.home, "SELECT state FROM batches WHERE batch_id = ?", [batch.id])


def test_publishing_changes_the_tables_and_ranks_a_new_graph(case):
    assert case.after != case.before
    if case.batch_id.startswith(("graph", "webcrawl", "network")):
        assert case.after["ranking_history"] == case.before["ranking_history"] + 1


def test_every_text_column_of_its_plan_has_a_rule_for_erasing(case):
    assert undeclared_in_plans(case.home) == set()


def test_a_held_batch_changes_nothing_until_it_is_released(case, batch):
    hold(batch)
    assert (state_of(batch), row_counts(batch.home)) == ([("held",)], case.before)
    runner.decide(batch, "released", "operator", "looked at it")
    # As when its tasks are cleared.
    assert f"Batch {batch.id} is released." in finish(batch)
    assert (state_of(batch), row_counts(batch.home)) == ([("released",)], case.after)
    batch.discard()
    assert finish(Batch(batch.home, batch.id)) == f"Batch {batch.id} is released."


def test_a_held_batch_that_passes_a_new_audit_is_published(case, batch):
    hold(batch)
    assert runner.audit_and_publish(batch).state == "published"
    assert row_counts(batch.home) == case.after


def test_a_rejected_batch_stays_out_and_fails_its_run(case, batch):
    hold(batch)
    runner.decide(batch, "rejected", "operator", "wrong input")
    with pytest.raises(CrowdtraceError, match="is rejected by operator: wrong input"):
        finish(batch)
    assert (state_of(batch), row_counts(batch.home)) == ([("rejected",)], case.before)


def publish_until(function, path, batch_id):
    die_after_call(f"crowdtrace.pipeline.{function}", 1)
    runner.audit_and_publish(Batch(Home(path), batch_id))


@pytest.mark.slow
@pytest.mark.parametrize("killed_after", ["publish.merge", "runner.record"], ids=["mid-commit", "committed"])
def test_recovery_finishes_what_a_kill_cut_off(case, batch, killed_after):
    process = FORKING.Process(target=publish_until, args=(killed_after, batch.home.path, batch.id))
    process.start()
    assert exit_code(process) == -signal.SIGKILL
    assert (row_counts(batch.home) == case.before) == (killed_after == "publish.merge")
    runner.recover(batch.home)
    assert (state_of(batch), row_counts(batch.home)) == ([("published",)], case.after)


def test_a_release_that_was_killed_before_its_follow_up_is_not_called_held(sealed, tmp_path):
    case = sealed["graph"]
    batch = Batch(Home(shutil.copytree(case.home.path, tmp_path / "home")), case.batch_id)
    hold(batch)
    record(batch, "released")
    batch.open()
    assert runner.audit(batch) is None
    assert (runner.publish(batch).state, row_counts(batch.home)) == ("released", case.after)


def test_a_damaged_batch_is_set_aside_and_named(case, batch):
    file = min((batch.path / "rows").iterdir())
    file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(DamagedBatchError, match=file.name):
        finish(batch)
    assert batch.is_set_aside()
    assert (state_of(batch), row_counts(batch.home)) == ([], case.before)


def test_a_retried_plan_goes_on_with_its_own_batches(home, sandbox, world, paper, tmp_path):
    add_post(world, paper)
    home = configure(home, sources=[source_on(sandbox, paper, watch=True)])
    archive = warcs.write(tmp_path / "news.warc", [warcs.page("a")])
    asked = {
        "harvest": {},
        "watch": {},
        "extract": {"paths": [str(archive)]},
        "webcrawl": {"name": "site", "seeds": [sandbox.url]},
        "evaluate": {"studies": ["links"]},
    }
    for name, options in asked.items():
        stage = all_stages()[name]
        first, again = ([b.id for b in planned(home, stage, stage.options(**options), "dag/1")] for _ in "12")
        assert (len(first), again) == (1, first)
