"""The ids-only form: what another researcher needs to fetch the same posts, and nothing that they held."""

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export
from crowdtrace.exports.description import describe
from crowdtrace.exports.shared.description import shared_description
from crowdtrace.exports.spool import spool
from crowdtrace.exports.tables import Listing
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms
from crowdtrace.privacy.visibility import find_withdrawn, with_reasons
from crowdtrace.store.sql import Connection, scalar

_COLUMNS = ("platform", "post_id", "comment_id")


def list_ids(home: Home, con: Connection, listing: Listing, key: Pseudonyms) -> Export:
    """Each id is taken from the store's own row, so a query cannot pass anything else off as one."""
    con.execute(f"CREATE TEMP TABLE asked AS {listing.query}", listing.parameters)
    given = [name for name in _COLUMNS if name in con.table("asked").columns]
    if "post_id" not in given:
        raise InputError("The ids-only form is of posts and comments, and needs the column `post_id`.")
    # A like of the post itself has no comment_id.
    of_comments = "comment_id" in given and not scalar(con, "SELECT count(*) - count(comment_id) FROM asked")
    table, ids = ("comments", _COLUMNS) if of_comments else ("posts", _COLUMNS[:2])
    matched = [name for name in ids if name in given]
    listed, joined = ", ".join(ids), ", ".join(matched)
    con.execute(f"CREATE TEMP TABLE asked_ids AS SELECT DISTINCT COLUMNS({matched})::VARCHAR FROM asked")
    find_withdrawn(con)
    found = with_reasons(f"(FROM {table} SEMI JOIN asked_ids USING ({joined}))", {*ids, "author_id"})
    reasons = f"SELECT {listed}, min(withheld) AS withheld FROM {found} GROUP BY ALL"
    con.execute(f"CREATE TEMP TABLE found AS {reasons}")
    left_out = con.execute(
        f"""SELECT withheld, count(*) FROM found WHERE withheld IS NOT NULL GROUP BY 1
        UNION ALL SELECT 'the store has no such {table[:-1]}', count(*)
            FROM asked_ids ANTI JOIN found USING ({joined})
        ORDER BY 1"""
    ).fetchall()
    rows = spool(home, con, f"SELECT {listed} FROM found WHERE withheld IS NULL ORDER BY ALL")
    description = shared_description(describe(con, listing.name, listing.asked, listing.scope(con)), key)
    remarks = (
        *listing.remarks,
        *(f"Ids left out, as {why}: {count:,}." for why, count in left_out if count),
        "The ids are real, and lead to their authors.",
    )
    return Export(listing.name, rows, {**description, "shared": {"form": "ids only"}}, remarks=remarks)
