"""The trigger form of `web_crawl`. An empty field leaves the crawl's own setting as it is."""

from typing import Any

from airflow.sdk import Param

from crowdtrace.features.links.settings import Level, Order, Scope, WebCrawl
from crowdtrace.orchestration.forms import one_of, tick_box


def _field(
    name: str, kind: str, title: str, description: str | None = None, **schema: Any
) -> tuple[str, Param]:
    if setting := WebCrawl.model_fields.get(name):
        plain = isinstance(setting.default, int | float | str) and kind != "boolean"
        description = (description or setting.description or "").replace("`", "")
        description += f" The default is {setting.default}." if plain else ""
    if kind == "boolean":
        return name, tick_box(title, description, **schema)
    kinds = ["null", kind, "string"] if kind == "array" else ["null", kind]
    return name, Param(None, type=kinds, title=title, description=description, **schema)


_LIMITS, _LINKS, _BLOGS, _EARLIER = "Limits and manners", "Links and fields", "Blogrolls", "An earlier crawl"

WEBCRAWL_FORM = dict(
    [
        _field(
            "name", "string", "Name", "The graph's name. Leave it empty for the crawls in crowdtrace.yaml."
        ),
        _field("seeds", "array", "Seeds", "The addresses to start from, one per line."),
        _field("blogrolls", "boolean", "Blogrolls"),
        _field("max_pages", "integer", "Most pages", minimum=1),
        _field("scope", "string", "Scope", **one_of(Scope)),
        _field("level", "string", "Level", **one_of(Level)),
        _field("max_depth", "integer", "Greatest depth", minimum=0, section=_LIMITS),
        _field("max_pages_per_site", "integer", "Most pages per site", minimum=1, section=_LIMITS),
        _field("max_calendar_pages", "integer", "Most calendar pages", minimum=0, section=_LIMITS),
        _field("minutes", "number", "Deadline in minutes", exclusiveMinimum=0, section=_LIMITS),
        _field("delay_seconds", "number", "Pause in seconds", minimum=0, section=_LIMITS),
        _field("connections", "integer", "Connections", minimum=1, section=_LIMITS),
        _field("order", "string", "Order", **one_of(Order), section=_LINKS),
        _field("keywords", "array", "Keywords", section=_LINKS),
        _field("include", "string", "Include", section=_LINKS),
        _field("exclude", "string", "Exclude", section=_LINKS),
        _field("merge_default_pages", "boolean", "Merge default pages", section=_LINKS),
        _field(
            "fields", "array", "Fields", "One NAME=SELECTOR per line, such as headline=h1.", section=_LINKS
        ),
        _field("blogroll_selector", "string", "Blogroll selector", section=_BLOGS),
        _field(
            "added_blogs",
            "array",
            "Blogs added by hand",
            "One line per blog that refuses crawlers: its address, then the links of its blogroll.",
            section=_BLOGS,
        ),
        _field(
            "again", "boolean", "Again", "Begin anew, even if the last crawl could go on.", section=_EARLIER
        ),
        _field(
            "retry", "boolean", "Retry", "Ask again for what failed for a passing reason.", section=_EARLIER
        ),
        _field(
            "rebuild", "boolean", "Rebuild", "Make the graph from the WARC files alone.", section=_EARLIER
        ),
    ]
)
