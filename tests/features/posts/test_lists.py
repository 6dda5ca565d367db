"""Lists and starter packs as a source's accounts, in the harvest, the crawl and the watch."""

import math
from datetime import timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts import HarvestOptions
from crowdtrace.features.posts.job import collect_with
from crowdtrace.features.posts.lists import follow_lists
from crowdtrace.features.posts.stages import HARVEST
from crowdtrace.pipeline.stage import Pace
from crowdtrace.sandbox.clock import FastClock
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from tests.features.deletions.watching import Watching, healthy
from tests.privacy.erasing.traces import undeclared_in_plans
from tests.simulation import add_post, calls, crawl, harvest, source_on
from tests.support import cli, configure, planned, query
from tests.web.pages import rows


def people(world, number):
    made = [world.person(f"member{n}.test") for n in range(number)]
    for person in made:
        add_post(world, person, likes=1)
    return made


def url_of(made):
    return f"https://bsky.app/profile/{made.owner.handle}/lists/{made.key}"


def follow(home, sandbox, *addresses, **more):
    source = {**source_on(sandbox, **more), "accounts": list(addresses)}
    return configure(home, sources=[source], allow_private_addresses=True)


def column(home, sql):
    return {row[0] for row in query(home, sql)}


def members(home):
    return column(home, "SELECT account_id FROM list_members WHERE is_member")


def dids(people):
    return {person.did for person in people}


def showing(count):
    """A server that ends a list after so many members."""

    def tamper(call, answer):
        if call.method.endswith("getList"):
            answer.body = {"list": answer.body["list"], "items": answer.body["items"][:count]}

    return tamper


def emptying(call, answer):
    if call.method.endswith("getList"):
        answer.body = {"list": {"listItemCount": 0}, "items": []}


def failing(call, answer):
    if call.method.endswith("getList"):
        answer.status, answer.body = 400, {"error": "InvalidRequest", "message": "List not found"}


def test_a_crawl_follows_the_members_and_never_the_owner(home, sandbox, world, paper, client):
    ana, bo, cy, di = people(world, 4)
    add_post(world, paper)
    listed, pack = world.list_of(paper, ana, bo), world.list_of(paper, bo, cy)
    follow(home, sandbox, url_of(listed), f"bsky.app/starter-pack/{paper.did}/{pack.key}", cy.handle)
    assert "Read 2 of 2 lists" in crawl(home)
    assert column(home, "SELECT account_id FROM likes") == dids([ana, bo, cy])
    assert calls(sandbox)["getAuthorFeed"] == 3

    # Bo is on the other list, and Cy is named.
    listed.members, pack.members = [di], [bo]
    assert "1 account joined, 1 left" in harvest(home)
    asked = [call.query["actor"] for call in sandbox.calls if call.method.endswith("getAuthorFeed")]
    assert sorted(asked) == sorted(dids([bo, cy, di]))
    assert column(home, "SELECT account_id FROM posts") == dids([ana, bo, cy, di])
    assert [row[2:5] for row in rows(client.get(""), "lists")] == [
        ["1", "1", "Read whole"],
        ["1", "2", "Read whole"],
    ]
    assert "has 1 member" in cli(home, "doctor", check=False).stdout
    assert undeclared_in_plans(home) == set()

    cli(home, "erase", "--platform", "bluesky", "--user", di.did, "--yes")
    calls(sandbox)
    harvest(home)
    assert members(home) == {bo.did}
    assert di.did not in {call.query.get("actor") for call in sandbox.calls}
    cli(home, "erase", "--platform", "bluesky", "--user", paper.handle, "--yes")
    assert not [row for row in query(home, "FROM lists") if paper.handle in str(row)]


def test_a_long_list_is_read_over_several_runs_within_their_budgets(home, sandbox, world, paper):
    made = world.list_of(paper, *people(world, 7))
    sandbox.appview.max_page_size = 2
    follow(home, sandbox, made.uri)
    for known, state in ((6, "partial"), (7, "whole")):
        harvest(home, requests=7)
        assert (len(members(home)), column(home, "SELECT state FROM lists")) == (known, {state})
        assert calls(sandbox).total() == 7
    assert column(home, "SELECT account_id FROM posts")


