"""The evaluation's tables, to download. Each row says what it rests on, and whether it is simulated."""

from datetime import date

from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.evaluation.pages.queries import labelled
from crowdtrace.store.sql import Connection
from crowdtrace.web.toolkit.paging import Row


def _of_accounts(table: str) -> str:
    return f"""SELECT t.*, name, basis, definition, simulated
        FROM {table} t JOIN shown_accounts USING (night, study, platform, account_id)"""


def _of_cohorts(table: str) -> str:
    return f"""SELECT t.*, basis, simulated FROM {table} t
        JOIN (SELECT DISTINCT night, study, cohort, basis, simulated FROM shown_accounts)
        USING (night, study, cohort)"""


# By name: a title and a query.
TABLES = {
    "evaluated_accounts": ("Accounts", "FROM shown_accounts"),
    "recommendations": ("Recommendations", _of_accounts("recommendations")),
    "prediction_fits": ("Figure 1", _of_accounts("prediction_fits")),
    "coverage_curves": ("Figure 2", _of_accounts("coverage_curves")),
    "network_curves": ("Figure 3", _of_accounts("network_curves")),
    "curve_averages": (
        "Means of figures 2 and 3",
        "FROM curve_averages SEMI JOIN shown USING (night, study)",
    ),
    "degree_distributions": ("Figure 4", _of_accounts("degree_distributions")),
    "statistical_tests": ("Statistical tests", _of_cohorts("statistical_tests")),
    "descriptive_statistics": ("Sizes of accounts", _of_cohorts("descriptive_statistics")),
    "verdict_rechecks": ("Sampled verdicts", labelled("verdict_rechecks", "source")),
    "rank_moves": ("Moves of ranks", labelled("rank_moves", "graph")),
    "evaluation_metrics": (
        "Metrics of every night",
        "SELECT m.* FROM evaluation_metrics m JOIN shown USING (study) WHERE m.night <= shown.night",
    ),
    "evaluation_gaps": ("What is missing", "FROM evaluation_gaps SEMI JOIN shown USING (night, study)"),
}


def filled_tables(con: Connection) -> dict[str, str]:
    """The titles of those that have rows."""
    return {
        name: title
        for name, (title, query) in TABLES.items()
        if con.execute(f"FROM ({query}) LIMIT 1").fetchall()
    }


def list_table(name: str, studies: dict[str, Row]) -> ExportQuery:
    origin = {
        study: {key: str(row[key]) for key in ("night", "batch_id", "code_version")}
        for study, row in sorted(studies.items())
    }
    night = last_night(studies)
    return ExportQuery(
        f"{name}-{night}" if night else name,
        f"FROM ({TABLES[name][1]}) ORDER BY ALL",
        tables=("evaluated_accounts", name),
        asked={"table": name, "night": night},
        origin=origin,
    )


def last_night(studies: dict[str, Row]) -> date | None:
    return max((study["night"] for study in studies.values()), default=None)
