import pytest

from crowdtrace.core.home import Home
from tests.features.deletions.watching import Watching
from tests.web.watched import fill


@pytest.fixture
def watch(home, sandbox):
    return Watching(home, sandbox)


@pytest.fixture(scope="package")
def watched(tmp_path_factory):
    """A home to read, with every kind of removal."""
    return fill(Home(tmp_path_factory.mktemp("watched")))
