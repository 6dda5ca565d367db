"""The sources, and the other settings that all features share. A feature's own are in its `settings.py`."""

import math
import re
from functools import cache
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)

from crowdtrace.core.setting_types import (
    JETSTREAM,
    Languages,
    ServerUrl,
    Share,
    SourceName,
    StreamUrl,
    Strict,
    TokenPlace,
    Topic,
    as_identifier,
    as_share,
    listed,
    lowered,
    named_apart,
)
from crowdtrace.core.time import Instant, Window

Platform = Literal["bluesky", "mastodon", "facebook", "weibo"]
PolicyName = Literal["likes", "comments", "reposts", "lifetime", "chronological", "random", "network"]
Policy = Annotated[PolicyName, BeforeValidator(lowered)]
AuditShare = Annotated[Share, Field(le=0.9)]
PollOrder = Literal["risk", "round_robin"]
Cause = Literal["author", "moderator", "unknown"]
Severity = Literal["blocking", "warning"]

PUBLIC_STREAM = f"wss://jetstream.us-east.bsky.network{JETSTREAM}"


def _labeler_id(text: str) -> str:
    """A server ignores the whole list of labelers if one is malformed."""
    if not re.fullmatch(r"did:[a-z]+:[a-zA-Z0-9._:%-]{0,200}[a-zA-Z0-9._-]", did := text.strip()):
        raise ValueError(f"{text[:100]!r} is not a labeler's DID, such as did:plc:ar7c4by46qjdydhdevvrndac")
    return did.lower() if did.startswith("did:plc:") else did


LabelerId = Annotated[str, AfterValidator(_labeler_id)]


class Period(Strict):
    since: Instant | None = Field(None, description="Only posts from this date or time on.")
    until: Instant | None = Field(None, description="Only posts before this date or time.")

    @property
    def window(self) -> Window:
        return Window.between(self.since, self.until)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.window:
            raise ValueError("`since` must be before `until`; the day named by `until` is not included")
        return self


