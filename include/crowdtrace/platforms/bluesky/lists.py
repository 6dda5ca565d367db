"""Bluesky's lists and starter packs: their addresses, and the AppView's JSON for their members."""

import re
from urllib.parse import unquote

from crowdtrace.platforms.json_api import Json, as_count, as_id, as_list, setting_aside
from crowdtrace.platforms.records import Member, Page

LIST, STARTER_PACK = "app.bsky.graph.list", "app.bsky.graph.starterpack"

_SITE, _OWNER, _KEY = r"(?:https?://)?[\w.:-]+", r"([^/?#\s]+)", r"([\w.:~-]{1,512})/?(?:[?#]\S*)?"
_ADDRESSES = [
    (collection, re.compile(pattern, re.IGNORECASE))
    for collection, pattern in (
        (LIST, rf"{_SITE}/profile/{_OWNER}/lists/{_KEY}"),
        (STARTER_PACK, rf"{_SITE}/(?:starter-pack|start)/{_OWNER}/{_KEY}"),
        *((name, rf"at://{_OWNER}/{re.escape(name)}/{_KEY}") for name in (LIST, STARTER_PACK)),
    )
]
# It leads to a starter pack, but only through a host that is not the source's.
SHORT_LINK = re.compile(rf"(?:https?://)?go\.bsky\.app/\S+|{_SITE}/starter-pack-short/\S+", re.IGNORECASE)


def split_address(text: str) -> tuple[str, str, str] | None:
    """The owner as typed, the collection and the record's key."""
    for collection, pattern in _ADDRESSES:
        if found := pattern.fullmatch(text):
            return unquote(found[1]), collection, found[2]
    return None


def list_of_pack(body: Json) -> str:
    """A starter pack itself shows only a sample of its members."""
    pack = body["starterPack"]
    return as_id(pack["list"]["uri"] if pack.get("list") else pack["record"]["list"])


def members(body: Json) -> Page[Member]:
    entries = as_list(body["items"])
    page = Page[Member](
        cursor=body.get("cursor") or None,
        counted=len(entries),
        total=as_count(body["list"].get("listItemCount")),
    )
    for entry in entries:
        with setting_aside(page, entry):
            page.items.append(Member(account_id=entry["subject"]["did"], entry_id=entry["uri"]))
    return page
