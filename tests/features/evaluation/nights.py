"""Running a study, and publishing figures as a study would have."""

from datetime import UTC, date, datetime, time, timedelta

from crowdtrace.core.home import Home
from crowdtrace.features.evaluation import EvaluationOptions
from crowdtrace.features.evaluation.metrics import METRICS
from crowdtrace.features.evaluation.stages import run_evaluation
from crowdtrace.store.connection import writing
from tests.support import query

FIRST_NIGHT = date(2026, 3, 1)


def evaluate(home, study, day=None):
    return "\n".join(run_evaluation(Home(home.path), EvaluationOptions(studies=[study], night=day)))


def metrics(home, subject):
    """Those of the newest night."""
    sql = "SELECT metric, value FROM evaluation_metrics WHERE subject = ? QUALIFY night = max(night) OVER ()"
    found = dict(query(home, sql, [subject]))
    assert found.keys() <= METRICS.keys(), "A metric without a definition is never flagged."
    return found


def record(home, values, first=0, metric="name_f1", subject="labels", basis="your labels", backfilled=False):
    """One value a night, beginning `first` nights after FIRST_NIGHT."""
    with writing(home) as con:
        for number, value in enumerate(values, first):
            night = FIRST_NIGHT + timedelta(days=number)
            at, batch_id = datetime.combine(night, time(23), UTC), f"evaluate-{number}"
            if not con.execute("FROM batches WHERE batch_id = ?", [batch_id]).fetchall():
                con.execute(
                    "INSERT INTO batches VALUES ($1, 'evaluate', 'persons', 'published', 'run', '{}', '[]', "
                    "'0', false, $2, 0, MAP {}, '', $2, NULL, NULL)",
                    [batch_id, at],
                )
                evaluation = [night, at if backfilled else None, at, batch_id]
                con.execute("INSERT INTO evaluations VALUES (?, 'persons', ?, 'Scored.', ?, ?)", evaluation)
            con.execute(
                "INSERT INTO evaluation_metrics VALUES (?, 'persons', ?, ?, ?, NULL, NULL, ?, false, ?, ?)",
                [night, subject, metric, value, basis, at, batch_id],
            )