class Source(Period):
    name: SourceName = Field(description="How runs and pages refer to this source.")
    platform: Annotated[Platform, BeforeValidator(lowered)] = Field(
        "bluesky", description="bluesky, mastodon, facebook or weibo. See [Platforms](platforms.md)."
    )
    accounts: Annotated[list[str], BeforeValidator(listed)] = Field(
        [],
        description="Handles, ids or profile URLs. On Bluesky, also [lists and starter "
        "packs](platforms.md#lists-and-starter-packs).",
    )
    accounts_file: str | None = Field(
        None, description="A text or CSV file with more accounts, relative to the home."
    )
    topics: Annotated[list[Topic], BeforeValidator(listed)] = Field(
        [],
        max_length=1000,
        description="[Words, phrases and hashtags](topics.md). Anyone's posts that have one are kept. On "
        "Mastodon, only hashtags.",
    )
    languages: Languages = Field([], description="Keep only the topic posts in these, such as `[de, en]`.")
    keep_deleted_text: bool = Field(
        False, description="Keep the words of a topic post after its author has deleted it."
    )
    harvest: bool = Field(True, description="Harvest in runs that name no source.")
    crawl: bool = Field(True, description="Crawl in runs that name no source.")
    watch: bool = Field(
        False,
        description="Watch for deletions in runs that name no source. With `topics`, the default is true.",
    )
    paused: bool = Field(False, description="Leave it out of runs that name no source, and end its watch.")
    requests_per_second: float = Field(
        5, gt=0, description="The pace of all runs together. Sources on one server share the lowest."
    )
    requests_per_day: int | None = Field(
        None, ge=0, description="The cap on all runs, backfills and commands together, per UTC day."
    )
    budget_of: SourceName | None = Field(
        None,
        description="Spend the daily budget of the source with this name, whose `requests_per_day` and "
        "`watch_share` replace this source's. `--save-as` sets it.",
    )
    include_replies: bool = Field(False, description="Count an account's replies as its posts.")
    ignore_noindex: bool = Field(
        False, description="On Mastodon, also collect people whose profiles ask not to be indexed."
    )
    refresh_days: float = Field(
        7, ge=0, le=36500, description="Each harvest reads again the counts of posts this recent."
    )
    min_age_hours: float = Field(24, ge=0, le=876000, description="A post is crawled once it is this old.")
    rank_by: Policy = Field(
        "likes", description="likes, comments, reposts, lifetime, chronological, random or network."
    )
    crawl_reposts: bool = Field(
        False,
        description="Also fetch [who reposted and quoted](whole-posts.md#who-reposted-and-quoted) each "
        "crawled post.",
    )
    seed: int = Field(0, description="Fixes the order of the random policy, and the audit sample.")
    coverage: Share | None = Field(
        None, description="Stop when this share of each account's interactions is crawled."
    )
    pool_accounts: bool = Field(
        False, description="Rank the source's posts in one list, so that large accounts take more."
    )
    recrawl_share: Share = Field(
        0.2, description="The most of a run's budget that goes to posts whose counts have changed."
    )
    audit_share: AuditShare = Field(
        0, description="The part of a crawl's budget for a random sample, from which totals are estimated."
    )
    watch_posts: int = Field(
        200, ge=1, le=5000, description="How many of a timeline's newest entries each poll reads."
    )
    watch_requests_per_hour: int | None = Field(
        None, description="The watch's cap per UTC hour. Without it, polls are planned for 3,000."
    )
    watch_share: Share = Field(0.5, description="The part of `requests_per_day` that only the watch spends.")
    recheck_share: Annotated[Share, Field(le=0.9)] = Field(
        0.1, description="The part of the watch's budget for older posts and for samples at their host."
    )
    poll_by: Annotated[PollOrder, BeforeValidator(as_identifier)] = Field(
        "risk", description="`risk`, or `round_robin`, which treats all accounts alike."
    )
    save_images: bool = Field(False, description="Keep a post's images when the watch first sees it.")
    save_proofs: bool = Field(
        False,
        description="On Bluesky, keep a post's [signed proof](evidence.md#proofs-at-first-sight) when the "
        "watch first sees it.",
    )
    max_image_mb: float = Field(5, gt=0, le=100, description="A larger image is not kept.")
    base_url: ServerUrl | None = Field(None, description="The API server, if not the public one.")
    stream_url: StreamUrl | None = Field(
        None,
        description="On Bluesky, a [Jetstream, a firehose](streams.md) or `off`. By default Bluesky's own "
        "Jetstream, but `off` with a `base_url`.",
    )
    token_env: TokenPlace | None = Field(None, description="The environment variable that holds the token.")
    token_connection: TokenPlace | None = Field(
        None, description="The Airflow Connection whose password is the token. DAGs prefer it."
    )
    plc_url: ServerUrl | None = Field(None, description="Bluesky's DID directory, if not the public one.")
    labeler: str | None = Field(None, description="The moderation service's DID, if not Bluesky's own.")
    extra_labelers: Annotated[list[LabelerId], BeforeValidator(listed)] = Field(
        [],
        description="The DIDs of further Bluesky labelers whose "
        "[labels](deletions.md#hidden-and-labelled-posts) are kept.",
    )
    simulated: bool = Field(False, description="Label this source's data as simulated on every page.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_token(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.keys() & {"token", "access_token"}:
            raise ValueError(
                "a token is a secret, so it cannot go here. Give `token_env`, the name of an environment "
                "variable that holds it, or `token_connection`, the id of an Airflow Connection"
            )
        return values

    @model_validator(mode="before")
    @classmethod
    def _watch_topics(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("topics") and values.get("watch") in (None, ""):
            return {**values, "watch": True}
        return values

    @model_serializer(mode="wrap")
    def _say_if_topics_are_watched(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """If `watch: false` were left out as a default, it would be read back as true."""
        fields: dict[str, Any] = dump(self)
        return {**fields, "watch": self.watch} if fields.get("topics") else fields

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        if self.platform != "bluesky" and self.stream_url not in (None, "off"):
            raise ValueError("only Bluesky has a stream, so take `stream_url` out")
        if not self.topics:
            if self.languages:
                raise ValueError(
                    "`languages` chooses among the posts of `topics`, so give some, or take it out"
                )
        elif self.platform == "bluesky":
            if not self.stream:
                raise ValueError(
                    "Bluesky's topics are read from a stream, so give its address as `stream_url`. It is off "
                    "by default where `base_url` is set"
                )
        elif self.platform != "mastodon":
            raise ValueError("`topics` works only on Bluesky and Mastodon, so leave it out here")
        elif not self.base_url:
            raise ValueError("give the Mastodon server whose hashtag timelines to read as `base_url`")
        elif words := [topic for topic in self.topics if not topic.startswith("#")]:
            raise ValueError(
                f'Mastodon lists posts only by hashtag, such as "#ferry", and not by {words[0]!r}'
            )
        return self

    @property
    def stream(self) -> str | None:
        """The address of the stream to read. A source on another server gets no public one by default."""
        if self.platform != "bluesky" or self.stream_url == "off":
            return None
        return self.stream_url or (None if self.base_url else PUBLIC_STREAM)

    @model_validator(mode="after")
    def _check_token(self) -> Self:
        if self.has_token:
            if self.platform == "bluesky":
                raise ValueError("Bluesky takes no token. If the accounts are elsewhere, set `platform`")
            if self.platform == "mastodon" and not self.base_url:
                raise ValueError("a Mastodon token is for one server, so give its address as `base_url`")
        return self

    @model_validator(mode="after")
    def _check_crawl_reposts(self) -> Self:
        if self.crawl_reposts and self.platform not in ("bluesky", "mastodon"):
            raise ValueError("`crawl_reposts` works only on Bluesky and Mastodon, so leave it out here")
        return self

    @model_validator(mode="after")
    def _check_labelers(self) -> Self:
        if self.extra_labelers and self.platform != "bluesky":
            raise ValueError("only Bluesky has labelers, so take `extra_labelers` out")
        return self

    @model_validator(mode="after")
    def _check_save_proofs(self) -> Self:
        if self.save_proofs and self.platform != "bluesky":
            raise ValueError("only Bluesky signs posts, so take `save_proofs` out")
        return self

    @property
    def has_token(self) -> bool:
        return bool(self.token_env or self.token_connection)

    @property
    def budget_key(self) -> str:
        """The same for all sources that spend one daily budget."""
        return (self.budget_of or self.name).casefold()

    @property
    def least_watch_requests(self) -> int:
        """Enough for one poll, and to settle one suspect."""
        return math.ceil(self.watch_posts / 100) + 6

    @model_validator(mode="after")
    def _check_watch_budget(self) -> Self:
        least = self.least_watch_requests
        if self.watch_requests_per_hour is not None and self.watch_requests_per_hour < least:
            raise ValueError(f"`watch_requests_per_hour` must be {least} or more, for a poll and its lookups")
        return self

    @property
    def watch_requests_per_day(self) -> int | None:
        return None if self.requests_per_day is None else int(self.requests_per_day * self.watch_share)


def _with_shared_budgets(sources: list[Source]) -> list[Source]:
    """Follow each `budget_of` to its end. If it names a missing source, the last cap on the way holds."""
    named = {source.name.casefold(): source for source in sources}

    def resolved(source: Source) -> Source:
        chain = [source]
        while (lender := named.get(chain[-1].budget_key)) and lender is not chain[-1]:
            if lender in chain:
                raise ValueError(f"`budget_of` leads from {lender.name} in a circle")
            chain.append(lender)
        if len(chain) == 1:
            return source
        budget = chain[-1].model_dump(include={"requests_per_day", "watch_share"})
        return source.model_copy(update={**budget, "budget_of": chain[-1].budget_of or chain[-1].name})

    return list(map(resolved, sources))


def _with_pauses(sources: list[Source]) -> list[Source]:
    switched_off = {"harvest": False, "crawl": False, "watch": False}
    return [source.model_copy(update=switched_off) if source.paused else source for source in sources]


class CheckSetting(Strict):
    threshold: Annotated[float, BeforeValidator(as_share)] | None = None
    severity: Annotated[Severity, BeforeValidator(lowered)] | None = None


def _threshold_alone(value: object) -> object:
    return value if isinstance(value, dict | CheckSetting) else {"threshold": value}


class Settings(Strict):
    sources: Annotated[
        list[Source],
        named_apart("sources"),
        AfterValidator(_with_shared_budgets),
        AfterValidator(_with_pauses),
    ] = Field([], description="The groups of accounts to collect.")
    quality: dict[str, Annotated[CheckSetting, BeforeValidator(_threshold_alone)]] = Field(
        {}, description="Your own threshold or severity for a check, by its name."
    )
    allow_private_addresses: bool = Field(
        False, description="Follow addresses found in fetched content even when they are not public."
    )
    contact: str | None = Field(
        None,
        pattern=r"^[ -~]{1,200}$",
        description="An e-mail address or URL for the User-Agent, so that operators can reach you.",
    )
    memory_limit_mb: int = Field(
        1500, ge=200, description="What DuckDB may use in one step before it spills to disk."
    )
    store_wait_seconds: float = Field(
        300, ge=0, description="How long to wait for the store while another program holds it."
    )

    def sharing_budget(self, name: str) -> list[Source]:
        """The sources that spend the same daily budget as the one with this name, which is among them."""
        keys = [source.budget_key for source in self.sources if source.name.casefold() == name.casefold()]
        return [source for source in self.sources if source.budget_key in keys]


@cache
def with_sections(sections: tuple[type[Strict], ...]) -> type[Settings]:
    """The model of the whole crowdtrace.yaml. Each section is a model of some of its top-level keys."""
    bases: Any = (*reversed(sections), Settings)
    return cast(type[Settings], create_model("Settings", __base__=bases))
