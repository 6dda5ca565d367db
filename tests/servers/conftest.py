import pytest

from tests.servers.bluesky import running_bluesky

pytest.register_assert_rewrite("tests.platforms.contract")


@pytest.fixture(scope="session")
def bluesky():
    """One network for all tests, as it is slow to start. Each test makes accounts of its own."""
    with running_bluesky() as network:
        yield network
