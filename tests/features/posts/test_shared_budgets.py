"""A source that `--save-as` made spends its lender's daily budget."""

import re

import pytest
from ruamel.yaml import YAML

from crowdtrace.core.errors import InputError
from crowdtrace.store.connection import writing
from tests.exports.files import command
from tests.simulation import add_post, crawl, follow, harvest, source_on
from tests.support import configure, query

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("today")]


@pytest.fixture
def accounts(world):
    """Each costs two requests to harvest, and twenty to crawl."""
    people = [world.person(f"{name}.test") for name in "abc"]
    for person in people:
        for _ in range(20):
            add_post(world, person, likes=1)
    return people


def save(home, lender, account, name):
    harvest(home, source=lender, accounts=[account.handle], save_as=name)


def edit(home, name, **changes):
    file = home.path / "sources" / f"{name}.yaml"
    settings = {**YAML(typ="safe").load(file), **changes}
    YAML().dump({key: value for key, value in settings.items() if value is not None}, file)


def test_a_chain_of_saved_sources_spends_one_cap_and_each_gets_a_part(home, sandbox, accounts):
    follow(home, sandbox, accounts[0], requests_per_day=21)
    save(home, "news", accounts[1], "second")
    save(home, "second", accounts[2], "third")
    crawl(home)
    assert len(sandbox.calls) == 21
    assert query(home, "SELECT count(*) FROM likes GROUP BY account_id") == [(5,)] * 3
    follow(home, sandbox, accounts[0], requests_per_day=25)
    crawl(home, source="third")
    assert len(sandbox.calls) == 25
    assert "third was not tried" in command(home, "doctor")
    assert len(sandbox.calls) == 25


def test_a_saved_source_leaves_the_watch_its_part(home, sandbox, accounts):
    follow(home, sandbox, accounts[0], requests_per_day=20, watch=True)
    save(home, "news", accounts[1], "second")
    crawl(home, source="second")
    assert len(sandbox.calls) == 10


def test_the_dry_run_promises_the_cap_once(home, sandbox, accounts):
    follow(home, sandbox, accounts[0], requests_per_day=14)
    harvest(home)
    save(home, "news", accounts[1], "second")
    said = command(home, "crawl", "--dry-run")
    assert re.findall(r"This run: .*? about (\d+) requests", said) == ["5", "5"]
    assert said.count("one run a day of up to 7 requests") == 2
    assert "It shares its 14 requests a day with news." in said


@pytest.mark.parametrize(("cap", "sent"), [(10, 10), (12, 22)])
def test_a_file_that_names_no_lender_is_traced_to_it_unless_its_cap_was_edited(
    home, sandbox, accounts, cap, sent
):
    follow(home, sandbox, accounts[0], requests_per_day=10)
    save(home, "news", accounts[1], "second")
    edit(home, "second", budget_of=None, requests_per_day=cap)
    with writing(home) as con:
        without = '{"settings": {"budget_of": null}}'
        con.execute("UPDATE batches SET parameters = json_merge_patch(parameters, ?)", [without])
    crawl(home)
    assert len(sandbox.calls) == sent


def test_deleting_the_line_gives_a_source_its_own_budget(home, sandbox, accounts):
    follow(home, sandbox, accounts[0], requests_per_day=10)
    save(home, "news", accounts[1], "second")
    edit(home, "second", budget_of=None)
    crawl(home)
    assert len(sandbox.calls) == 20


def test_sources_whose_lender_has_left_still_share_its_last_cap(home, sandbox, accounts):
    follow(home, sandbox, accounts[0], requests_per_day=10)
    save(home, "news", accounts[1], "second")
    save(home, "news", accounts[2], "third")
    configure(home)
    crawl(home)
    assert len(sandbox.calls) == 10
    assert "`budget_of` names news, which is no source. It has 10 requests a day" in command(home, "doctor")


def test_lenders_in_a_circle_are_refused(home, sandbox):
    configure(home, sources=[source_on(sandbox, name=a, budget_of=b) for a, b in ("ab", "ba")])
    with pytest.raises(InputError, match="in a circle"):
        harvest(home)
