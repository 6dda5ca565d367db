from datetime import timedelta

import pytest

from crowdtrace.core.home import Home
from crowdtrace.maintenance.freshness import StaleError, check_freshness
from tests.maintenance.stores import in_days
from tests.simulation import add_post, harvest, source_on
from tests.support import configure


def test_only_the_source_whose_harvest_is_overdue_is_named(home, sandbox, world, paper):
    add_post(world, paper)
    sources = [
        source_on(sandbox, paper, name="daily"),
        source_on(sandbox, paper, name="by hand", harvest=False),
        source_on(sandbox, paper, name="ended", until=in_days(1)),
        source_on(sandbox, paper, name="mistyped") | {"accounts": ["nobody.test"]},
    ]
    home = configure(home, sources=sources)
    assert len(check_freshness(home)) == 3
    harvest(home, source="daily")
    with pytest.raises(StaleError) as stale:
        check_freshness(home, in_days(3))
    [daily, mistyped] = str(stale.value).splitlines()[1:-1]
    assert "daily (simulated): Time since the last harvest" in daily
    assert "72 h, expected at most 48 h" in daily
    assert "mistyped (simulated): Time with no harvest at all" in mistyped
    home = configure(home, sources=sources, maintenance={"stale_after_hours": 73})
    assert all(result.passed for result in check_freshness(home, in_days(3)))


def test_a_gap_fails_the_check_while_it_lasts_and_for_a_day_after(watch, sandbox, paper):
    def check(**later):
        return check_freshness(Home(watch.home.path), watch.now() + timedelta(**later))

    watch.post(paper)
    watch.follow(paper, harvest=False)
    watch.round()
    assert [result.observed for result in check()] == [0]
    with pytest.raises(StaleError, match=r"news.*until now \(the watch is not running"):
        check(hours=6)
    watch.round(after_minutes=6 * 60)
    with pytest.raises(StaleError, match=r"news.*1 account, from .* to .*: 6 h"):
        check()
    watch.round(after_minutes=25 * 60)
    watch.follow(sandbox.world.person("other.test"), harvest=False)
    watch.round()
    assert [result.observed for result in check()] == [0]


def test_an_account_that_is_away_does_not_make_its_source_stale(watch, paper):
    watch.post(paper)
    watch.follow(paper, harvest=False)
    watch.round()
    for paper.active, minutes in ((False, 5), (False, 600), (True, 5)):
        watch.round(after_minutes=minutes)
        assert [result.observed for result in check_freshness(Home(watch.home.path), watch.now())] == [0]
    assert [kind for _, kind in watch.events()] == ["deactivated", "restored"]
