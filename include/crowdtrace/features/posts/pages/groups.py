"""Filtering, grouping and colouring by the other columns of an accounts file."""

from collections.abc import Mapping
from dataclasses import dataclass

from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.charts import MOST_SERIES
from crowdtrace.web.toolkit.paging import Row

ATTRIBUTE_VALUES = """(
    SELECT platform, account_id, unnest(map_entries(attributes::MAP(VARCHAR, VARCHAR)), max_depth := 2)
    FROM accounts WHERE attributes IS NOT NULL AND opted_out IS NOT true
)"""
# $attribute is NAME=VALUE.
OF_ATTRIBUTE = f"""(platform, account_id) IN (
    SELECT (platform, account_id) FROM {ATTRIBUTE_VALUES} WHERE key || '=' || value = $attribute
)"""
# A column with more values, such as people's names, makes no groups.
_MOST_VALUES = 50


@dataclass(frozen=True)
class Groups:
    name: str
    # Each has a `value`, which is null for the accounts without one, its `accounts`, and the figures.
    rows: list[Row]
    values: dict[tuple[str, str], str]
    # The commonest values in the store have a colour, which is thus the same on every page.
    tones: dict[str, str]

    def value_of(self, row: Row) -> str | None:
        return self.values.get((row["platform"], row["account_id"]))


def read_attribute_choices(con: Connection) -> dict[str, list[str]]:
    query = f"""SELECT key, list(DISTINCT value ORDER BY value) FROM {ATTRIBUTE_VALUES}
        GROUP BY 1 HAVING count(DISTINCT value) <= {_MOST_VALUES} ORDER BY 1"""
    return dict(con.execute(query).fetchall())


def read_groups(
    con: Connection, name: str | None, rows: str, figures: str, parameters: Mapping[str, object]
) -> Groups | None:
    """`rows` is a query with `platform` and `account_id`. `figures` sum it up, and include `posts`."""
    if not name:
        return None
    con.execute(
        f"CREATE TEMP TABLE grouped AS SELECT * EXCLUDE (key) FROM {ATTRIBUTE_VALUES} WHERE key = ?", [name]
    )
    summary = f"""SELECT value, count(DISTINCT (platform, account_id)) AS accounts, {figures}
        FROM ({rows}) LEFT JOIN grouped USING (platform, account_id) GROUP BY value"""
    commonest = f"SELECT value FROM grouped GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MOST_SERIES}"
    return Groups(
        name,
        records(con, f"FROM ({summary}) ORDER BY value IS NULL, posts DESC, value", parameters),
        {(platform, account): value for platform, account, value in con.execute("FROM grouped").fetchall()},
        {value: f"series-{place}" for place, (value,) in enumerate(con.execute(commonest).fetchall(), 1)},
    )
