"""How the watch is doing, per source."""

from datetime import timedelta

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.paging import Row

GAP_DAYS = 7

_ACCOUNT = "platform, account_id"


def read_watch(con: Connection, home: Home) -> list[Row]:
    """The sources that have watched accounts, then those that wait for their first round."""
    now = utc_now()
    rows = records(
        con,
        f"""SELECT source, count(*) AS accounts, max(polled_at) AS polled_at, bool_or(simulated) AS simulated,
            count(*) FILTER (in_gap) AS in_gap, coalesce(sum(gap_hours), 0) AS gap_hours,
            coalesce(sum(deleted), 0) AS deleted, coalesce(sum(presumed), 0) AS presumed,
            coalesce(sum(held), 0) AS held
        FROM watched_accounts LEFT JOIN (SELECT batch_id, simulated FROM batches) USING (batch_id)
        LEFT JOIN (
            SELECT {_ACCOUNT}, bool_or(ended_at IS NULL) AS in_gap,
                sum(greatest(epoch(coalesce(ended_at, $now)) - epoch(greatest(started_at, $since)), 0)) / 3600
                    AS gap_hours
            FROM watch_gaps GROUP BY ALL
        ) USING ({_ACCOUNT})
        LEFT JOIN (
            SELECT {_ACCOUNT}, count(*) AS deleted, count(*) FILTER (certainty = 'presumed') AS presumed
            FROM deletions WHERE restored_at IS NULL GROUP BY ALL
        ) USING ({_ACCOUNT})
        LEFT JOIN (SELECT {_ACCOUNT}, count(*) AS held FROM suspects WHERE state = 'held' GROUP BY ALL)
            USING ({_ACCOUNT})
        WHERE watched_until IS NULL GROUP BY source ORDER BY source""",
        {"now": now, "since": now - timedelta(days=GAP_DAYS)},
    )
    begun = {row["source"].casefold() for row in rows}
    return rows + [
        {"source": source.name, "simulated": source.simulated, "accounts": 0}
        for source in home.settings.sources
        if source.watch and source.name.casefold() not in begun
    ]
