"""Finding the posts of the account that a user means by an id, a handle or a profile's address."""

import re
import unicodedata
from urllib.parse import unquote

from tantivy import Query, Searcher

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.search.documents import of_account_ids, of_account_named
from crowdtrace.search.text import check_unicode
from crowdtrace.store.connection import reading

_IN_ADDRESS = re.compile(r"(?:at://|(?:https?://)?[^/\s]+/profile/)([^/?#\s]+).*", re.IGNORECASE)
_KNOWN_AS = """
SELECT account_id FROM accounts WHERE lower($name) IN (lower(account_id), lower(ltrim(handle, '@')))
UNION SELECT account_id FROM source_accounts WHERE lower($name) = lower(given_as) AND account_id IS NOT NULL
"""


def of_account(home: Home, searcher: Searcher, typed: str) -> Query:
    """An unknown account is an error, since an empty result would look like an answer."""
    check_unicode(typed)
    name = _bare(typed)
    # An exact id comes first: on some platforms, ids differ only in case.
    for query in (of_account_ids([typed, name]), of_account_named(name)):
        if searcher.search(query, 1, count=False).hits:
            return query
    # It may have no posts, or have changed its handle since a source named it.
    with reading(home) as con:
        account_ids = [row[0] for row in con.execute(_KNOWN_AS, {"name": name}).fetchall()]
    if not account_ids:
        raise InputError(f"The store has no account with the id or handle {typed[:100]!r}.")
    return of_account_ids(account_ids)


def _bare(typed: str) -> str:
    # Apps wrap handles in invisible direction marks, and they come along when copied.
    name = "".join(c for c in typed if unicodedata.category(c) != "Cf").strip()
    if in_address := _IN_ADDRESS.fullmatch(name):
        name = unquote(in_address[1])
    return name.removeprefix("@")
