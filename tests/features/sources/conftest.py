import pytest

from tests.features.sources.forms import FakeAirflow


@pytest.fixture
def airflow(beside_pages, home, monkeypatch):
    monkeypatch.setattr(beside_pages, "scheduler", FakeAirflow(home))
    return beside_pages.scheduler


@pytest.fixture
def client(client, airflow):
    return client
