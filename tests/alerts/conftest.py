import pytest

from tests.alerts.receivers import Mailbox, Webhook
from tests.support import configure


@pytest.fixture
def webhook(monkeypatch):
    with Webhook() as running:
        monkeypatch.setenv("HOOK_URL", running.url)
        yield running


@pytest.fixture
def mailbox(monkeypatch):
    with Mailbox() as running:
        monkeypatch.setenv("MAIL_URL", running.url)
        yield running


@pytest.fixture
def desk(home, webhook):
    """A home with one unfiltered alert, to the webhook."""
    return configure(home, alerts=[{"name": "desk", "url_env": "HOOK_URL"}])
