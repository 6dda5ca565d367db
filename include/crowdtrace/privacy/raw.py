"""The rule for raw copies: a server's replies, and records that were set aside.

A raw copy is treated like the most private post or person that it names. One reply can hold many posts.
"""

from collections.abc import Sequence

from crowdtrace.privacy.visibility import OPTED_OUT, REPLACED, find_withdrawn
from crowdtrace.store.sql import Connection, literal

_BETWEEN_IDS = literal(r"""[\s"'\\/,;=&?|<>\[\]{}()]+|%2[cf]""")


def ids_in(raw: str) -> str:
    """SQL for a list of all that could be an id in `raw`, in lower case.

    An id with slashes is known by its last part, which is all that Mastodon's replies have of it.
    """
    # JSON may write a slash either way, and Mastodon names its own users by SERVER/@USER.
    plain = rf"replace(replace(lower({raw}), '\/', '/'), '%3a', ':')"
    named = rf"regexp_replace({plain}, '([\w.:-]+)/@([\w.-]+)', '\2@\1', 'g')"
    return f"list_distinct([trim(part, ':') FOR part IN regexp_split_to_array({named}, {_BETWEEN_IDS})])"


def reasons_for_raw(con: Connection, copies: Sequence[tuple[str, str | None]]) -> list[str | None]:
    """Why each copy is withheld, or None. With a copy goes the account that it was fetched for, if known."""
    if not copies:
        return []
    find_withdrawn(con)
    found = con.execute(
        f"""WITH copies AS (
            SELECT unnest($raws::VARCHAR[]) AS raw, unnest($owners::VARCHAR[]) AS owner,
                unnest(range({len(copies)})) AS place
        ), withheld AS (
            SELECT regexp_split_to_array(lower(id), {_BETWEEN_IDS})[-1] AS id, why
            FROM (
                FROM withdrawn_posts UNION ALL FROM withdrawn_accounts
                UNION ALL SELECT DISTINCT platform, post_id, '{REPLACED}' FROM internal.texts
            )
        )
        SELECT place, arg_max(why, why = '{OPTED_OUT}') FROM (
            SELECT place, why FROM (SELECT place, unnest({ids_in("raw")}) AS id FROM copies WHERE raw != '')
            JOIN withheld USING (id) WHERE id != ''
            UNION ALL
            SELECT place, why FROM copies JOIN withdrawn_accounts ON id = owner AND why = '{OPTED_OUT}'
        ) GROUP BY place""",
        {"raws": [raw for raw, _ in copies], "owners": [owner for _, owner in copies]},
    )
    reasons = dict(found.fetchall())
    return [reasons.get(place) for place in range(len(copies))]
