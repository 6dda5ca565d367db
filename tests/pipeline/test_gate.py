from datetime import timedelta

import pytest

from crowdtrace.core.errors import BatchHeldError, CrowdtraceError, InputError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import audit, decide, publish
from tests.support import NOON, configure, post_row, query, stage


def pass_gate(batch):
    audit(batch)
    return publish(batch).state


def held_batch(home):
    batch = stage(home, posts=[post_row(n) for n in range(10)], faulty=10)
    with pytest.raises(BatchHeldError, match=r"set aside as faulty: 50%, expected at most 10%"):
        pass_gate(batch)
    return batch


def test_a_sound_batch_is_published_with_its_provenance(home):
    batch = stage(home, posts=[post_row(1)], manifest={"run_id": "run-7", "parameters": {"requests": 5}})
    assert pass_gate(batch) == "published"
    assert query(
        home,
        "SELECT post_id, run_id, parameters->>'requests', row_counts['posts'], code_version LIKE '0.%+%' "
        "FROM posts JOIN batches USING (batch_id)",
    ) == [("1", "run-7", "5", 1, True)]
    assert Batch.unfinished(home) == []


def test_a_failed_blocking_check_leaves_the_tables_unchanged(home):
    batch = held_batch(home)
    assert query(home, "SELECT (SELECT count(*) FROM posts), count(*) FROM accounts") == [(0, 0)]
    assert query(home, "SELECT batch_id, state FROM batches") == [(batch.id, "held")]
    failed = "SELECT check_name, observed FROM quality_results WHERE NOT passed AND severity = 'blocking'"
    assert query(home, failed) == [("set_aside_share", 0.5)]
    assert query(home, "SELECT count(*) FROM set_aside") == [(10,)]
    assert query(home, "SELECT reason, records FROM dropped_records") == [("set aside: unreadable date", 10)]


def test_a_changed_threshold_lets_the_kept_batch_through(home):
    batch = held_batch(home)
    home = configure(home, quality={"set_aside_share": "60%"})
    assert pass_gate(Batch(home, batch.id)) == "published"
    assert query(home, "SELECT count(*), (SELECT count(*) FROM set_aside) FROM posts") == [(10, 10)]


def test_release_publishes_and_records_who_and_why(home):
    batch = held_batch(home)
    decide(batch, "released", "operator", "known export fault")
    assert query(home, "SELECT state, decided_by, reason FROM batches") == [
        ("released", "operator", "known export fault")
    ]
    assert query(home, "SELECT count(*) FROM posts") == [(10,)]
    with pytest.raises(InputError, match="is released"):
        decide(batch, "rejected", "operator", "second thoughts")


def test_a_rejected_batch_stays_out_even_if_it_would_now_pass(home):
    batch = held_batch(home)
    with pytest.raises(InputError, match="Give a reason"):
        decide(batch, "rejected", "operator", " ")
    decide(batch, "rejected", "operator", "wrong file")
    home = configure(home, quality={"set_aside_share": {"severity": "warning"}})
    assert pass_gate(Batch(home, batch.id)) == "rejected"
    assert query(home, "SELECT count(*) FROM posts") == [(0,)]


def test_an_unaudited_batch_is_not_published(home):
    with pytest.raises(CrowdtraceError, match="was not audited"):
        publish(stage(home, posts=[post_row(1)]))


@pytest.mark.parametrize(
    ("good", "faulty", "own", "passes"),
    [(3, 1, None, True), (8, 2, None, True), (7, 3, None, False), (0, 1, None, False), (95, 5, None, True),
     (94, 6, None, False), (99, 1, 0, False)],
)  # fmt: skip
def test_a_few_bad_rows_do_not_cost_a_batch(home, good, faulty, own, passes):
    home = configure(home, quality={"set_aside_share": own})
    report = audit(stage(home, posts=[post_row(n) for n in range(good)], faulty=faulty))
    assert (not report.blockers) == passes


def test_repeated_keys_cannot_be_released(home):
    batch = stage(home, posts=[post_row(1)])
    with batch.connect() as con:
        batch.write_rows(con, "posts", "FROM posts UNION ALL FROM posts")
    with pytest.raises(BatchHeldError, match="keys_unique"):
        pass_gate(batch)
    with pytest.raises(InputError, match="would damage the store"):
        decide(batch, "released", "operator", "try it")


WALK = {"platform": "test", "account_id": "a", "walk_id": "w", "observed_at": NOON, "finished": True}
ACCOUNT = {"source": "s", "platform": "test", "given_as": "a", "observed_at": NOON}
COMMENT = {"platform": "test", "account_id": "a", "post_id": "9", "comment_id": "c", "observed_at": NOON}


@pytest.mark.parametrize(
    ("name", "tables", "check"),
    [
        ("import", {"posts": [post_row("")]}, "keys_present"),
        ("import", {"posts": [post_row(1, like_count=-1)]}, "counts_in_range"),
        ("import", {"posts": [post_row(1, like_count=None)]}, "counts_present"),
        ("import", {"posts": [post_row(1, account_id="b")]}, "posts_have_accounts"),
        ("import", {"posts": [post_row(1, created_at=NOON + timedelta(days=9))]}, "dates_plausible"),
        ("import", {"comments": [COMMENT]}, "comments_have_posts"),
        ("harvest", {"feed_walks": [{**WALK, "posts": 2, "expected_posts": 80}]}, "volume"),
        ("harvest", {"source_accounts": [{**ACCOUNT, "state": "ok"}]}, "freshness"),
    ],
)
def test_each_check_can_fail(home, name, tables, check):
    report = audit(stage(home, name, **tables))
    assert [result.check_name for result in report.results if not result.passed] == [check]


def test_volume_only_warns_on_a_backfill(home):
    walks = [{**WALK, "posts": 2, "expected_posts": 80}]
    assert audit(stage(home, "harvest", feed_walks=walks)).blockers
    assert not audit(stage(home, "harvest", feed_walks=walks, manifest={"historical": True})).blockers


@pytest.mark.parametrize(
    ("quality", "message"),
    [({"volum": 1}, "no such check"), ({"keys_unique": 5}, "cannot be changed"), ({"volume": 50}, "0 to 1")],
)
def test_a_threshold_that_would_do_nothing_is_refused(home, quality, message):
    with pytest.raises(InputError, match=message):
        audit(stage(configure(home, quality=quality)))
