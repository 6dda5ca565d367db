"""The tables that say whom a source means: lists and their members, attributes, servers and moves."""

from crowdtrace.features.posts.tables import ACCOUNT, ACCOUNT_KEY, GIVEN_AS, PLATFORM, PROBLEM, SOURCE
from crowdtrace.store.tables import (
    OBSERVED,
    OBSERVED_BY_FIELD,
    Erase,
    Table,
    plain,
    pseudonymous,
    unshared,
)

_LIST = pseudonymous("list", "The list or starter pack, as sources spell it.", Erase.ADDRESS)
_LISTS = Table(
    "lists", "A list or starter pack that a source names, as last read.", ("platform", "list"), "row"
).of(
    PLATFORM,
    _LIST,
    _LIST.reused_as("list_id", "The id of the list, or of the starter pack's list."),
    plain("state", "`whole`, `short` of its count, `empty`, `failed`, or `partial` while it is being read."),
    plain("advertised", "Its members, by the platform's count."),
    plain("listed", "The members that this reading found."),
    PROBLEM,
    plain("started_at", "When this reading began."),
    unshared("cursor", "Where a partial reading goes on.", Erase.POINTER),
    plain("settled_at", "When a reading last gave about all the members that can be had."),
    *OBSERVED,
)
_MEMBERS = Table(
    "list_members", "An account that is, or was, on a list.", ("platform", "list", "account_id"), "field"
).of(
    *ACCOUNT,
    _LIST,
    plain("is_member", "False once it is known to have been taken off the list."),
    unshared("entry_id", "The id of the record that put it on the list.", Erase.ADDRESS),
    plain("last_listed_at", "When the list last showed it."),
    *OBSERVED_BY_FIELD,
)
_ATTRIBUTES = Table(
    "given_attributes",
    "What a source's accounts file says of an account, or of all members of a list.",
    ("source", "platform", "given_as", "list"),
    "row",
    schema="internal",
    optional_key=("given_as", "list"),
).of(
    SOURCE,
    *ACCOUNT,
    GIVEN_AS,
    _LIST,
    unshared("attributes", "The row's other columns, as JSON.", Erase.JSON),
    *OBSERVED,
)
SERVER = (
    PLATFORM,
    unshared("domain", "The domain in the ids of a server's accounts and posts.", Erase.KEEP),
    unshared("host", "Where that server answers.", Erase.KEEP),
    plain("is_typed", "Whether the user named the host. If not, it must be public."),
)
_MOVE = (
    *ACCOUNT,
    pseudonymous("moved_to", "The account that it says it has moved to.", Erase.OWNER),
    *OBSERVED,
)

SOURCE_TABLES = (
    _LISTS,
    _MEMBERS,
    _ATTRIBUTES,
    Table(
        "servers", "A server of a federated platform.", ("platform", "domain"), "row", schema="internal"
    ).of(*SERVER, *OBSERVED),
    Table("moves", "An account that could have moved.", ACCOUNT_KEY, "row", schema="internal").of(*_MOVE),
    Table("moved_accounts", "A Mastodon account whose profile points to a new one.").of(*_MOVE),
)

ROSTER_PLAN = {
    "lists": _LISTS.columns,
    "list_members": _MEMBERS.columns,
    "named": ACCOUNT,
    "attributes": _ATTRIBUTES.columns,
}
