from contextlib import ExitStack

import pytest

from tests.net.scripted import FakeClock
from tests.support import configure
from tests.webcrawl.sites import Site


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
