"""Every check, and the suite that each stage must pass.

A check is one SQL measurement of the staged batch and a threshold. DuckDB takes the measurements, so a batch
is never loaded into memory; Great Expectations judges them. A null measurement means it does not apply.
"""

from collections.abc import Callable

from crowdtrace.features.evaluation.checks import CURVES_UNSOUND, FIGURES_OUT_OF_RANGE, FIGURES_WITHOUT_BASIS
from crowdtrace.features.links.checks import CRAWL_CHECKS, GRAPH_ROWS_READ, RANK_CHECKS
from crowdtrace.pipeline.batch import Batch, Stage
from crowdtrace.pipeline.check import Check
from crowdtrace.pipeline.empty_batches import NOTHING_COLLECTED
from crowdtrace.store.tables import TABLES, Table


def _total(queries: list[str]) -> str:
    return "SELECT " + " + ".join(f"({query})" for query in queries)


def _count(tables: tuple[str, ...], condition: str = "true") -> list[str]:
    return [f"SELECT count(*) FROM {table} WHERE {condition}" for table in tables]


_KEYED = [table for table in TABLES.values() if not table.history_of]
_CONTENT = ("posts", "comments", "likes")
_GOOD = f"({_total(_count(_CONTENT))})"
_FAULTY = "(SELECT count(*) FROM set_aside WHERE faulty)"

# A run that its host turned away at once has tried too little to say that nothing failed.
_UNLESS_STOPPED = "HAVING count(*) > 0 OR getvariable('collect_failed') IS NOT true"


def _over_staged_tables(count: Callable[[Table], str]) -> Callable[[Batch], str]:
    """A batch has few of the tables, and planning a query over all of them takes longer than running it."""
    return lambda batch: _total(
        ["SELECT 0", *(count(table) for table in _KEYED if batch.has_file(table.name))]
    )


def _without_key(table: Table) -> str:
    empty = (f"coalesce({name}::VARCHAR, '') = ''" for name in table.key if name not in table.optional_key)
    return f"SELECT count(*) FROM {table.name} WHERE observed_at IS NULL OR {' OR '.join(empty)}"


def _repeated_keys(table: Table) -> str:
    name, key = table.name, ", ".join(table.key)
    # Grouping hashes first keeps the ids themselves out of memory.
    return f"""SELECT count(*) - count(DISTINCT ({key},)) FROM {name}
        WHERE hash({key}) IN (SELECT hash({key}) FROM {name} GROUP BY 1 HAVING count(*) > 1)"""


