from tests.alerts.conftest import webhook

__all__ = ["webhook"]
