"""Keeping what its own author deleted out of the pages, until the reader asks for it.

Rows lose the text before they reach a template, so that no template can show it by mistake.
"""

import json
from collections.abc import Sequence

from crowdtrace.store._sql import Connection, records
from crowdtrace.ui._paging import Row

_POST = "platform, account_id, post_id"
# The author's wish counts from the lookup on, while the gate may still be holding the verdict.
_WITHDRAWN = f"""(
    SELECT {_POST} FROM deletions WHERE cause = 'author' AND restored_at IS NULL
    UNION SELECT {_POST} FROM internal.suspicions WHERE conclusion = 'erased' AND seen_again_at IS NULL
)"""


def mark_posts(
    con: Connection, rows: list[Row], texts: Sequence[str] = ("text",), reveal: bool = False
) -> list[Row]:
    """Give each row of a post its standing `deletion`, and blank its `texts` if they are `hidden`."""
    keys = [(row["platform"], row["account_id"], row["post_id"]) for row in rows]
    ids = [[post_id for *_, post_id in keys]]
    among = "post_id IN (SELECT unnest(?::VARCHAR[]))"
    withdrawn = set(con.execute(f"FROM {_WITHDRAWN} WHERE {among}", ids).fetchall())
    standing = f"""SELECT {_POST}, cause, certainty FROM deletions
        WHERE restored_at IS NULL AND {among} ORDER BY episode"""
    deletions = {(d["platform"], d["account_id"], d["post_id"]): d for d in records(con, standing, ids)}
    for row, key in zip(rows, keys, strict=True):
        row["deletion"] = deletions.get(key)
        row["withdrawn"] = key in withdrawn
        row["hidden"] = key in withdrawn and not reveal
        if row["hidden"]:
            row.update(dict.fromkeys(texts))
    return rows


def hide_quotations(con: Connection, rows: list[Row], field: str, reveal: bool) -> list[Row]:
    """Blank the JSON in `field` where it names such a post. One lookup's reply can hold many posts."""
    # JSON may write a slash either way.
    quoted = [(row[field] or "").replace("\\/", "/") for row in rows]
    naming = con.execute(
        f"""SELECT quoted FROM (SELECT unnest(?::VARCHAR[]) AS quoted)
        WHERE EXISTS (FROM {_WITHDRAWN} WHERE contains(quoted, '"' || post_id || '"'))""",
        [[] if reveal else quoted],
    ).fetchall()
    for row, text in zip(rows, quoted, strict=True):
        row["hidden"] = (text,) in naming
        if row["hidden"]:
            row[field] = None
    return rows


def open_evidence(con: Connection, rows: list[Row], reveal: bool) -> list[Row]:
    """Turn each row's `evidence` into a server's `replies`, and the `input_rows` of an import."""
    for row in rows:
        items = json.loads(row.pop("evidence") or "[]")
        row["replies"] = [item for item in items if "body" in item]
        row["input_rows"] = [item for item in items if "body" not in item]
    hide_quotations(con, [reply for row in rows for reply in row["replies"]], "body", reveal)
    return rows