KEYS_PRESENT = Check(
    "keys_present",
    "Rows that lack an id or the time they were observed",
    _over_staged_tables(_without_key),
    essential=True,
)
KEYS_UNIQUE = Check(
    "keys_unique", "Rows that repeat another row's id", _over_staged_tables(_repeated_keys), essential=True
)
COUNTS_IN_RANGE = Check(
    "counts_in_range",
    "Posts with a count below zero or above a billion",
    "SELECT count(*) FROM posts WHERE least(like_count, comment_count, repost_count, quote_count) < 0 "
    "OR greatest(like_count, comment_count, repost_count, quote_count) > 1e9",
)
DATES_PLAUSIBLE = Check(
    "dates_plausible",
    "Rows dated before 1990, or more than a day after they were observed",
    _total(_count(_CONTENT, "created_at < '1990-01-01' OR created_at > observed_at + INTERVAL 1 DAY")),
    severity="warning",
)
SET_ASIDE_SHARE = Check(
    "set_aside_share",
    "Share of the rows that were set aside as faulty",
    f"SELECT {_FAULTY} / nullif({_FAULTY} + {_GOOD}, 0)",
    threshold=0.05,
    unit="share",
    # Two bad rows never cost a batch in which the good ones are as many.
    leeway=f"SELECT least(2, {_GOOD}) / nullif({_FAULTY} + {_GOOD}, 0)",
)
NOTHING_SET_ASIDE = Check(
    "set_aside_rows", "Rows that were set aside as faulty", f"SELECT {_FAULTY}", severity="warning"
)
POSTS_HAVE_ACCOUNTS = Check(
    "posts_have_accounts",
    "Posts whose account is not in the batch",
    "SELECT count(*) FROM posts ANTI JOIN accounts USING (platform, account_id)",
)
COMMENTS_HAVE_POSTS = Check(
    "comments_have_posts",
    "Comments whose post is not in the batch",
    "SELECT count(*) FROM comments ANTI JOIN posts USING (platform, account_id, post_id)",
)
COUNTS_PRESENT = Check(
    "counts_present",
    "Share of the posts that have a like count or a comment count, which ranking needs",
    # Weiboscope's format has no counts.
    "SELECT avg((coalesce(like_count, comment_count) IS NOT NULL)::INT) AS share FROM posts "
    "HAVING share > 0 OR bool_or(platform != 'weibo')",
    "at least",
    0.9,
    "share",
    "warning",
)
TEXT_INTACT = Check(
    "text_replaced",
    "Posts kept with replacement characters, which stand for text that could not be decoded",
    "SELECT count(*) FROM posts WHERE contains(text, chr(65533))",
    severity="warning",
)
ACCOUNTS_READ = Check(
    "accounts_failed",
    "Accounts that could not be read",
    "SELECT count(*) FROM source_accounts WHERE state IN ('failed', 'unavailable') " + _UNLESS_STOPPED,
    severity="warning",
)
VOLUME = Check(
    "volume",
    "Posts listed, as a share of those that the last harvest found for the same days (if 50 or more)",
    "SELECT sum(posts) / sum(expected_posts) FROM feed_walks WHERE finished AND expected_posts > 0 "
    "HAVING sum(expected_posts) >= 50",
    "at least",
    0.1,
    "share",
    compares_runs=True,
)
FEEDS_WHOLE = Check(
    "feeds_short",
    "Feeds that ended well short of their account's count of posts",
    "SELECT count(DISTINCT account_id) FROM feed_walks WHERE finished AND problem IS NOT NULL",
    severity="warning",
)
FRESHNESS = Check(
    "freshness",
    "Hours from the batch's newest observation to this audit",
    "SELECT greatest(epoch(now() - max(observed_at)), 0) / 3600 FROM "
    "(SELECT observed_at FROM source_accounts UNION ALL SELECT observed_at FROM listings) "
    "HAVING count(*) > 0",
    threshold=24,
    unit="hours",
    severity="warning",
)
INTERACTIONS_HAVE_POSTS = Check(
    "interactions_have_posts",
    "Comments and likes whose post is not in the store",
    _total(
        [
            f"SELECT count(*) FROM {table} ANTI JOIN planned_posts USING (account_id, post_id)"
            for table in ("comments", "likes")
        ]
    ),
)
LIKES_HAVE_COMMENTS = Check(
    "likes_have_comments",
    "Likes of a comment that was never collected",
    "SELECT count(*) FROM likes WHERE comment_id NOT IN "
    "(SELECT comment_id FROM comments UNION ALL SELECT subject_id FROM planned_listings) "
    "AND comment_id IS NOT NULL",
)
_FETCHED = (
    "SELECT sum(least(fetched, advertised - known)) / sum(advertised - known) FROM listings "
    "WHERE (state IN ('done', 'short') OR cursor = '(ask again)') AND advertised > known"
)
FETCHED_SHARE = Check(
    "fetched_share",
    "Likes and comments that the platform listed, as a share of those it advertised (if 100 or more)",
    # A re-read is of lists that are known to be short.
    f"{_FETCHED} AND coalesce(reads, 1) = 1 HAVING sum(advertised - known) >= 100",
    "at least",
    0.5,
    "share",
)
FETCHED_NEARLY_ALL = Check(
    "fetched_nearly_all",
    "Likes and comments that the platform listed, as a share of those it advertised",
    _FETCHED,
    "at least",
    0.9,
    "share",
    "warning",
)
POSTS_READ = Check(
    "posts_failed",
    "Posts whose likes or comments could not be read, or ended short",
    "SELECT count(DISTINCT (account_id, post_id)) FROM listings WHERE problem IS NOT NULL " + _UNLESS_STOPPED,
    severity="warning",
)
WATCH_FRESHNESS = Check(
    "watch_freshness",
    "Accounts in a gap: their poll failed, or was overdue",
    "SELECT count(*) FROM (SELECT account_id FROM planned_overdue "
    "UNION SELECT account_id FROM watched_accounts WHERE problem IS NOT NULL AND state = 'active')",
    severity="warning",
)
LOOKUPS_ANSWERED = Check(
    "lookups_failed",
    "Missing posts that could not be looked up, and stay suspects",
    "SELECT count(*) FROM suspicions WHERE problem IS NOT NULL",
    severity="warning",
)
# Fewer deletions than this at once are never implausible.
LEAST_BURST = 11
DELETED_SHARE = Check(
    "deleted_share",
    f"Share of an account's or a source's watched posts that went missing at once (if {LEAST_BURST} or more)",
    f"SELECT max(share) FROM planned_losses WHERE missing >= {LEAST_BURST}",
    threshold=0.2,
    unit="share",
)
VERDICTS_SUPPORTED = Check(
    "verdicts_supported",
    "Verdicts that lack evidence, or whose interval ends before it starts",
    "SELECT count(*) FROM verdicts WHERE coalesce(json_array_length(evidence), 0) = 0 "
    "OR NOT coalesce(last_seen_at <= first_missing_at, false)",
)
# Begins the reasons that count sentences or pairs, and not records.
WITHIN_A_PAGE = "within a page: "
_RECORDS = (
    "((SELECT count(*) FROM captures) + (SELECT coalesce(sum(records), 0) FROM dropped_records "
    f"WHERE NOT starts_with(reason, '{WITHIN_A_PAGE}')))"
)
DAMAGED_SHARE = Check(
    "damaged_share",
    "Share of the archives' records that are damaged",
    f"SELECT {_FAULTY} / nullif({_RECORDS}, 0)",
    threshold=0.05,
    unit="share",
    leeway=f"SELECT least(2, {_RECORDS} - {_FAULTY}) / nullif({_RECORDS}, 0)",
)
ARCHIVES_READ = Check(
    "archives_failed",
    "Files and index queries that could not be read to the end",
    "SELECT count(problem) FROM archive_files",
    severity="warning",
)
CAPTURE_DATES = Check(
    "capture_dates",
    "Captures dated before 1990, or more than a day after they were read",
    "SELECT count(*) FROM captures "
    "WHERE captured_at < '1990-01-01' OR captured_at > observed_at + INTERVAL 1 DAY",
    severity="warning",
)
PAIRS_SOUND = Check(
    "pairs_sound",
    "Co-mentions that lack two different names, a sentence, a capture or a weight from 0 to 1",
    "SELECT count(*) FROM co_mentions WHERE capture_id NOT IN (SELECT capture_id FROM captures) OR NOT "
    "coalesce(person1 != person2 AND least(person1, person2, sentence) != '' AND weight > 0 AND weight <= 1, "
    "false)",
)
LINKS_HAVE_NODES = Check(
    "links_have_nodes",
    "Links from or to a node that is not in the graph",
    "SELECT count(*) FROM edition_links WHERE source NOT IN (SELECT node FROM edition_nodes) "
    "OR target NOT IN (SELECT node FROM edition_nodes)",
    essential=True,
)

