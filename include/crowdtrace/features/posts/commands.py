"""`harvest`, `crawl` and `watch`."""

from collections.abc import Callable
from typing import Any, get_args

import click

from crowdtrace.cli.toolkit import current_home
from crowdtrace.core.settings import PolicyName
from crowdtrace.core.time import utc_now

_SHARED_OPTIONS = (
    click.option("--source", metavar="NAME", help="One source from the settings. [default: all]"),
    click.option(
        "--account", "accounts", multiple=True, metavar="ACCOUNT", help="Use these accounts instead."
    ),
    click.option("--save-as", metavar="NAME", help="Keep the --account list as a source with this name."),
    click.option("--since", metavar="DATE", help="Only posts from this UTC date or ISO time on."),
    click.option("--until", metavar="DATE", help="Only posts before this UTC date or ISO time."),
    click.option("--requests", type=int, metavar="N", help="The most requests to send, retries included."),
    click.option("--minutes", type=float, metavar="N", help="Send no request after this long."),
)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED_OPTIONS):
        command = option(command)
    return command


@click.command()
@_shared_options
def harvest(**given: Any) -> None:
    """Fetch posts and their counts: what is new, and recent posts again."""
    from crowdtrace.features.posts.run import Options
    from crowdtrace.features.posts.stages import run_command

    for line in run_command(current_home(), "harvest", Options(**given)):
        click.echo(line)


@click.command()
@_shared_options
@click.option("--coverage", metavar="SHARE", help="Stop at this share per account, such as 0.8 or 80%.")
@click.option(
    "--rank-by", type=click.Choice(get_args(PolicyName), case_sensitive=False), help="[default: likes]"
)
@click.option("--audit-share", metavar="SHARE", help="Spend this much on a random sample, such as 10%.")
@click.option("--pool-accounts", is_flag=True, help="Rank all of a source's posts in one list.")
@click.option("--dry-run", is_flag=True, help="Show the cost, coverage and finish date; send nothing.")
def crawl(**given: Any) -> None:
    """Fetch the likes and comments of the best-ranked posts, harvesting first if need be."""
    from crowdtrace.features.posts.crawl_plan import dry_run
    from crowdtrace.features.posts.run import Options, Run
    from crowdtrace.features.posts.stages import run_command

    home, options = current_home(), Options(**given)
    if options.dry_run:
        click.echo(dry_run(home, Run(id="dry run", kind="crawl", started_at=utc_now(), options=options)))
        return
    for line in run_command(home, "crawl", options):
        click.echo(line)


@click.command()
@click.option("--source", metavar="NAME", help="One source from the settings. [default: all watched ones]")
@click.option("--all", "poll_all", is_flag=True, help="Poll every account, whatever the schedule says.")
def watch(**given: Any) -> None:
    """Run one round of the deletion watch: poll timelines, look up what is missing, and send alerts."""
    from crowdtrace.features.deletions.stages import run_round
    from crowdtrace.features.posts.run import Options

    for line in run_round(current_home(), Options(**given)):
        click.echo(line)
