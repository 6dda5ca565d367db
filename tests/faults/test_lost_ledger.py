"""A ledger or a record of alerts that is damaged, emptied or deleted."""

import sqlite3
from contextlib import closing

import pytest

from tests.faults.cases import cases
from tests.faults.damage import DAMAGE, zeroed
from tests.faults.runs import Run, command
from tests.processes import exit_code, start
from tests.simulation import add_post, follow
from tests.support import configure, query

pytestmark = pytest.mark.slow


def lose(file, how):
    if how == "deleted":
        file.unlink()
    elif how == "without rows":
        with closing(sqlite3.connect(file)) as ledger, ledger:
            ledger.execute("DELETE FROM spending")
    else:
        file.write_bytes(b"" if how == "emptied" else DAMAGE[how](file.read_bytes()))


@pytest.mark.parametrize(
    "how", cases([(how,) for how in (*DAMAGE, "emptied", "deleted", "without rows")], ["zeroed", "emptied"])
)
def test_a_lost_ledger_leaves_just_the_rest_of_todays_budget(home, sandbox, paper, today, how):
    for _ in range(8):
        add_post(sandbox.world, paper, likes=1, comments=1)
    follow(home, sandbox, paper, requests_per_day=10)
    Run(home, command("crawl", "--requests", 6)).succeed()
    assert len(sandbox.calls) == 6
    lose(home.path / "ledger.sqlite", how)
    said = Run(home, command("crawl")).succeed().said
    assert len(sandbox.calls) == 10
    assert "The ledger lacked 6 requests" in said


def test_a_source_whose_requests_cannot_be_counted_again_waits_for_the_next_day(home, sandbox, paper, today):
    add_post(sandbox.world, paper)
    follow(home, sandbox, paper, requests_per_day=10)
    assert exit_code(start(home, "harvest", ("crowdtrace.pipeline.journal.Journal.append", 1)))
    for file in home.path.glob("ledger.sqlite*"):
        file.write_bytes(zeroed(file.read_bytes()))
    sandbox.calls.clear()
    said = Run(home, command("harvest", "--requests", 5)).succeed().said
    assert "its count was lost with the ledger" in said
    assert not sandbox.calls
    follow(home, sandbox, paper)
    Run(home, command("harvest")).succeed()
    assert query(home, "SELECT count(*) FROM posts") == [(1,)]


@pytest.mark.parametrize("how", ["zeroed", "deleted"])
def test_a_lost_record_of_alerts_is_named_and_replaced(home, how):
    configure(home, alerts=[{"name": "desk", "url_env": "HOOK_URL"}])
    assert "was lost" not in Run(home, command("alerts")).succeed().said
    lose(home.path / "alerts.sqlite", how)
    assert "alerts.sqlite was lost" in Run(home, command("alerts")).succeed().said
    assert "was lost" not in Run(home, command("alerts")).succeed().said
