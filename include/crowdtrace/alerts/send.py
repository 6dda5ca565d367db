"""Sending each alert's news through Apprise, again in every round until it arrives.

The URL is a secret, so no problem or log line quotes any of it.
"""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from apprise import Apprise, AppriseAsset, AppriseResult, NotifyBase, NotifyFormat, OverflowMode
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email.base import NotifyEmail
from filelock import FileLock, Timeout

from crowdtrace.alerts.news import FailedRun, Medium, Message, compose, read_news
from crowdtrace.alerts.settings import Alert, AlertSettings
from crowdtrace.alerts.state import AlertState
from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now

ConnectionUrl = Callable[[str], str | None]


class DeliveryError(CrowdtraceError):
    """A message did not reach its destination."""


class NeedsAirflowError(DeliveryError):
    """The URL is in a Connection, which only a task can read."""


class Destination:
    """Making one finds and checks the URL, and sends nothing."""

    def __init__(self, alert: Alert, connection_url: ConnectionUrl | None = None) -> None:
        # These libraries log the URLs that they contact, and Airflow keeps what reaches the root logger.
        for library in ("apprise", "urllib3"):
            logging.getLogger(library).propagate = False
        self._timeout_seconds = alert.timeout_seconds
        self._service = _service(_find_url(alert, connection_url), alert.place)
        # Apprise's own timeout fires first and names the fault. These then close the abandoned socket.
        self._service.socket_connect_timeout = self._service.socket_read_timeout = alert.timeout_seconds + 1
        # A chat would refuse an overlong message in every round. A webhook's fields must stay in one piece.
        if self._service.overflow_mode == OverflowMode.UPSTREAM and not isinstance(self._service, NotifyJSON):
            self._service.overflow_mode = OverflowMode.SPLIT

    @property
    def medium(self) -> Medium:
        return Medium(self._service.body_maxlen, reads_markup=not isinstance(self._service, NotifyEmail))

    def deliver(self, message: Message) -> None:
        if isinstance(self._service, NotifyJSON):
            self._service.payload_extras.update(message.fields)
        with Apprise(self._service).notify(
            message.body,
            message.title,
            body_format=NotifyFormat.TEXT,
            interpret_escapes=False,
            timeout=self._timeout_seconds,
            log_level=logging.WARNING,
        ) as result:
            if not result:
                raise DeliveryError(self._explain(result))

    def _explain(self, result: AppriseResult) -> str:
        if result.timeout_count:
            return f"the destination did not answer within {self._timeout_seconds:g} seconds"
        said = " ".join(entry.message for entry in result.logs())
        if status := re.search(r"\berror=(\d{3})\b", said):
            return f"the destination answered with HTTP status {status[1]}"
        if "connection error" in said.lower():
            return "connecting or logging in to the destination failed"
        return "the destination did not accept the message"


def _find_url(alert: Alert, connection_url: ConnectionUrl | None) -> str:
    place = alert.place
    if not alert.connection:
        if url := os.environ.get(alert.url_env or "", "").strip():
            return url
        raise DeliveryError(f"{place} is not set")
    if connection_url is None:
        raise NeedsAirflowError(f"only the deletion_watch DAG can read {place}")
    try:
        url = (connection_url(alert.connection) or "").strip()
    except Exception as error:
        # A secrets backend may raise anything, and its message may quote the secret.
        raise DeliveryError(f"{place} could not be read ({type(error).__name__})") from None
    if not url:
        raise DeliveryError(f"{place} does not exist, or holds no URL")
    return url


def _service(url: str, place: str) -> NotifyBase:
    # A redirected POST turns into a GET, which would pass for a delivery.
    asset = AppriseAsset(
        app_id="Crowdtrace",
        app_desc="Crowdtrace",
        interpret_emojis=False,
        http_redirects=False,
        service_timeout=0,
    )
    try:
        is_webhook = url.lower().startswith(("http://", "https://"))
        service = _webhook(url, asset) if is_webhook else Apprise.instantiate(url, asset=asset)
    except Exception:
        # Each of Apprise's plugins has its own parser, and their errors quote the URL.
        service = None
    if service is None:
        raise DeliveryError(f"{place} holds neither an http(s) URL nor one that Apprise knows")
    return service


def _webhook(url: str, asset: AppriseAsset) -> NotifyJSON | None:
    """Rewriting the URL as json:// would take its query for Apprise's options, and break a signed one."""
    parts = urlsplit(url)
    if not parts.hostname:
        return None
    service = NotifyJSON(  # type: ignore[no-untyped-call]
        asset=asset,
        secure=parts.scheme == "https",
        host=f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname,
        port=parts.port,
        fullpath=parts.path + (f"?{parts.query}" if parts.query else ""),
    )
    if parts.username:
        service.user, service.password = unquote(parts.username), unquote(parts.password or "")
    return service


_READING_SECONDS = 30


@dataclass
class Outcome:
    """Counts of alerts. One with nothing to say is in none of them."""

    sent: int = 0
    failing: int = 0
    # Left for a run that can read their Airflow Connection.
    waiting: int = 0
    # A sentence for each alert that is failing or waiting.
    problems: list[str] = field(default_factory=list)


def send_alerts(home: Home, connection_url: ConnectionUrl | None = None) -> Outcome:
    """Send what is pending. A failed delivery is reported in the outcome, and stays pending."""
    outcome = Outcome()
    with AlertState(home) as state:
        state.enrol(home.settings_of(AlertSettings).alerts)
        for alert in home.settings_of(AlertSettings).alerts:
            try:
                outcome.sent += _send(home, state, alert, connection_url)
            except NeedsAirflowError as error:
                outcome.waiting += 1
                outcome.problems.append(f"The alert {alert.name} stays pending: {error}.")
            except CrowdtraceError as error:
                problem = str(error).rstrip(".")
                state.note_problem(alert, problem)
                outcome.failing += 1
                outcome.problems.append(f"The alert {alert.name} was not sent, and stays pending: {problem}.")
    return outcome


def send_failure(home: Home, failure: FailedRun, connection_url: ConnectionUrl) -> list[str]:
    """Tell each alert, once per DAG and UTC day, that a run has failed. Return what could not be sent."""
    (subject, told), problems = failure.told(), []
    with AlertState(home) as state:
        for alert in home.settings_of(AlertSettings).alerts:
            if alert.failures and not state.told(alert, subject):
                try:
                    destination = Destination(alert, connection_url)
                    destination.deliver(compose(alert, [failure], destination.medium))
                    state.note_told(alert, [(subject, told)])
                except DeliveryError as error:
                    problems.append(f"The alert {alert.name} was not sent: {error}.")
    return problems


def _send(home: Home, state: AlertState, alert: Alert, connection_url: ConnectionUrl | None) -> bool:
    lock = FileLock(home.folder("locks", "alerts") / alert.name.casefold())
    try:
        # An overlapping run waits its turn, as it may have news that the first one read too early to see.
        with lock.acquire(timeout=alert.timeout_seconds + _READING_SECONDS):
            read_at = utc_now()
            if news := read_news(home, state, alert):
                destination = Destination(alert, connection_url)
                destination.deliver(compose(alert, news, destination.medium))
            state.catch_up(alert, read_at, [entry.told() for entry in news])
    except Timeout:
        raise DeliveryError("another run is still sending it") from None
    return bool(news)
