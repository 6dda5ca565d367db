"""The tables that a batch may fill: their keys, and how a new observation meets a stored one."""

from dataclasses import dataclass
from typing import Literal

ACCOUNT_KEY = ("platform", "account_id")
POST_KEY = (*ACCOUNT_KEY, "post_id")
EPISODE_KEY = (*POST_KEY, "episode")
EDITION_KEY = ("graph", "edition")


@dataclass(frozen=True)
class Table:
    name: str
    key: tuple[str, ...]
    # "field": each field keeps its newest known value. "row": the newest row wins whole, nulls included.
    newest: Literal["field", "row"]
    schema: str = "main"
    # The part of the key that may be null.
    optional_key: tuple[str, ...] = ()
    # The table whose every observation this one keeps. Publishing fills it; batches do not.
    history_of: str | None = None


TABLES = {
    table.name: table
    for table in (
        Table("accounts", ACCOUNT_KEY, "field"),
        Table("account_counts", (*ACCOUNT_KEY, "observed_at"), "row", history_of="accounts"),
        Table("source_accounts", ("source", "platform", "given_as"), "row"),
        Table("posts", POST_KEY, "field"),
        Table("post_counts", (*POST_KEY, "observed_at"), "row", history_of="posts"),
        Table("post_media", (*POST_KEY, "position"), "row"),
        Table("comments", (*POST_KEY, "comment_id"), "field"),
        Table("likes", (*POST_KEY, "comment_id", "user_id"), "field", optional_key=("comment_id",)),
        Table("feed_walks", (*ACCOUNT_KEY, "walk_id"), "row", schema="internal"),
        Table("listings", (*POST_KEY, "kind", "subject_id"), "row", schema="internal"),
        Table("saved_images", (*POST_KEY, "position"), "row"),
        Table("watched_accounts", ACCOUNT_KEY, "row"),
        Table("account_events", (*ACCOUNT_KEY, "number"), "row"),
        Table("lookups", (*EPISODE_KEY, "observed_at"), "row"),
        Table("timelines", ACCOUNT_KEY, "row", schema="internal"),
        Table("sightings", (*POST_KEY, "kind"), "row", schema="internal"),
        Table("suspicions", EPISODE_KEY, "row", schema="internal"),
        Table("verdicts", EPISODE_KEY, "row", schema="internal"),
        Table("closed_gaps", (*ACCOUNT_KEY, "started_at"), "row", schema="internal"),
        Table("collections", ("name",), "row"),
        Table("archive_files", ("collection", "location", "selection"), "row"),
        Table("captures", ("collection", "capture_id"), "row"),
        Table("co_mentions", ("collection", "capture_id", "position"), "row"),
        Table("graph_editions", EDITION_KEY, "row"),
        Table("edition_nodes", (*EDITION_KEY, "node"), "row", schema="internal"),
        Table("edition_links", (*EDITION_KEY, "source", "target"), "row", schema="internal"),
        Table("edition_pages", (*EDITION_KEY, "url"), "row", schema="internal"),
    )
}

# What a batch left out. These are stored with its report, whether or not the batch is published.
REPORT_TABLES = ("set_aside", "dropped_records")
