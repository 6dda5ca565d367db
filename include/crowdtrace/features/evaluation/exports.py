"""What the studies could not measure, for the description of an export."""

from crowdtrace.exports.description import Describer, Scope


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("study"):
        gaps["not_evaluated"] = f"""SELECT study, subject, missing, min(night) AS first_night,
            max(night) AS last_night FROM {scope.rows("evaluation_gaps")} GROUP BY ALL"""
    return gaps


DESCRIBERS = (Describer(_gaps),)
