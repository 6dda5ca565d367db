"""From conclusions to batches of verdicts. An account that has lost implausibly much gets a batch of its own.

Nothing is collected here: a batch is sealed as it is planned.
"""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

from filelock import FileLock

from crowdtrace._home import Home
from crowdtrace._settings import Source
from crowdtrace._words import counted
from crowdtrace.deletions._suspicion import VERDICTS
from crowdtrace.quality._audit import fixed_threshold
from crowdtrace.quality._checks import DELETED_SHARE, LEAST_BURST
from crowdtrace.store._batch import Batch
from crowdtrace.store._sql import Connection, records
from crowdtrace.store._store import reading

_ACCOUNT = "platform, account_id"
_EPISODE = f"{_ACCOUNT}, post_id, episode"


def plan_verdicts(home: Home, run_id: str) -> list[Batch]:
    """Batches for what has been concluded and not yet ruled on, in any source."""
    with FileLock(home.folder("locks") / "verdicts"):
        # The store does not know these yet, so planning their source again would repeat them.
        batches = [batch for batch in Batch.unfinished(home) if batch.manifest.stage == "verdicts"]
        busy = {batch.manifest.source for batch in batches}
        with reading(home) as con:
            concluded = (
                f"internal.suspicions JOIN watched_accounts USING ({_ACCOUNT}) WHERE conclusion IS NOT NULL"
            )
            names = {row[0] for row in con.execute(f"SELECT DISTINCT source FROM {concluded}").fetchall()}
            for source in home.settings.sources:
                if source.name in names - busy:
                    batches += _plan_source(con, home, run_id, source)
    return batches


def _plan_source(con: Connection, home: Home, run_id: str, source: Source) -> list[Batch]:
    _select_unruled(con, source)
    threshold = fixed_threshold(home, DELETED_SHARE)
    groups: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for loss in records(con, "FROM losses WHERE verdicts > 0 ORDER BY account_id"):
        implausible = loss["missing"] >= LEAST_BURST and loss["share"] > threshold
        # While an operator has yet to decide on one burst, the next waits behind it without another alert.
        if not (loss["has_held"] and (implausible or loss["fresh"] >= LEAST_BURST)):
            groups[loss["account_id"] if implausible else None].append(loss)
    return [_stage(con, home, run_id, source, losses, burst=bool(alone)) for alone, losses in groups.items()]


def _select_unruled(con: Connection, source: Source) -> None:
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE unruled AS
        WITH waiting AS (
            SELECT s.*, v.conclusion IS NOT NULL AS revised FROM internal.suspicions s
            SEMI JOIN (FROM watched_accounts WHERE source = ?) USING ({_ACCOUNT})
            LEFT JOIN internal.verdicts v USING ({_EPISODE})
            WHERE s.conclusion != coalesce(v.conclusion, '')
                OR (s.conclusion IS NULL AND seen_again_at IS NULL AND s.first_missing_at IS NOT NULL)
        ), ruled AS (
            SELECT {_EPISODE}, arg_min(state, up_to) AS ruling
            FROM waiting JOIN internal.rulings USING ({_ACCOUNT})
            WHERE suspected_at <= up_to
                AND (state = 'rejected' AND conclusion = 'takedown' AND concluded_at > concluded_by)
                    IS NOT true
            GROUP BY ALL
        )
        SELECT *, ruling IS NULL AND NOT revised AND original_id IS NULL AS counts
        FROM waiting LEFT JOIN ruled USING ({_EPISODE})
        WHERE revised OR coalesce(ruling NOT IN ('held', 'rejected'), true)""",
        [source.name],
    )
    # A purge that takes several rounds to find or to confirm must not pass the gate in slices. So suspects
    # count too, and so do published deletions that could have happened at the same moment.
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE losses AS
        WITH new AS (
            SELECT {_ACCOUNT}, count(*) FILTER (counts) AS fresh, count(conclusion) AS verdicts,
                max(suspected_at) AS up_to, max(concluded_at) AS concluded_by,
                median(last_seen_at) FILTER (counts) AS went_after,
                went_after + (up_to - went_after) / 4 AS moment
            FROM unruled GROUP BY platform, account_id
        ), old AS (
            SELECT {_ACCOUNT}, count(*) AS published FROM internal.verdicts JOIN new USING ({_ACCOUNT})
            WHERE original_id IS NULL AND moment BETWEEN last_seen_at AND first_missing_at
                AND batch_id NOT IN (SELECT batch_id FROM internal.rulings)
            GROUP BY ALL
        )
        SELECT account_id, name, verdicts, up_to, concluded_by, fresh,
            fresh + coalesce(published, 0) AS missing,
            missing / greatest(least(posts, ?), missing, 1) AS share,
            account_id IN (SELECT account_id FROM internal.rulings WHERE state = 'held') AS has_held
        FROM new LEFT JOIN old USING ({_ACCOUNT})
        LEFT JOIN (
            SELECT {_ACCOUNT}, count(*) AS posts FROM posts SEMI JOIN unruled USING ({_ACCOUNT}) GROUP BY ALL
        ) USING ({_ACCOUNT})
        LEFT JOIN (SELECT {_ACCOUNT}, handle AS name FROM accounts) USING ({_ACCOUNT})""",
        [source.watch_posts],
    )


def _stage(
    con: Connection, home: Home, run_id: str, source: Source, losses: list[dict[str, Any]], burst: bool
) -> Batch:
    accounts = [loss["account_id"] for loss in losses]
    times = {name: max(loss[name] for loss in losses).isoformat() for name in ("up_to", "concluded_by")}
    meanings = [{"conclusion": conclusion, **asdict(verdict)} for conclusion, verdict in VERDICTS.items()]
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE verdicts AS
        SELECT {_EPISODE}, original_id, conclusion, cause, certainty, basis, last_seen_at, first_missing_at,
            concluded_at AS confirmed_at, concluded_at AS observed_at, (
                SELECT to_json(flatten(list(evidence::JSON[] ORDER BY l.observed_at))) FROM lookups l
                WHERE (l.platform, l.account_id, l.post_id, l.episode)
                        = (u.platform, u.account_id, u.post_id, u.episode)
                    AND l.finding = conclusion AND l.observed_at <= concluded_at
            ) AS evidence
        FROM unruled u JOIN (SELECT unnest($meanings, max_depth := 2)) USING (conclusion)
        WHERE list_contains($accounts, account_id)""",
        {"meanings": meanings, "accounts": accounts},
    )
    parameters = {"platform": source.platform, "accounts": accounts, **times, "burst": burst}
    described = {"source": source.name, "run_id": run_id, "simulated": source.simulated}
    with Batch.planning(home, "verdicts", parameters=parameters, **described) as batch:
        batch.write_plan(con, "losses", "FROM losses WHERE list_contains(?, account_id)", [accounts])
        batch.write_rows(con, "verdicts", "FROM temp.verdicts")
        whose = losses[0]["name"] or accounts[0] if len(accounts) == 1 else counted(len(accounts), "account")
        batch.finish_collecting(f"{_describe(con)}, of {whose}.")
    return batch


def _describe(con: Connection) -> str:
    rows = con.execute("SELECT if(original_id IS NULL, cause, 'repost') FROM temp.verdicts").fetchall()
    causes = Counter(row[0] for row in rows)
    reposts = causes.pop("repost", 0)
    split = ", ".join(f"{count:,} {cause}" for cause, count in sorted(causes.items()))
    parts = [f"{counted(causes.total(), 'deletion')} ({split})"] if causes else []
    return " and ".join([*parts, *([counted(reposts, "removed repost")] if reposts else [])])
