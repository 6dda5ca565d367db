"""Sending each alert's news: one message per alert and round, and again in later rounds until it arrives."""

from dataclasses import dataclass, field

from filelock import FileLock, Timeout

from crowdtrace.alerts.destination import ConnectionUrl, DeliveryError, Destination, NeedsAirflowError
from crowdtrace.alerts.news import FailedRun, compose, compose_test, read_news
from crowdtrace.alerts.settings import Alert, AlertSettings
from crowdtrace.alerts.state import AlertState
from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now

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


def send_test(alert: Alert) -> None:
    Destination(alert).deliver(compose_test(alert))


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
