"""`harvest` and `crawl`."""

from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.options import CrawlOptions, HarvestOptions


@click.command()
@flags(HarvestOptions)
def harvest(**given: Any) -> None:
    """Fetch posts and their counts: what is new, and recent posts again."""
    from crowdtrace.features.posts.stages import harvest_or_crawl

    echo_lines(harvest_or_crawl(current_home(), HarvestOptions(**given)))


@click.command()
@flags(CrawlOptions)
def crawl(**given: Any) -> None:
    """Fetch the likes and comments of the best-ranked posts, harvesting first if need be."""
    from crowdtrace.features.posts.crawl_plan import dry_run
    from crowdtrace.features.posts.run import PlatformRun, RunOptions
    from crowdtrace.features.posts.stages import harvest_or_crawl

    home, options = current_home(), CrawlOptions(**given)
    if options.dry_run:
        run = PlatformRun(id="dry run", kind="crawl", started_at=utc_now(), options=RunOptions(**given))
        click.echo(dry_run(home, run))
    else:
        echo_lines(harvest_or_crawl(home, options))


COMMANDS = (harvest, crawl)
