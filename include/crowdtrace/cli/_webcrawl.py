"""`crowdtrace webcrawl`: the web and blogrolls to a link graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.decorators import FC

from crowdtrace._webcrawl_settings import WebCrawl
from crowdtrace._words import counted
from crowdtrace.cli._context import current_home


def _setting(flag: str, name: str | None = None, **options: Any) -> Callable[[FC], FC]:
    name = name or flag.removeprefix("--").replace("-", "_")
    field = WebCrawl.model_fields[name]
    plain = isinstance(field.default, int | float | str) and not isinstance(field.default, bool)
    text = options.pop("help", field.description or "").replace("`", "")
    return click.option(flag, name, help=text + (f" [default: {field.default}]" if plain else ""), **options)


@click.command()
@click.argument("seeds", metavar="URL_OR_FILE...", nargs=-1)
@_setting("--name")
@_setting("--blogrolls", is_flag=True)
@_setting("--max-pages", type=int, metavar="N")
@_setting("--max-depth", type=int, metavar="N")
@_setting("--max-pages-per-site", type=int, metavar="N")
@_setting("--max-calendar-pages", type=int, metavar="N")
@_setting("--minutes", type=float)
@_setting("--delay", "delay_seconds", type=float, metavar="SECONDS")
@_setting("--connections", type=int, metavar="N")
@_setting("--scope", metavar="SCOPE")
@_setting("--include", metavar="REGEX")
@_setting("--exclude", metavar="REGEX")
@_setting("--order", metavar="ORDER")
@_setting("--keyword", "keywords", multiple=True, metavar="WORD")
@_setting("--level", metavar="LEVEL")
@_setting("--merge-default-pages", is_flag=True)
@_setting("--field", "fields", multiple=True, metavar="NAME=SELECTOR")
@_setting("--blogroll-selector", metavar="SELECTOR")
@_setting(
    "--add-blog",
    "added_blogs",
    multiple=True,
    metavar='"URL LINK..."',
    help="A blog that refuses crawlers, and then the links of its blogroll.",
)
@_setting("--simulated", is_flag=True)
@click.option("--again", is_flag=True, help="Begin a new crawl, even if the last one could go on.")
@click.option("--retry", is_flag=True, help="Ask again for what failed in a way that may have passed.")
@click.option("--rebuild", is_flag=True, help="Make the graph from the crawl's WARC files, with no request.")
def webcrawl(**given: Any) -> None:
    """Crawl from these addresses, or those in a text or CSV file, and rank who links to whom.

    Running it again fetches the pages anew. After a kill or a deadline, or with a raised limit, it goes on
    where it stopped. Without arguments, it runs the web_crawls of crowdtrace.yaml.
    """
    from crowdtrace.webcrawl._plan import Request
    from crowdtrace.webcrawl._seed_file import is_seed_file, read_seed_file
    from crowdtrace.webcrawl._steps import run_command

    home = current_home()
    if not (given["seeds"] or given["name"] or home.settings.web_crawls):
        raise click.UsageError("Give an address and --name, or add `web_crawls` to crowdtrace.yaml.")
    seeds = []
    for seed in given["seeds"]:
        if is_seed_file(seed):
            addresses, rows_without = read_seed_file(Path(seed))
            seeds += addresses
            left_out = f" Rows without one: {rows_without:,}." if rows_without else ""
            click.echo(f"{seed} gives {counted(len(addresses), 'seed')}.{left_out}")
        else:
            seeds.append(seed)
    given["seeds"] = seeds
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    for line in run_command(home, Request.of(values)):
        click.echo(line)
