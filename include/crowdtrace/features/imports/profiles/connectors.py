"""Bluesky's and Mastodon's own JSON. The connectors parse it, so an import keeps what a harvest would."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlsplit

from crowdtrace.core.errors import InputError
from crowdtrace.core.time import BEGINNING
from crowdtrace.features.imports.options import ImportOptions
from crowdtrace.features.imports.profiles.declared import Entry, RecordProfile
from crowdtrace.features.posts import POST_KEY, add_post
from crowdtrace.pipeline import journal
from crowdtrace.platforms.bluesky.posts import add_view
from crowdtrace.platforms.json_api import MALFORMED
from crowdtrace.platforms.mastodon.views import add_status, server_name
from crowdtrace.platforms.records import Page, Post
from crowdtrace.tabular.json_records import Json, Record, value_at

_FIELDS = (
    *("post_id", "account_id", "author_id", "handle", "created_at", "listed_at", "edited_at", "text", "url"),
    *("language", "cid", "reply_to_id", "quoted_id", "quoted_author_id"),
    *("like_count", "comment_count", "repost_count", "quote_count"),
    *("reposter_id", "reposter_handle", "repost_id", "reposted_at", "part_rows"),
)


def _entries(page: Page[Post], handle: str | None = None) -> Iterator[Entry]:
    """Of a page filled from one record. Each has its own `record`, as the file's holds others' words too."""
    posts = [_of_post(post, handle or post.author_id) for post in page.items]
    if page.faulty:
        yield {"problem": page.faulty[0].reason, "record": page.faulty[0].record}
    elif page.skipped:
        yield {"left_out": next(iter(page.skipped))}
        yield from posts
    elif page.reposts:
        repost = page.reposts[0]
        yield {
            **posts[0],
            "reposter_id": repost.user_id,
            "reposter_handle": repost.user_handle,
            "repost_id": repost.repost_id,
            "reposted_at": repost.listed_at,
        }
    else:
        yield posts[0]


def _of_post(post: Post, handle: str) -> Entry:
    made = journal.Entry()
    add_post(made, "", post.author_id, post, BEGINNING)
    [row] = made.rows.pop("posts")
    parts = {
        table: [{k: v for k, v in part.items() if k not in (*POST_KEY, "observed_at")} for part in rows]
        for table, rows in made.rows.items()
    }
    record = json.dumps({key: row[key] for key in ("post_id", "author_id", "text")}, ensure_ascii=False)
    return {**row, "handle": handle, "observed_at": None, "part_rows": parts, "record": record}


class Bluesky(RecordProfile):
    name = "Bluesky API"
    platform = "bluesky"

    @property
    def sources(self) -> Mapping[str, str]:
        return dict.fromkeys((field for field in _FIELDS if field != "edited_at"), "as in a harvest")

    def fits(self, record: Record) -> bool:
        view = record.value.get("post", record.value)
        return all(value_at(view, path) is not None for path in (("uri",), ("author", "did"), ("record",)))

    def entries(self, record: Record) -> Iterator[Entry]:
        page = Page[Post]()
        add_view(page, record.raw.encode())
        return _entries(page, value_at(record.value.get("post", record.value), ("author", "handle")))


@dataclass
class Mastodon(RecordProfile):
    name = "Mastodon API"
    platform = "mastodon"
    # Of the statuses that do not tell theirs.
    server: str | None = None
    is_given: bool = False

    @property
    def sources(self) -> Mapping[str, str]:
        return dict.fromkeys((field for field in _FIELDS if field != "cid"), "as in a harvest")

    def fits(self, record: Record) -> bool:
        return {"visibility", "content"} <= record.value.keys() and bool(
            value_at(record.value, ("account", "acct"))
        )

    def for_file(self, records: Iterable[Record], options: ImportOptions) -> Self:
        """A status's number means something only on the server that gave it."""
        if options.server:
            address = options.server if "//" in options.server else f"//{options.server}"
            try:
                return replace(self, server=server_name(urlsplit(address).netloc), is_given=True)
            except ValueError:
                raise InputError(f"--server {options.server}: give a name like mastodon.social.") from None
        servers = {server for record in records if (server := _server_of(record.value))}
        if not servers:
            raise InputError(
                f"{options.path} does not show which Mastodon server gave these statuses, and their ids "
                "depend on it. Name it with --server, such as --server mastodon.social."
            )
        return replace(self, server=servers.pop() if len(servers) == 1 else None)

    def entries(self, record: Record) -> Iterator[Entry]:
        server = self.server if self.is_given else _server_of(record.value) or self.server
        page = Page[Post]()
        add_status(page, record.value, server or "unknown.invalid", with_original=True)
        if server is None and page.items:
            outline = json.dumps({key: record.value.get(key) for key in ("id", "uri")})
            return iter([{"problem": "unknown server, in a file from several", "record": outline}])
        return _entries(page)


def _server_of(status: Json) -> str | None:
    """A server names its own users without itself, and links every hashtag to itself."""
    try:
        people: list[Any] = [status["account"], *(status.get("mentions") or ())]
        local = [person for person in people if "@" not in person["acct"]]
        hosts = (urlsplit(each.get("url") or "").netloc for each in (*local, *(status.get("tags") or ())))
        return next((server_name(host) for host in hosts if host), None)
    except MALFORMED:
        return None
