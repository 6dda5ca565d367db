"""What was not collected. A gap leaves no rows, so it is looked for in all of the scope."""

from typing import Any

from crowdtrace.exports.scope import Scope
from crowdtrace.platforms.registry import unobservable_on
from crowdtrace.store.sql import Connection, records

_ACCOUNT = "platform, account_id"


def find_unobservable(con: Connection, scope: Scope) -> dict[str, dict[str, str]]:
    """What the platforms of the scope's sources do not show, and why. A null there is no zero."""
    if not scope.tables_with("account_id"):
        return {}
    platforms = con.execute(f"SELECT DISTINCT platform FROM {scope.rows('source_accounts')} ORDER BY 1")
    return {name: found for (name,) in platforms.fetchall() if (found := unobservable_on(name))}


def find_gaps(con: Connection, scope: Scope) -> dict[str, list[dict[str, Any]]]:
    """By kind. A kind is there, perhaps empty, if it could bear on the tables that were read."""
    queries = {}
    if scope.tables_with("account_id"):
        queries["not_watched"] = f"""SELECT {_ACCOUNT}, started_at, ended_at, reason
            FROM {scope.rows("watch_gaps")}"""
        queries["accounts_not_read"] = f"""SELECT source, platform, given_as, state, problem
            FROM {scope.rows("source_accounts")} WHERE state != 'ok'"""
        queries["unfinished_harvests"] = f"""SELECT {_ACCOUNT}, max(down_to) AS read_back_to
            FROM {scope.rows("feed_walks")} WHERE NOT finished GROUP BY ALL"""
        queries["short_feeds"] = f"""SELECT {_ACCOUNT}, state, posts_listed, post_count
            FROM {scope.rows("short_feeds")}"""
    if scope.tables & {"verdicts", "suspicions"}:
        queries["missing_posts_without_verdict"] = f"""SELECT {_ACCOUNT}, state, count(*) AS posts
            FROM {scope.rows("suspects")} GROUP BY ALL"""
    if scope.tables & {"comments", "likes"}:
        queries["posts_not_fully_crawled"] = f"""SELECT {_ACCOUNT}, state, count(*) AS posts,
                sum(interactions - interactions_covered)::BIGINT AS interactions_missing,
                sum(interactions_unlisted)::BIGINT AS interactions_unlisted
            FROM {scope.rows("post_coverage")} SEMI JOIN source_accounts USING ({_ACCOUNT})
            WHERE state NOT IN ('complete', 'empty') OR interactions_covered < interactions GROUP BY ALL"""
    if scope.tables_with("collection"):
        queries["damaged_archives"] = f"""SELECT DISTINCT collection, location, damaged, problem
            FROM {scope.rows("archive_files")} WHERE damaged > 0 OR problem IS NOT NULL"""
    if scope.tables_with("edition"):
        queries["pages_not_read"] = f"""SELECT graph, outcome, problem, count(*) AS pages
            FROM {scope.rows("web_pages")} WHERE problem IS NOT NULL GROUP BY ALL"""
        queries["nodes_not_read"] = f"""SELECT graph, state, count(*) AS nodes
            FROM {scope.rows("nodes")} WHERE state IN ('failed', 'not fetched') GROUP BY ALL"""
    if scope.tables_with("study"):
        queries["not_evaluated"] = f"""SELECT study, subject, missing, min(night) AS first_night,
            max(night) AS last_night FROM {scope.rows("evaluation_gaps")} GROUP BY ALL"""
    return {kind: records(con, f"FROM ({query}) ORDER BY ALL") for kind, query in queries.items()}
