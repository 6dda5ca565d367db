"""The DAGs' trigger forms. Each field is an option of `posts._run.Options`."""

from typing import Any, get_args

from airflow.sdk import Param

from crowdtrace._settings import PolicyName


def _optional(kind: str, title: str, description: str, **schema: Any) -> Param:
    return Param(None, type=["null", kind], title=title, description=description, **schema)


HARVEST_FORM = {
    "source": _optional("string", "Source", "A source from crowdtrace.yaml. Leave it empty for all of them."),
    "accounts": _optional(
        "array",
        "Accounts",
        "Bluesky handles, DIDs or profile URLs, one per line, to use instead of the settings' accounts. "
        "If you also name a source, its server, pace and daily budget apply.",
        items={"type": "string"},
    ),
    "save_as": _optional("string", "Save accounts as", "Keep these accounts as a source for the daily runs."),
    "requests": _optional(
        "integer", "Request budget", "The most requests this run may send, retries included.", minimum=0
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
        "The order in which posts are crawled. If empty, the source's setting, which is likes by default.",
        enum=[None, *get_args(PolicyName)],
    ),
    "pool_accounts": Param(
        False,
        type="boolean",
        title="Pool accounts",
        description="Rank all of a source's posts in one list, instead of raising each account evenly.",
    ),
    "dry_run": Param(
        False,
        type="boolean",
        title="Dry run",
        description="Send nothing. The log of plan_crawl shows the cost, the coverage and the finish date.",
    ),
}

WATCH_FORM = {
    "source": _optional(
        "string", "Source", "A source from crowdtrace.yaml. Leave it empty for all watched ones."
    ),
    "poll_all": Param(
        False, type="boolean", title="Poll all", description="Poll every account, whatever the schedule says."
    ),
}
