"""What the watch records besides deletions: gaps, account events, removed reposts and edits."""

from pydantic import PositiveInt

from crowdtrace.store._sql import Connection
from crowdtrace.ui._deletions_scope import ACCOUNT, POST
from crowdtrace.ui._paging import Paged, read_page
from crowdtrace.ui._selection import ACCOUNT_NAMES, Selection
from crowdtrace.ui._withdrawn import mark_posts, open_evidence

_NAMED = f"LEFT JOIN {ACCOUNT_NAMES} USING ({ACCOUNT})"


class ListFilters(Selection):
    page: PositiveInt = 1
    reveal: bool = False


def read_gaps(con: Connection, filters: ListFilters) -> Paged:
    order = f"ended_at IS NULL DESC, started_at DESC, {ACCOUNT}"
    return read_page(con, f"FROM chosen_gaps {_NAMED}", order, {}, filters.page)


def read_events(con: Connection, filters: ListFilters) -> Paged:
    return _read_with_evidence(con, filters, "account_events", "observed_at", "number DESC")


def read_reposts(con: Connection, filters: ListFilters) -> Paged:
    return _read_with_evidence(con, filters, "repost_removals", "first_missing_at", "repost_id, episode")


def read_edits(con: Connection, filters: ListFilters) -> Paged:
    query = f"FROM post_edits SEMI JOIN chosen_posts USING ({POST}) {_NAMED}"
    page = read_page(con, query, f"edited_before DESC, {POST}, new_text", {}, filters.page)
    mark_posts(con, page.rows, ("old_text", "new_text"))
    return page


def _read_with_evidence(con: Connection, filters: ListFilters, table: str, when: str, ties: str) -> Paged:
    query = f"""FROM {table} SEMI JOIN chosen_accounts USING ({ACCOUNT}) {_NAMED}
        WHERE {when} >= $since AND {when} < $until"""
    page = read_page(con, query, f"{when} DESC, {ACCOUNT}, {ties}", vars(filters.window), filters.page, 15)
    open_evidence(con, page.rows, filters.reveal)
    return page
