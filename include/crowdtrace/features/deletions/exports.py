"""The gaps of the watch, for the description of an export."""

from crowdtrace.exports.description import Describer, Scope


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("account_id"):
        gaps["not_watched"] = f"""SELECT platform, account_id, started_at, ended_at, reason
            FROM {scope.rows("watch_gaps")}"""
        # The labels on an account's posts come to the source that watches it, which may be another.
        watching = f"SELECT source FROM {scope.rows('watched_accounts')}"
        gaps["not_covered_by_the_stream"] = f"""
            SELECT platform, kind, account_id, started_at, ended_at, reason
            FROM {scope.rows("stream_gaps")} WHERE kind = 'accounts'
            UNION ALL SELECT platform, kind, NULL, started_at, ended_at, reason FROM stream_gaps
            WHERE kind != 'accounts' AND ({scope.of_source} OR kind = 'labels' AND source IN ({watching}))"""
    if scope.tables & {"verdicts", "suspicions"}:
        gaps["missing_posts_without_verdict"] = f"""SELECT platform, account_id, state, count(*) AS posts
            FROM {scope.rows("suspects")} GROUP BY ALL"""
    return gaps


DESCRIBERS = (Describer(_gaps),)
