"""What the watch records besides deletions: gaps, account events, removed reposts and edits."""

from pydantic import PositiveInt

from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.deletions.pages.scope import ACCOUNT, POST
from crowdtrace.store.sql import Connection
from crowdtrace.web.toolkit.hiding import mark_edits, open_evidence
from crowdtrace.web.toolkit.paging import Paged, read_page
from crowdtrace.web.toolkit.selection import ACCOUNT_NAMES, Selection, accounts_chosen

_NAMED = f"LEFT JOIN {ACCOUNT_NAMES} USING ({ACCOUNT})"
_DATED_BY = {"account_events": "observed_at", "repost_removals": "first_missing_at"}


class ListFilters(Selection):
    page: PositiveInt = 1
    reveal: bool = False


def read_gaps(con: Connection, filters: ListFilters) -> Paged:
    order = f"ended_at IS NULL DESC, started_at DESC, {ACCOUNT}"
    return read_page(con, f"FROM chosen_gaps {_NAMED}", order, {}, filters.page)


def read_events(con: Connection, filters: ListFilters) -> Paged:
    return _read_with_evidence(con, filters, "account_events", "number DESC")


def read_reposts(con: Connection, filters: ListFilters) -> Paged:
    return _read_with_evidence(con, filters, "repost_removals", "repost_id, episode")


def read_edits(con: Connection, filters: ListFilters) -> Paged:
    query = f"FROM post_edits SEMI JOIN chosen_posts USING ({POST}) {_NAMED}"
    page = read_page(con, query, f"edited_before DESC, {POST}, new_text", {}, filters.page)
    mark_edits(con, page.rows, filters.reveal)
    return page


def list_records(con: Connection, filters: Selection, table: str) -> ExportQuery:
    """The rows of a tab's table that its filters choose."""
    parameters = None
    if table == "watch_gaps":
        query = "SELECT * EXCLUDE (from_at, to_at, hours) FROM chosen_gaps"
    elif table in _DATED_BY:
        query, parameters = _within(table), vars(filters.window)
    else:
        edited = f"SELECT {POST} FROM chosen_posts SEMI JOIN internal.texts USING ({POST})"
        con.execute(f"CREATE TEMP TABLE edited AS {edited}")
        query = f"FROM post_edits SEMI JOIN edited USING ({POST})"
    accounts = accounts_chosen(con, filters)
    return ExportQuery(table, f"FROM ({query}) ORDER BY ALL", parameters, (table,), filters.asked, accounts)


def _within(table: str) -> str:
    return f"""FROM {table} SEMI JOIN chosen_accounts USING ({ACCOUNT})
        WHERE {_DATED_BY[table]} >= $since AND {_DATED_BY[table]} < $until"""


def _read_with_evidence(con: Connection, filters: ListFilters, table: str, ties: str) -> Paged:
    order = f"{_DATED_BY[table]} DESC, {ACCOUNT}, {ties}"
    page = read_page(con, f"FROM ({_within(table)}) {_NAMED}", order, vars(filters.window), filters.page, 15)
    open_evidence(con, page.rows, filters.reveal)
    return page
