"""The DAGs' trigger forms. Each field is an option of `posts._run.Options` or `archives._job.Options`."""

from typing import Any, get_args

from airflow.sdk import Param

from crowdtrace.core.settings import PolicyName


def _optional(kind: str, title: str, description: str | None, **schema: Any) -> Param:
    return Param(None, type=["null", kind], title=title, description=description, **schema)


def tick_box(title: str, description: str | None, **schema: Any) -> Param:
    return Param(False, type="boolean", title=title, description=description, **schema)


def one_of(names: Any) -> dict[str, Any]:
    """The schema of a list of a Literal's names, whose empty choice would else read "null"."""
    return {"enum": [None, *get_args(names)], "values_display": {"null": "As in the settings"}}


HARVEST_FORM = {
    "source": _optional("string", "Source", "A source from crowdtrace.yaml. Leave it empty for all of them."),
    "accounts": _optional(
        "array",
        "Accounts",
        "Handles, ids or profile URLs, one per line, to use instead of the settings' accounts. If you also "
        "name a source, its platform, pace and daily budget apply. Otherwise they are on Bluesky.",
        items={"type": "string"},
    ),
    "save_as": _optional(
        "string",
        "Save accounts as",
        "Keep these accounts as a new source for the daily runs. It has a daily budget of its own, "
        "copied from the source that you name.",
    ),
    "requests": _optional(
        "integer",
        "Request budget",
        "The most requests this run may send, retries included. A backfill takes this and the other fields "
        "only if you tick “Override parameters on existing runs”.",
        minimum=0,
    ),
    "minutes": _optional(
        "number", "Deadline in minutes", "Send no request after this long.", exclusiveMinimum=0
    ),
    "since": _optional("string", "Since", "Only posts from this UTC day on.", format="date"),
    "until": _optional("string", "Until", "Only posts before this UTC day.", format="date"),
}

CRAWL_FORM = {
    **HARVEST_FORM,
    "coverage": _optional(
        "number",
        "Coverage target",
        "Stop when this share of each account's likes and comments is crawled: 0.8 is 80%.",
        minimum=0,
        maximum=1,
    ),
    "rank_by": _optional(
        "string",
        "Rank by",
        "The order in which posts are crawled. A source's default is likes.",
        **one_of(PolicyName),
    ),
    "audit_share": _optional(
        "number",
        "Audit share",
        "The part of the budget for a random sample, from which totals are estimated: 0.1 is 10%.",
        minimum=0,
        maximum=0.9,
    ),
    "pool_accounts": tick_box(
        "Pool accounts", "Rank all of a source's posts in one list, instead of raising each account evenly."
    ),
    "dry_run": tick_box(
        "Dry run", "Send nothing. The log of plan_crawl shows the cost, the coverage and the finish date."
    ),
}

ARCHIVE_FORM = {
    "paths": Param(
        None,
        type=["null", "array", "string"],
        title="Files, folders or URLs",
        description="One per line. A relative path starts at the Crowdtrace home. With an index, URL "
        "patterns such as example.org/news/*. Leave it empty for the collections in crowdtrace.yaml.",
    ),
    "name": _optional(
        "string", "Collection", "Where the results go. If empty, it is named after the first path."
    ),
    "since": _optional("string", "Since", "Only captures from this UTC day on.", format="date"),
    "until": _optional("string", "Until", "Only captures before this UTC day.", format="date"),
    "url_filter": _optional(
        "string", "URL filter", "Only pages in whose URL this regular expression is found."
    ),
    "cdx": _optional(
        "string", "Index", "wayback, commoncrawl, a crawl such as CC-MAIN-2024-10, or a CDX server's address."
    ),
    "names_file": _optional("string", "List of names", "The path of your own list, with one name to a line."),
    "accurate": tick_box("Accurate", "Check names with a transformer, which is much slower."),
    "replace": tick_box(
        "Replace", "Make the collection anew from these archives alone, as other settings require."
    ),
}

WATCH_FORM = {
    "source": _optional(
        "string", "Source", "A source from crowdtrace.yaml. Leave it empty for all watched ones."
    ),
    "poll_all": tick_box("Poll all", "Poll every account, whatever the schedule says."),
}
