"""Finding the stored accounts that a user means by an id, a handle or a profile's address."""

import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import unquote

from crowdtrace._errors import InputError
from crowdtrace._home import Home
from crowdtrace.store._store import reading

_IN_ADDRESS = re.compile(r"(?:at://|(?:https?://)?[^/\s]+/profile/)([^/?#\s]+).*", re.IGNORECASE)
# An exact id names that account alone: on some platforms, ids differ only in case.
_MEANT = """
WITH names AS (
    SELECT platform, account_id, unnest([account_id, handle]) AS name FROM accounts
    UNION ALL SELECT platform, account_id, given_as FROM source_accounts WHERE account_id IS NOT NULL
)
SELECT DISTINCT platform, account_id FROM names
WHERE lower(ltrim(name, '@')) IN (lower(ltrim($typed, '@')), lower($bare))
QUALIFY rank() OVER (ORDER BY account_id = $typed DESC, account_id = $bare DESC) = 1"""


def resolve_accounts(home: Home, names: Sequence[str]) -> list[tuple[str, str]]:
    """Each account's platform and id. An unknown name fails, as no results would look like an answer."""
    accounts = []
    with reading(home) as con:
        for name in names:
            found = con.execute(_MEANT, {"typed": name.strip(), "bare": _bare(name)}).fetchall()
            if not found:
                raise InputError(f"The store has no account with the id or handle {name[:100]!r}.")
            accounts += found
    return accounts


def _bare(typed: str) -> str:
    # Apps wrap handles in invisible direction marks, and they come along when copied.
    name = "".join(c for c in typed if unicodedata.category(c) != "Cf").strip()
    if in_address := _IN_ADDRESS.fullmatch(name):
        name = unquote(in_address[1])
    return name.removeprefix("@")
