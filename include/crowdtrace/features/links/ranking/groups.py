"""Groups of nodes, by an attribute or by community, and the links within and between them."""

from collections.abc import Collection, Iterable

from crowdtrace.core.errors import InputError
from crowdtrace.store.sql import Connection

COMMUNITY = "community"

_MOST_OBVIOUS_GROUPS = 12


def attribute_name(given: str) -> str:
    """SQL for the name under which a node keeps an attribute. The ranking's communities have theirs."""
    return f"if(regexp_full_match({given}, '(?i)(imported )*{COMMUNITY}'), 'imported ' || {given}, {given})"


def list_attributes(con: Connection, nodes: str) -> dict[str, tuple[int, int]]:
    """For each attribute of a query's nodes, how many values it has, and how many nodes have one."""
    rows = con.execute(
        f"""SELECT key, count(DISTINCT value), count(value)
        FROM (SELECT unnest(map_entries(attributes), max_depth := 2) FROM ({nodes})) GROUP BY 1 ORDER BY 1"""
    )
    return {name: (values, holders) for name, values, holders in rows.fetchall()}


def find_grouping(attributes: Iterable[str], wanted: str) -> str | None:
    """The attribute of this name, or the communities. Case need not match."""
    known = sorted([*attributes, COMMUNITY], key=lambda name: name != wanted)
    return next((name for name in known if name.casefold() == wanted.strip().casefold()), None)


def require_grouping(attributes: Collection[str], wanted: str) -> str:
    if name := find_grouping(attributes, wanted):
        return name
    known = ", ".join([*attributes, COMMUNITY])
    raise InputError(f"No node has the attribute {wanted!r}. Group by one of: {known}.")


def obvious_grouping(attributes: dict[str, tuple[int, int]], nodes: int) -> str:
    """The attribute that sorts most of the nodes into the fewest groups, or else the communities."""
    fitting = [
        (values, name)
        for name, (values, holders) in attributes.items()
        if 2 <= values < holders and 2 * holders > nodes
        if values <= _MOST_OBVIOUS_GROUPS or name == "site"
    ]
    return min(fitting)[1] if fitting else COMMUNITY


def links_between(links: str, members: str, directed: bool) -> str:
    """SQL that counts the `links` from group to group. `members` has each `node` and its `node_group`."""
    swapped = "false" if directed else "s.node_group > t.node_group OR s.node_group IS NULL"
    return f"""SELECT *, links / sum(links) OVER () AS share FROM (
        SELECT if({swapped}, t.node_group, s.node_group) AS source_group,
            if({swapped}, s.node_group, t.node_group) AS target_group, count(*) AS links
        FROM ({links}) l JOIN ({members}) s ON s.node = l.source JOIN ({members}) t ON t.node = l.target
        GROUP BY ALL)"""


# For the rows of `links_between`. A link to or from a node with no group counts neither way.
WITHIN_SHARE = """sum((source_group = target_group)::INT * links)
    / sum(links) FILTER (source_group IS NOT NULL AND target_group IS NOT NULL)"""
