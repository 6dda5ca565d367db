"""Labels as Bluesky's own server shows them."""

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from tests.simulation import harvest
from tests.support import configure, query

pytestmark = pytest.mark.servers


def test_a_hidden_post_is_stored_with_its_label_and_is_no_deletion(home, bluesky, caplog):
    author, regional, unasked = (bluesky.account() for _ in range(3))
    hidden, abroad, plain, removed = (bluesky.post(author, f"Post {n}") for n in range(4))
    unknown = bluesky.unknown_accounts[1]
    servers = {"base_url": bluesky.url, "plc_url": bluesky.plc_url, "labeler": bluesky.labeler_did}
    source = {"name": "real", "accounts": [author.handle], "watch": True, "requests_per_second": 100}

    def watch(**settings):
        bluesky.settle()
        configure(home, allow_private_addresses=True, sources=[{**source, **servers, **settings}])
        list(run_round(Home(home.path), WatchOptions(poll_all=True)))
        return set(query(home, "SELECT post_id, labeler, value, withdrawn_at IS NULL FROM post_labels"))

    bluesky.settle()
    began_at = utc_now().replace(microsecond=0)
    bluesky.label(hidden, add=["!hide"])
    bluesky.label_as(regional, abroad, "!takedown")
    bluesky.label_as(unasked, plain, "!hide")
    bluesky.settle()
    configure(home, sources=[{**source, **servers}])
    bluesky.calls.clear()
    harvest(home)
    assert [call.method.rpartition(".")[2] for call in bluesky.calls] == ["getProfile", "getAuthorFeed"]
    [(*label, applied_at, withdrawn_at)] = query(
        home, "SELECT post_id, labeler, value, applied_at, withdrawn_at FROM post_labels"
    )
    assert (label, withdrawn_at) == ([hidden, bluesky.labeler_did, "!hide"], None)
    assert began_at <= applied_at <= utc_now()

    bluesky.take_down(removed)
    from_abroad = (abroad, regional.id, "!takedown", True)
    assert watch(extra_labelers=[regional.id, unknown]) == {(*label, True), from_abroad}
    assert unknown in caplog.text
    assert regional.id not in caplog.text
    bluesky.label(hidden, withdraw=["!hide"])
    assert watch() == {(*label, False), from_abroad}
    assert query(home, "SELECT post_id, cause FROM deletions") == [(removed, "moderator")]
