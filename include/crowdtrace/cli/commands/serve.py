"""`up` and `demo`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from crowdtrace.cli.toolkit import current_home
from crowdtrace.core.errors import CrowdtraceError

if TYPE_CHECKING:
    from crowdtrace.orchestration.launcher import Airflow

_DEFAULT_PORT = 8080
_port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"On 127.0.0.1; 0 picks a free one. [default: {_DEFAULT_PORT}]",
)


@click.command()
@_port
def up(port: int | None) -> None:
    """Start Airflow on this machine, until Ctrl-C."""
    from crowdtrace.orchestration.launcher import running_airflow
    from crowdtrace.pipeline.checks import check_thresholds

    home = current_home()
    check_thresholds(home)
    with _until_interrupted(), running_airflow(home, _DEFAULT_PORT if port is None else port) as airflow:
        _print_login(airflow)
        _serve(airflow)


@click.command()
@_port
@click.option("--check", is_flag=True, help="Verify each DAG's first run, then stop. Takes any free port.")
def demo(port: int | None, check: bool) -> None:
    """Run the DAGs on a simulated platform, in a home of their own, until Ctrl-C."""
    from crowdtrace.orchestration.demo import BLOCKED, LAST_DAGS, demo_home, play_the_past, run_demo
    from crowdtrace.orchestration.launcher import running_airflow

    if port is None:
        port = 0 if check else _DEFAULT_PORT
    checked = False
    with (
        _until_interrupted(),
        demo_home(current_home()) as prepared,
        running_airflow(prepared.home, port, lambda: play_the_past(prepared), LAST_DAGS) as airflow,
    ):
        _print_login(airflow)
        run_demo(airflow, prepared)
        checked = True
        people = f"{airflow.url}/plugin/crowdtrace-people"
        if check:
            click.echo(f"The demo's check passed. Without --check, it stays up, with graphs at {people}")
            return
        click.echo(
            "The demo is ready. All of its data is simulated.\n"
            f"  Coverage and budget   {airflow.url}/plugin/crowdtrace-overview\n"
            f"  Ranked posts          {airflow.url}/plugin/crowdtrace-posts\n"
            f"  Deleted posts         {airflow.url}/plugin/crowdtrace-deletions\n"
            f"  Person graphs         {people}\n"
            f"  Blogs and their links {airflow.url}/plugin/crowdtrace-links\n"
            f"  The evaluation        {airflow.url}/plugin/crowdtrace-evaluation\n"
            f"  The quality gate      {airflow.url}/plugin/crowdtrace-quality\n"
            f"  The run `{BLOCKED}` is red on purpose: the gate holds its batch.\n"
            f"  Query it              crowdtrace --home {prepared.home.path} sql 'FROM posts LIMIT 5'"
        )
        _serve(airflow)
    if check and not checked:
        raise CrowdtraceError("The check was interrupted.")


def _print_login(airflow: "Airflow") -> None:
    click.echo(f"Airflow is at {airflow.url}\n  User: admin\n  Password: {airflow.passwords['admin']}")


def _serve(airflow: "Airflow") -> None:
    click.echo("Press Ctrl-C to stop.", err=True)
    while True:
        airflow.check_alive()
        time.sleep(1)


@contextmanager
def _until_interrupted() -> Iterator[None]:
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_: object) -> None:
        # A second signal must not cut the shutdown short and leave Airflow running.
        for number in stop_signals:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in stop_signals:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Stopped.", err=True)
