"""A round of the watch as steps. The DAG shows them as tasks; the command line runs them in turn."""

import logging
from collections.abc import Iterator

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.features.deletions.plan import plan_watch
from crowdtrace.features.deletions.round import collect_round
from crowdtrace.features.deletions.verdicts import plan_verdicts
from crowdtrace.features.posts.run import Options, Run
from crowdtrace.features.posts.stages import pass_gate
from crowdtrace.net.clock import Clock
from crowdtrace.pipeline.command_runs import command_run

log = logging.getLogger(__name__)


def run_round(home: Home, options: Options, clock: Clock | None = None) -> Iterator[str]:
    """Run every step with no scheduler, and yield a line per batch."""
    clock = clock or Clock()
    failures: list[str] = []
    with command_run(home) as run_id:
        run = Run(id=run_id, kind="watch", started_at=clock.moment(), options=options)
        yield from pass_gate(plan_watch(home, run), failures, lambda batch, _: collect_round(batch, clock))
        yield from pass_gate(plan_verdicts(home, run_id), failures)
    if home.settings.alerts:
        # Loading Apprise takes a while.
        from crowdtrace.alerts.send import send_alerts

        for problem in send_alerts(home).problems:
            log.warning("%s", problem)
    if failures:
        raise CrowdtraceError("\n".join(failures))
