import pytest

from tests.features.deletions.watching import Watching


@pytest.fixture
def watch(home, sandbox):
    return Watching(home, sandbox)
