"""The other columns of an accounts file, on their way to `accounts.attributes`.

A batch keeps them as the file gives them. Publishing works out each account's from those rows, since a row of
`accounts` would claim that its profile was seen, and an account that is away needs its attributes too.
"""

import json
from datetime import datetime

from crowdtrace.pipeline.batch import Batch, Seal
from crowdtrace.pipeline.journal import Entry, Journal
from crowdtrace.platforms.accounts import BETWEEN_VALUES, Named
from crowdtrace.store.sql import Connection, records, scalar

_INPUTS = {"accounts", "source_accounts", "list_members", "given_attributes"}
# An account's own row outranks its lists, and those outrank the lists that it has left. Then the newest wins.
_APPLY = f"""
WITH given AS (
    SELECT platform, s.account_id, attributes, 2 AS closeness, g.observed_at
    FROM internal.given_attributes g JOIN source_accounts s USING (source, platform, given_as)
    UNION ALL
    SELECT platform, m.account_id, attributes, is_member::INT, g.observed_at
    FROM internal.given_attributes g JOIN list_members m USING (platform, list)
), best AS (
    FROM (SELECT *, unnest(map_entries(attributes::MAP(VARCHAR, VARCHAR)), max_depth := 2) FROM given)
    QUALIFY rank() OVER (PARTITION BY platform, account_id, key ORDER BY closeness DESC, observed_at DESC) = 1
), joined AS (
    SELECT platform, account_id, key, string_agg(DISTINCT value, '{BETWEEN_VALUES}' ORDER BY value) AS value
    FROM best GROUP BY 1, 2, 3
), wanted AS (
    SELECT platform, account_id, value FROM (SELECT DISTINCT platform, account_id FROM given) LEFT JOIN (
        SELECT platform, account_id, to_json(map_from_entries(list((key, value) ORDER BY key))) AS value
        FROM joined GROUP BY 1, 2
    ) USING (platform, account_id)
)
UPDATE accounts a SET attributes = if(opted_out, NULL, value) FROM wanted w
WHERE (a.platform, a.account_id) = (w.platform, w.account_id)
    AND attributes::VARCHAR IS DISTINCT FROM if(opted_out, NULL, value::VARCHAR)
"""


def has_new_attributes(con: Connection, named: Named) -> bool:
    if not named.attributes:
        return False
    query = """SELECT coalesce(given_as, list), attributes FROM internal.given_attributes
        WHERE source = ? AND platform = ?"""
    stored = dict(con.execute(query, [named.source, named.platform]).fetchall())
    return any(json.loads(stored.get(name, "{}")) != given for name, given in named.attributes.items())


def plan_attributes(con: Connection, batch: Batch, named: Named, now: datetime) -> None:
    rows = [
        {"given_as": None, "list": name, "attributes": given}
        if name in named.lists
        else {"given_as": name, "list": None, "attributes": given}
        for name, given in named.attributes.items()
    ]
    batch.write_plan(
        con,
        "attributes",
        """SELECT source, platform, given_as, list, account_id, attributes, $now AS observed_at FROM (
            SELECT $source AS source, $platform AS platform, unnest(
                $rows::JSON::STRUCT(given_as VARCHAR, list VARCHAR, attributes JSON)[], max_depth := 2)
        ) LEFT JOIN source_accounts USING (source, platform, given_as)""",
        {"source": named.source, "platform": named.platform, "rows": json.dumps(rows), "now": now},
    )


def save_attributes(batch: Batch, journal: Journal) -> None:
    if batch.plan_file("attributes").exists():
        with batch.connect(only=["planned_attributes"]) as con:
            rows = records(con, "FROM planned_attributes")
        entry = Entry()
        for row in rows:
            entry.add("given_attributes", {**row, "attributes": json.loads(row["attributes"])})
        journal.append(entry)


def apply_attributes(con: Connection, seal: Seal) -> None:
    if _INPUTS & seal.row_counts.keys() and scalar(con, "SELECT 1 FROM internal.given_attributes LIMIT 1"):
        con.execute(_APPLY)
