from tests.alerts.conftest import webhook
from tests.web.conftest import client, pages_url

__all__ = ["client", "pages_url", "webhook"]