def test_a_list_that_its_owner_empties_loses_its_members(home, sandbox, world, paper):
    made = world.list_of(paper, *people(world, 2))
    follow(home, sandbox, made.uri, paper.handle)
    harvest(home)
    made.members = []
    assert "2 left" in harvest(home)
    assert members(home) == set()


def test_a_list_that_does_not_exist_fails_the_run_and_says_so(home, sandbox, paper):
    follow(home, sandbox, f"https://bsky.app/profile/{paper.handle}/lists/3none")
    with pytest.raises(CrowdtraceError, match="there is no such list"):
        harvest(home)
    assert query(home, "FROM accounts") == []


def test_the_watch_ends_only_for_a_member_who_was_taken_off(home, sandbox, world, paper):
    ana, bo, cy, di = people(world, 4)
    made, watch = world.list_of(paper, ana, bo, cy), Watching(home, sandbox)

    def watched():
        return column(home, "SELECT account_id FROM watched_accounts WHERE watched_until IS NULL")

    # The accounts were named before, and the list that replaces them cannot be read at first.
    follow(home, sandbox, ana.handle, watch=True)
    watch.round()
    follow(home, sandbox, url_of(made), watch=True)
    sandbox.tamper = failing
    watch.round_that_may_fail()
    assert watched() == {ana.did}

    sandbox.tamper = healthy
    watch.round(after_minutes=61, poll_all=False)
    assert watched() == dids([ana, bo, cy])
    for fault in (showing(1), emptying, failing):
        sandbox.tamper = fault
        watch.round()
        assert members(home) == dids([ana, bo, cy])
    sandbox.tamper = healthy
    watch.round(poll_all=False)
    assert (watched(), calls(sandbox)["getList"]) == (dids([ana, bo, cy]), 0)

    bo.fate, made.members = "suspended", [ana, bo, di]
    watch.round(after_minutes=25 * 60)
    watch.round()
    assert watched() == dids([ana, bo, di])
    assert watch.events() == [(bo.did, "suspended")]


@pytest.fixture(scope="module")
def read_once(tmp_path_factory):
    """A harvest that is planned after a list of six was read whole."""
    world, home = World(), Home(tmp_path_factory.mktemp("listed"))
    made = world.list_of(world.person("paper.test"), *people(world, 6))
    with Sandbox(world) as sandbox:
        follow(home, sandbox, made.uri)
        harvest(home)
        [batch] = planned(home, HARVEST, HarvestOptions())
        yield sandbox, made, list(made.members), batch


# Each example comes later than the turns that the last one took at the host.
_HOURS = count(1)
_SOME = st.sets(st.integers(0, 5))


@settings(max_examples=30)
@given(removed=_SOME, away=_SOME, withheld=_SOME, host_is_down=st.booleans(), page_size=st.integers(2, 6))
def test_whatever_the_server_leaves_out_only_the_removed_leave(
    read_once, removed, away, withheld, host_is_down, page_size
):
    sandbox, made, everyone, batch = read_once
    made.members = [person for n, person in enumerate(everyone) if n not in removed]
    for n, person in enumerate(everyone):
        person.active = n not in away
    sandbox.appview.max_page_size, sandbox.outages = page_size, {"pds"} if host_is_down else set()

    def withhold(call, answer):
        if "items" in answer.body:
            hidden = dids(everyone[n] for n in withheld)
            answer.body["items"] = [i for i in answer.body["items"] if i["subject"]["did"] not in hidden]

    async def work(collecting):
        found.append(await follow_lists(collecting, math.inf))

    sandbox.tamper, found = withhold, []
    batch.journal_file.unlink(missing_ok=True)
    collect_with(batch, HARVEST.job(batch), work, Pace(FastClock(utc_now() + timedelta(hours=next(_HOURS)))))
    shown, is_whole = set(range(6)) - removed - away - withheld, (away | withheld) <= removed
    is_proved = (shown and is_whole) or not host_is_down
    assert found[0].left == (dids(everyone[n] for n in removed) if is_proved else set())
