"""What a user may ask of a harvest or a crawl."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from crowdtrace.core.options import Lines, Options, Shown
from crowdtrace.core.setting_types import Share, SourceName
from crowdtrace.core.settings import AuditShare, Period, Policy
from crowdtrace.core.time import Instant

RunKind = Literal["harvest", "crawl", "watch"]


class HarvestOptions(Period, Options):
    kind: ClassVar[RunKind] = "harvest"

    source: Annotated[str | None, Shown(metavar="NAME")] = Field(
        None, title="Source", description="One source from crowdtrace.yaml. By default, all of them."
    )
    accounts: Annotated[Lines, Shown("--account", "ACCOUNT")] = Field(
        [],
        title="Accounts",
        description="Handles, ids, or the URLs of profiles or lists, to use instead of the settings' "
        "accounts. If you also name a source, its platform, pace and daily budget apply. Otherwise they are "
        "on Bluesky.",
    )
    save_as: Annotated[SourceName | None, Shown(metavar="NAME")] = Field(
        None,
        title="Save accounts as",
        description="Keep those accounts as a new source for the daily runs. It shares the daily budget of "
        "the source that you name.",
    )
    requests: int | None = Field(
        None, ge=0, title="Request budget", description="The most requests to send, retries included."
    )
    minutes: float | None = Field(
        None, gt=0, le=10**6, title="Deadline in minutes", description="Send no request after this long."
    )
    since: Instant | None = Field(None, title="Since", description="Only posts from this UTC date on.")
    until: Instant | None = Field(None, title="Until", description="Only posts before this UTC date.")


class CrawlOptions(HarvestOptions):
    kind: ClassVar[RunKind] = "crawl"

    coverage: Annotated[Share | None, Shown(metavar="SHARE")] = Field(
        None,
        title="Coverage target",
        description="Stop when this share of each account's likes and comments is crawled, as 80% or 0.8.",
    )
    rank_by: Policy | None = Field(
        None,
        title="Rank by",
        description="The order in which posts are crawled. A source's default is likes.",
    )
    audit_share: Annotated[AuditShare | None, Shown(metavar="SHARE")] = Field(
        None,
        title="Audit share",
        description="The part of the budget for a random sample, from which totals are estimated, as 10% or "
        "0.1.",
    )
    pool_accounts: bool = Field(
        False,
        title="Pool accounts",
        description="Rank all of a source's posts in one list, instead of raising each account evenly.",
    )
    dry_run: bool = Field(
        False,
        title="Dry run",
        description="Send nothing, and show the cost, the coverage and the finish date.",
    )
