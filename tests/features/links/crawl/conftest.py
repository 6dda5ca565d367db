from contextlib import ExitStack

import pytest

from crowdtrace.features.links import stages
from tests.features.links.crawl.sites import Site
from tests.net.scripted import FakeClock
from tests.support import configure


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def serve(clock):
    with ExitStack() as sites:
        yield lambda pages=(): sites.enter_context(Site(clock, dict(pages)))


@pytest.fixture
def home(home):
    return configure(home, allow_private_addresses=True)


@pytest.fixture
def ranking():
    """For the tests that look at scores. Ranking would be half the time of each other crawl."""


@pytest.fixture(autouse=True)
def _no_ranking(request, monkeypatch):
    if "ranking" not in request.fixturenames:
        monkeypatch.setattr(stages, "rank_if_unranked", lambda *_: ())
