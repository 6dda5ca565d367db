"""What a web crawl may be told, in crowdtrace.yaml, on the command line or in the DAG's form."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from crowdtrace.core.options import Shown
from crowdtrace.core.setting_types import (
    SourceName,
    Strict,
    UrlFilter,
    as_identifier,
    listed,
    lowered,
    named_apart,
)

Order = Literal["breadth_first", "keywords", "in_links"]
Scope = Literal["sites", "neighbours", "any"]
Level = Literal["page", "site"]

# Sections of the trigger form.
_LIMITS, _LINKS, _BLOGS = "Limits and manners", "Links and fields", "Blogrolls"


def _split(value: object) -> object:
    """Addresses may stand several to a line."""
    lines = listed(value)
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        return lines
    words = [word for line in lines for word in re.split(r"(?i)[,;]?\s+|[,;](?=https?://|www\.|$)", line)]
    # A path may hold a comma, but a host may not.
    return [
        address
        for word in words
        for address in ([word] if re.search(r"[^:/]/|\?", word) else re.split("[,;]", word))
        if address
    ]


def _scope(value: object) -> object:
    return "neighbours" if lowered(value) == "neighbors" else lowered(value)


def _blogs(value: object) -> object:
    """Each line is a blog, and then the links of its blogroll."""
    if isinstance(value, dict):
        return {blog: _split(links or []) for blog, links in value.items()}
    blogs: dict[str, list[str]] = {}
    for line in _lines(value):
        if isinstance(words := _split(line), list) and words:
            blogs.setdefault(words[0], []).extend(words[1:])
    return blogs


def _fields(value: object) -> object:
    if isinstance(value, dict):
        return value
    pairs = [re.fullmatch(r"\s*([\w -]+?)\s*=\s*(.+)", line) for line in _lines(value)]
    if not all(pairs):
        raise ValueError("give each field as NAME=SELECTOR, such as headline=article h1")
    fields = {pair[1]: pair[2] for pair in pairs if pair}
    if len(fields) < len(pairs):
        raise ValueError("two fields have the same name")
    return fields


def _lines(value: object) -> list[str]:
    items = listed(value)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("give a list of lines, or a mapping")
    return [line for item in items for line in item.splitlines() if line.strip()]


def _keywords(words: list[str]) -> list[str]:
    return [word.strip() for listing in words for word in listing.split(",") if word.strip()]


class WebCrawl(Strict):
    name: SourceName = Field(title="Name", description="The name of the graph.")
    seeds: Annotated[
        list[str], BeforeValidator(_split), Field(max_length=100_000), Shown("URL_OR_FILE...")
    ] = Field(
        [], title="Seeds", description="The addresses to start from. One with no scheme is taken for https."
    )
    blogrolls: bool = Field(
        False, title="Blogrolls", description="Follow only blogrolls, and make a graph of blogs."
    )
    scope: Annotated[Scope, BeforeValidator(_scope)] | None = Field(
        None,
        title="Scope",
        description="`sites`: only the seeds' sites. `neighbours`, the default: also the pages that these "
        "link to directly. `any`: everywhere, which is the default for blogrolls.",
    )
    include: Annotated[UrlFilter | None, Shown(metavar="REGEX", section=_LINKS)] = Field(
        None, title="Include", description="Follow only links in which this regular expression is found."
    )
    exclude: Annotated[UrlFilter | None, Shown(metavar="REGEX", section=_LINKS)] = Field(
        None,
        title="Exclude",
        description="Follow no link or redirect in which this regular expression is found.",
    )
    order: Annotated[Annotated[Order, BeforeValidator(as_identifier)] | None, Shown(section=_LINKS)] = Field(
        None,
        title="Order",
        description="`breadth_first`, `in_links`, or `keywords`, which is the default if any are given.",
    )
    keywords: Annotated[
        list[str],
        BeforeValidator(listed),
        AfterValidator(_keywords),
        Shown("--keyword", "WORD", section=_LINKS),
    ] = Field(
        [], title="Keywords", description="Links with more of these in their address or text come first."
    )
    max_pages: int = Field(
        1000,
        ge=1,
        le=10_000_000,
        title="Most pages",
        description="The most addresses to ask for, whatever they answer.",
    )
    max_depth: Annotated[int, Shown(section=_LIMITS)] = Field(
        100, ge=0, le=10**6, title="Greatest depth", description="The most links between a seed and a page."
    )
    max_pages_per_site: Annotated[int | None, Shown(section=_LIMITS)] = Field(
        None, ge=1, title="Most pages per site", description="The most addresses to ask one site for."
    )
    max_calendar_pages: Annotated[int, Shown(section=_LIMITS)] = Field(
        50,
        ge=0,
        title="Most calendar pages",
        description="The most addresses of one site that look like a calendar's days or months.",
    )
    minutes: Annotated[float | None, Shown(section=_LIMITS)] = Field(
        None,
        gt=0,
        title="Deadline in minutes",
        description="Stop a run after this long. The next run goes on from there.",
    )
    delay_seconds: Annotated[float, Shown("--delay", "SECONDS", section=_LIMITS)] = Field(
        1,
        ge=0,
        le=600,
        title="Pause in seconds",
        description="The pause after each reply from a host, unless it asks for more.",
    )
    connections: Annotated[int, Shown(section=_LIMITS)] = Field(
        16, ge=1, le=256, title="Connections", description="How many hosts are asked at once."
    )
    level: Annotated[Level, BeforeValidator(lowered)] = Field(
        "page",
        title="Level",
        description="Whether a node is a `page` or a `site`. With blogrolls, it is a blog.",
    )
    merge_default_pages: Annotated[bool, Shown(section=_LINKS)] = Field(
        False,
        title="Merge default pages",
        description="Make one node of a folder and its `index.html` or `default.aspx`.",
    )
    fields: Annotated[
        dict[str, str], BeforeValidator(_fields), Shown("--field", "NAME=SELECTOR", section=_LINKS)
    ] = Field(
        {},
        title="Fields",
        description="CSS selectors, by name, whose text is kept for each page, as in `headline=h1`. "
        "`@href` after one keeps that attribute instead.",
    )
    blogroll_selector: Annotated[str | None, Shown(metavar="SELECTOR", section=_BLOGS)] = Field(
        None,
        title="Blogroll selector",
        description="A CSS selector for more blogrolls: their links, or what holds them.",
    )
    added_blogs: Annotated[
        dict[str, list[str]], BeforeValidator(_blogs), Shown("--add-blog", '"URL LINK..."', section=_BLOGS)
    ] = Field(
        {},
        title="Blogs added by hand",
        description="Blogs that refuse crawlers: each address, then the links of its blogroll.",
    )
    simulated: Annotated[bool, Shown(in_form=False)] = Field(
        False, title="Simulated", description="Label this graph as simulated on every page."
    )


class LinkSettings(Strict):
    web_crawls: Annotated[list[WebCrawl], named_apart("web crawls")] = Field(
        [], description="The crawls that scheduled runs repeat. See [Crawling the web](web-crawl.md)."
    )


SETTINGS = (LinkSettings,)
