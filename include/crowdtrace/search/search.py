"""Searching posts and comments, by their words, tags, links, account, date and cause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from tantivy import Occur, Query, Searcher

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Cause
from crowdtrace.core.time import Window
from crowdtrace.platforms.stored_accounts import bare_name, find_accounts
from crowdtrace.privacy.visibility import OPTED_OUT, is_hidden
from crowdtrace.search.documents import (
    ORDER_FIELD,
    Date,
    dated_in,
    deleted_by,
    key_in,
    matching,
    of_account_ids,
    of_account_named,
    to_post,
)
from crowdtrace.search.index import current_searcher, current_searchers
from crowdtrace.search.query import check_unicode, parse_query
from crowdtrace.store.connection import reading

CAUSES = get_args(Cause)
FIELDS = (
    "platform",
    "account_id",
    "post_id",
    "handle",
    "created_at",
    "text",
    "cause",
    "certainty",
    "simulated",
)
# Also in each result when comments are searched, and None for a post.
COMMENT_FIELDS = ("comment_id", "author_id", "author_handle")
_ALL_TIME = Window()


@dataclass(frozen=True)
class Results:
    # Every match, whatever the limit and offset.
    total: int
    # Each has the FIELDS. Its cause and certainty are None unless it is deleted now. Where its text is
    # hidden, the text is None, and it also has `withheld`, the reason.
    posts: list[dict[str, Any]]


def search(
    home: Home,
    text: str,
    *,
    accounts: Sequence[str] = (),
    window: Window = _ALL_TIME,
    date: Date = "created",
    comments: bool = False,
    deleted: bool = False,
    causes: Sequence[str] = (),
    limit: int = 50,
    offset: int = 0,
    reveal: bool = False,
) -> Results:
    """The posts that match `text`, newest first, and on request the comments under the posts filtered for.

    Blank text matches every post, `causes` implies `deleted`, and a limit of 0 means no limit. Call this
    outside any `reading` or `writing` block: it may need the store's lock itself.
    """
    if limit < 0 or offset < 0:
        raise InputError("The limit and the offset cannot be negative.")
    if unknown := [cause for cause in causes if cause not in CAUSES]:
        raise InputError(f"{unknown[0]!r} is not a cause of deletion. The causes are {', '.join(CAUSES)}.")
    if not window:
        raise InputError("The start of the period must be before its end, which is not included.")
    conditions = [_any_of(map(matching, group)) for group in parse_query(text)]
    searchers = current_searchers(home) if comments else [current_searcher(home)]
    if accounts:
        conditions.append(_any_of(of_account(home, searchers[0], name) for name in accounts))
    if window != _ALL_TIME:
        conditions.append(dated_in(window, date))
    if deleted or causes:
        conditions.append(deleted_by(causes or CAUSES))
    query = Query.boolean_query([(Occur.Must, condition) for condition in conditions or [Query.all_query()]])

    total, hits = 0, []
    for searcher in searchers:
        # tantivy sets memory aside for the whole limit, and refuses a limit of 0.
        most = searcher.num_docs + 1
        # Its type stubs lack the result's count.
        found: Any = searcher.search(query, min(offset + (limit or most), most), order_by_field=ORDER_FIELD)
        total += found.count
        hits += [(order, searcher, address) for order, address in found.hits]
    hits.sort(key=lambda hit: hit[0], reverse=True)
    posts = [to_post(searcher.doc(address)) for _, searcher, address in hits[offset:][: limit or None]]
    fields = FIELDS + COMMENT_FIELDS if comments else FIELDS
    return Results(total, [_as_shown(post, fields, reveal) for post in posts])


def find_keys(
    home: Home, text: str, account_ids: Sequence[str] | None, window: Window, limit: int
) -> tuple[int, list[tuple[str, str, str]]]:
    """How many posts match, and the keys of the newest. It reads no document, so it can take many."""
    conditions = [_any_of(map(matching, group)) for group in parse_query(text)] or [Query.all_query()]
    if account_ids is not None:
        conditions.append(of_account_ids(account_ids))
    if window != _ALL_TIME:
        conditions.append(dated_in(window, "created"))
    query = Query.boolean_query([(Occur.Must, condition) for condition in conditions])
    searcher = current_searcher(home)
    found: Any = searcher.search(query, min(limit, searcher.num_docs + 1), order_by_field=ORDER_FIELD)
    return found.count, [key_in(order) for order, _ in found.hits]


def _any_of(queries: Iterable[Query]) -> Query:
    first, *others = queries
    return Query.boolean_query([(Occur.Should, query) for query in (first, *others)]) if others else first


def _as_shown(post: dict[str, Any], fields: Sequence[str], reveal: bool) -> dict[str, Any]:
    shown, reason = {name: post.get(name) for name in fields}, post["withheld"]
    if is_hidden(reason, asked=reveal):
        shown.update(text=None, withheld=reason)
    if reason == OPTED_OUT and "comment_id" in post:
        shown.update(author_id=None, author_handle=None)
    return shown


def of_account(home: Home, searcher: Searcher, typed: str) -> Query:
    """`typed` is as for `find_accounts`. An unknown account is an error, lest it look like no hits."""
    check_unicode(typed)
    name = bare_name(typed)
    # The index answers without the store. An exact id comes first, as some ids differ only in case.
    for query in (of_account_ids([typed, name]), of_account_named(name)):
        if searcher.search(query, 1, count=False).hits:
            return query
    with reading(home) as con:
        accounts = find_accounts(con, typed)
    if not accounts:
        raise InputError(f"The store has no account with the id or handle {typed[:100]!r}.")
    return of_account_ids([account.account_id for account in accounts])
