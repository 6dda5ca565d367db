"""The tables that a batch may fill: their keys, and how a new observation meets a stored one."""

from dataclasses import dataclass
from typing import Literal

ACCOUNT_KEY = ("platform", "account_id")
POST_KEY = (*ACCOUNT_KEY, "post_id")
EPISODE_KEY = (*POST_KEY, "episode")
EDITION_KEY = ("graph", "edition")
RANKING_KEY = (*EDITION_KEY, "ranking")
_GROUPS = ("source_group", "target_group")
# Of a table whose key begins with this, only the rows of the newest evaluation are kept.
STUDY_KEY = ("night", "study")
CURVE_KEY = (*STUDY_KEY, *ACCOUNT_KEY, "policy", "sample_share")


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
    # A field, and the flag that says it is cut. A cut value never replaces a whole one.
    cut: tuple[str, str] | None = None
    # SQL that is true where the `new` row, though newer, says too little to replace the `old` one whole.
    old_stays: str = "false"


# A server error does not show that an account is back, and would unhide its text. Reading its profile does.
_STILL_UNAVAILABLE = """old.state = 'unavailable' AND new.state = 'failed' AND old.account_id IS NOT NULL
    AND NOT EXISTS (
        FROM accounts a WHERE (a.platform, a.account_id) = (old.platform, old.account_id)
            AND a.batch_id = new.batch_id)"""

TABLES = {
    table.name: table
    for table in (
        Table("accounts", ACCOUNT_KEY, "field"),
        Table("account_counts", (*ACCOUNT_KEY, "observed_at"), "row", history_of="accounts"),
        Table("source_accounts", ("source", "platform", "given_as"), "row", old_stays=_STILL_UNAVAILABLE),
        Table("posts", POST_KEY, "field", cut=("text", "text_cut")),
        Table("post_counts", (*POST_KEY, "observed_at"), "row", history_of="posts"),
        Table("post_media", (*POST_KEY, "position"), "row"),
        Table("comments", (*POST_KEY, "comment_id"), "field"),
        Table("likes", (*POST_KEY, "comment_id", "user_id"), "field", optional_key=("comment_id",)),
        Table("opt_outs", ("id_digest",), "row", schema="internal"),
        Table("feed_walks", (*ACCOUNT_KEY, "walk_id"), "row", schema="internal"),
        Table("listings", (*POST_KEY, "kind", "subject_id"), "row", schema="internal"),
        Table("full_listings", (*POST_KEY, "kind", "subject_id", "observed_at"), "row", schema="internal"),
        Table("audit_frames", POST_KEY, "row", schema="internal"),
        Table("saved_images", (*POST_KEY, "position"), "row"),
        Table("watched_accounts", ACCOUNT_KEY, "row"),
        Table("account_events", (*ACCOUNT_KEY, "number"), "row"),
        Table("lookups", (*EPISODE_KEY, "observed_at"), "row"),
        Table("texts", (*POST_KEY, "observed_at"), "row", schema="internal"),
        Table("timelines", ACCOUNT_KEY, "row", schema="internal"),
        Table("sightings", (*POST_KEY, "kind"), "row", schema="internal"),
        Table("suspicions", EPISODE_KEY, "row", schema="internal"),
        Table("verdicts", EPISODE_KEY, "row", schema="internal"),
        Table("closed_gaps", (*ACCOUNT_KEY, "started_at"), "row", schema="internal"),
        Table("collections", ("name",), "row"),
        Table("archive_files", ("collection", "location", "selection"), "row"),
        Table("captures", ("collection", "capture_id"), "row"),
        Table("co_mentions", ("collection", "capture_id", "position"), "row"),
        Table("evaluations", STUDY_KEY, "row"),
        Table("evaluation_metrics", (*STUDY_KEY, "subject", "metric"), "row"),
        Table("evaluation_gaps", (*STUDY_KEY, "subject", "missing"), "row"),
        Table("evaluated_accounts", (*STUDY_KEY, *ACCOUNT_KEY), "row"),
        Table("coverage_curves", (*CURVE_KEY, "axis"), "row"),
        Table("network_curves", (*CURVE_KEY, "axis"), "row"),
        Table("degree_distributions", (*CURVE_KEY, "degree_from"), "row"),
        Table("prediction_fits", (*STUDY_KEY, *ACCOUNT_KEY, "predictor"), "row"),
        Table(
            "statistical_tests",
            (*STUDY_KEY, "cohort", "test", "compared", "axis", "sample_share"),
            "row",
            optional_key=("axis", "sample_share"),
        ),
        Table("descriptive_statistics", (*STUDY_KEY, "cohort", "measure"), "row"),
        Table("recommendations", (*STUDY_KEY, *ACCOUNT_KEY, "goal", "target"), "row"),
        Table("verdict_rechecks", (*STUDY_KEY, *EPISODE_KEY), "row"),
        Table("rank_moves", (*STUDY_KEY, "graph", "node"), "row"),
        Table("graph_editions", EDITION_KEY, "row"),
        Table("edition_nodes", (*EDITION_KEY, "node"), "row", schema="internal"),
        Table("edition_links", (*EDITION_KEY, "source", "target"), "row", schema="internal"),
        Table("edition_pages", (*EDITION_KEY, "url"), "row", schema="internal"),
        Table("ranking_history", RANKING_KEY, "row"),
        Table("ranking_scores", (*RANKING_KEY, "node"), "row", schema="internal"),
        Table("ranking_iterations", (*RANKING_KEY, "measure", "iteration"), "row", schema="internal"),
        Table("ranking_correlations", (*RANKING_KEY, "measure", "other"), "row", schema="internal"),
        Table("ranking_groups", (*RANKING_KEY, *_GROUPS), "row", schema="internal", optional_key=_GROUPS),
    )
}

# What a batch left out. These are stored with its report, whether or not the batch is published.
REPORT_TABLES = ("set_aside", "dropped_records", "failed_rows")
# What `dropped_records` has for a batch's id where rows were removed later. A date follows the second.
BY_ERASE, BY_RETENTION = "erase", "retention-"
