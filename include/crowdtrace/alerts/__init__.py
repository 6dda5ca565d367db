"""Sending users the features' news, and word of failed runs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from crowdtrace.alerts.settings import AlertSettings
from crowdtrace.core.errors import CrowdtraceError, InputError, StoreError
from crowdtrace.core.home import Home

log = logging.getLogger(__name__)


@contextmanager
def alerting_afterwards(home: Home) -> Iterator[None]:
    """For a command that may have news, even if some of its batches fail."""
    try:
        yield
    except CrowdtraceError as error:
        if not isinstance(error, InputError | StoreError):
            _send(home)
        raise
    _send(home)


def _send(home: Home) -> None:
    if home.settings_of(AlertSettings).alerts:
        # Loading Apprise takes a while.
        from crowdtrace.alerts.send import send_alerts

        for problem in send_alerts(home).problems:
            log.warning("%s", problem)
