"""Reading one night's evaluation: what it covers, what it lacks, and what it recommends."""

from dataclasses import dataclass
from datetime import date

from crowdtrace.exports.tables import ExportQuery
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.format import counted
from crowdtrace.web.toolkit.paging import Row

# Where no account has enough posts to be averaged, the largest are drawn one by one.
_MOST_DRAWN_ALONE = 3


@dataclass(frozen=True)
class Scope:
    """What one figure is drawn from: the accounts of a cohort, or one account."""

    study: str
    key: str
    accounts: list[Row]

    @property
    def title(self) -> str:
        return self.accounts[0]["name"] if len(self.accounts) == 1 else counted(len(self.accounts), "account")

    @property
    def simulated(self) -> bool:
        return any(account["simulated"] for account in self.accounts)

    @property
    def basis(self) -> str:
        return str(self.accounts[0]["basis"])

    @property
    def definition(self) -> str:
        return "; or ".join(sorted({account["definition"].rstrip(".") for account in self.accounts}))

    @property
    def lifetime_is_age(self) -> int:
        """For how many of the accounts."""
        return sum(bool(account["lifetime_is_age"]) for account in self.accounts)

    def rows_of(self, table: str) -> tuple[str, list[object]]:
        """A FROM clause for these accounts' rows, and its parameters."""
        theirs = "FROM shown_accounts WHERE study = ? AND ? IN (cohort, subject)"
        clause = f"FROM {table} SEMI JOIN ({theirs}) USING (night, study, platform, account_id)"
        return clause, [self.study, self.key]


def choose_night(con: Connection, night: date | None) -> dict[str, Row]:
    """Each study's last evaluation by that night. The queries here read these, as the table `shown`."""
    con.execute(
        """CREATE OR REPLACE TEMP TABLE shown AS
        FROM evaluations WHERE night <= ? QUALIFY night = max(night) OVER (PARTITION BY study)""",
        [night or date.max],
    )
    con.execute(
        """CREATE OR REPLACE TEMP TABLE shown_accounts AS
        SELECT * REPLACE (coalesce(name, account_id) AS name)
        FROM evaluated_accounts SEMI JOIN shown USING (night, study)"""
    )
    query = "SELECT shown.*, code_version FROM shown JOIN batches USING (batch_id)"
    return {row["study"]: row for row in records(con, query)}


def read_nights(con: Connection) -> list[date]:
    return [
        row[0] for row in con.execute("SELECT DISTINCT night FROM evaluations ORDER BY 1 DESC").fetchall()
    ]


def read_scopes(con: Connection, study: str, key: str | None) -> list[Scope]:
    """The cohort or account with this key, or else every cohort, real ones first."""
    accounts = records(con, "FROM shown_accounts WHERE study = ? ORDER BY posts DESC, subject", [study])
    if key:
        keys = [key]
    else:
        keys = list(dict.fromkeys(account["cohort"] for account in accounts if account["cohort"]))
        keys = keys or [account["subject"] for account in accounts[:_MOST_DRAWN_ALONE]]
    scopes = [Scope(study, key, [a for a in accounts if key in (a["cohort"], a["subject"])]) for key in keys]
    return sorted(
        (s for s in scopes if s.accounts), key=lambda scope: (scope.simulated, -len(scope.accounts))
    )


def read_names(con: Connection) -> dict[str, str]:
    """What to call the subjects that are accounts or cohorts."""
    names = dict(con.execute("SELECT platform || '/' || account_id, handle FROM accounts").fetchall())
    cohorts = con.execute("SELECT DISTINCT cohort FROM shown_accounts WHERE cohort IS NOT NULL").fetchall()
    names |= {cohort: f"Mean of the accounts ({cohort})" for (cohort,) in cohorts}
    return {subject: name for subject, name in names.items() if name}


def read_gaps(con: Connection, account: str | None) -> list[Row]:
    """For one account, only its own and those of a whole study."""
    return records(
        con,
        """SELECT missing, list_sort(list(DISTINCT study)) AS studies,
            list_sort(list(DISTINCT subject) FILTER (subject != 'all')) AS subjects
        FROM evaluation_gaps SEMI JOIN shown USING (night, study)
        WHERE $account IS NULL OR subject IN ('all', $account)
        GROUP BY missing ORDER BY studies, missing""",
        {"account": account},
    )


def read_accounts(con: Connection) -> list[Row]:
    """Each with its recommendations, and what a fifth of its posts by likes covers."""
    return records(
        con,
        """SELECT subject, name, simulated, basis, definition, cohort, posts, posts_left_out, by_likes,
            coalesce(advice, []) AS advice
        FROM shown_accounts
        LEFT JOIN (
            SELECT platform, account_id, interaction_share AS by_likes
            FROM coverage_curves SEMI JOIN shown USING (night, study)
            WHERE policy = 'likes' AND axis = 'posts' AND round(sample_share, 6) = 0.2
        ) USING (platform, account_id)
        LEFT JOIN (
            SELECT platform, account_id,
                list(r ORDER BY goal != 'interactions', goal = 'edges', goal, target) AS advice
            FROM recommendations r SEMI JOIN shown USING (night, study) GROUP BY ALL
        ) USING (platform, account_id)
        QUALIFY row_number() OVER (PARTITION BY subject ORDER BY study != 'coverage', study) = 1
        ORDER BY simulated, basis != 'complete crawl', posts DESC, subject""",
    )


def read_estimates(con: Connection, account: str | None) -> list[Row]:
    """Each audited account, with its figures by the name of their metric."""
    rows = records(
        con,
        """SELECT subject, simulated, list(m) AS figures
        FROM evaluation_metrics m SEMI JOIN shown USING (night, study)
        WHERE basis = 'audit sample' AND subject = coalesce(?, subject)
        GROUP BY ALL ORDER BY simulated, subject""",
        [account],
    )
    return [{**row, "figures": {figure["metric"]: figure for figure in row["figures"]}} for row in rows]


def read_sizes(con: Connection) -> list[Row]:
    return records(
        con,
        """FROM descriptive_statistics SEMI JOIN shown USING (night, study)
        QUALIFY row_number() OVER (PARTITION BY cohort, measure ORDER BY study) = 1
        ORDER BY cohort, measure != 'posts', measure""",
    )


def read_doubted_verdicts(con: Connection) -> list[Row]:
    return records(
        con,
        f"""FROM ({labelled("verdict_rechecks", "source")}) WHERE outcome IN ('back', 'other cause')
        ORDER BY source, post_id""",
    )


def read_rank_moves(con: Connection) -> list[Row]:
    return records(con, f"FROM ({labelled('rank_moves', 'graph')}) ORDER BY graph, place, place_before, node")


def labelled(table: str, subject: str) -> str:
    """A query for a table's shown rows, with whether their subject is simulated."""
    return f"""SELECT t.*, simulated FROM {table} t SEMI JOIN shown USING (night, study) LEFT JOIN (
        SELECT night, study, subject AS {subject}, bool_or(simulated) AS simulated
        FROM evaluation_metrics GROUP BY ALL
    ) USING (night, study, {subject})"""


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