_ALWAYS = (KEYS_PRESENT, KEYS_UNIQUE, SET_ASIDE_SHARE, NOTHING_SET_ASIDE, DATES_PLAUSIBLE)
_FOR_POSTS = (*_ALWAYS, COUNTS_IN_RANGE, COUNTS_PRESENT, POSTS_HAVE_ACCOUNTS)

SUITES: dict[Stage, tuple[Check, ...]] = {
    "harvest": (*_FOR_POSTS, ACCOUNTS_READ, VOLUME, FEEDS_WHOLE, FRESHNESS),
    "crawl": (
        *_ALWAYS,
        INTERACTIONS_HAVE_POSTS,
        LIKES_HAVE_COMMENTS,
        FETCHED_SHARE,
        FETCHED_NEARLY_ALL,
        POSTS_READ,
        FRESHNESS,
    ),
    "import": (*_FOR_POSTS, COMMENTS_HAVE_POSTS, TEXT_INTACT),
    # Nothing that a platform sends can hold back the sound observations of a round.
    "watch": (
        KEYS_PRESENT,
        KEYS_UNIQUE,
        NOTHING_SET_ASIDE,
        DATES_PLAUSIBLE,
        ACCOUNTS_READ,
        WATCH_FRESHNESS,
        LOOKUPS_ANSWERED,
    ),
    "verdicts": (KEYS_PRESENT, KEYS_UNIQUE, VERDICTS_SUPPORTED, DELETED_SHARE),
    "extract": (
        KEYS_PRESENT,
        KEYS_UNIQUE,
        DAMAGED_SHARE,
        NOTHING_SET_ASIDE,
        ARCHIVES_READ,
        CAPTURE_DATES,
        PAIRS_SOUND,
    ),
    "webcrawl": (KEYS_PRESENT, KEYS_UNIQUE, LINKS_HAVE_NODES, *CRAWL_CHECKS),
    "evaluate": (
        KEYS_PRESENT,
        KEYS_UNIQUE,
        Check(
            "figures_in_range", "Shares outside 0 to 1, and figures that are no number", FIGURES_OUT_OF_RANGE
        ),
        Check("figures_have_basis", "Figures that do not say what they rest on", FIGURES_WITHOUT_BASIS),
        Check(
            "curves_sound",
            "Points at which a curve falls, beats the best possible, or ends below 100%",
            CURVES_UNSOUND,
        ),
    ),
    "graph": (KEYS_PRESENT, KEYS_UNIQUE, LINKS_HAVE_NODES, GRAPH_ROWS_READ, NOTHING_SET_ASIDE),
    "rank": (KEYS_PRESENT, KEYS_UNIQUE, *RANK_CHECKS),
}
_COLLECTING: tuple[Stage, ...] = ("harvest", "crawl", "watch", "import", "extract", "webcrawl")
SUITES |= {stage: (*SUITES[stage], NOTHING_COLLECTED) for stage in _COLLECTING}
CHECKS = {check.name: check for suite in SUITES.values() for check in suite}
