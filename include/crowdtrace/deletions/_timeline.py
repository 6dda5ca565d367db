"""Reading the top of an account's feed, and comparing it with the last poll."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from crowdtrace.platforms._records import Page, Post

# Beyond the years 1 to 9999. JSON has no infinity.
_BEFORE_ALL, _AFTER_ALL = -1e12, 1e12


# Where the feed files an entry, in Unix seconds; a fingerprint of its text and counts, so that only a change
# is stored again; and, for a repost, its original's id.
Listed = tuple[float, int, str | None]


@dataclass
class Timeline:
    # When the poll began, so all that it lists existed then or later.
    observed_at: datetime
    entries: dict[str, Listed] = field(default_factory=dict)
    # The poll speaks only for the posts that are filed after this.
    covered_after: float = _AFTER_ALL

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Timeline":
        listed = zip(row["places"], row["fingerprints"], row["original_ids"], strict=True)
        return cls(row["observed_at"], dict(zip(row["post_ids"], listed, strict=True)), row["covered_after"])

    def to_row(self) -> dict[str, Any]:
        places, fingerprints, original_ids = (
            zip(*self.entries.values(), strict=True) if self.entries else ((),) * 3
        )
        return {
            "observed_at": self.observed_at,
            "covered_after": self.covered_after,
            "post_ids": list(self.entries),
            "places": places,
            "fingerprints": fingerprints,
            "original_ids": original_ids,
        }

    def extend(self, page: Page[Post], last: "Timeline | None") -> Iterator[Post]:
        """Add a page, and yield its posts that are new or changed since the `last` poll."""
        known = last.entries if last else {}
        for post in page.items:
            listed = self.entries[post.post_id] = (post.listed_at.timestamp(), _fingerprint(post), None)
            if known.get(post.post_id) != listed:
                yield post
        for repost in page.reposts:
            self.entries[repost.repost_id] = (repost.listed_at.timestamp(), 0, repost.original_id)
        if page.cursor is None:
            self.covered_after = _BEFORE_ALL
        elif page.items:
            # The last of the account's own posts. Pins stand first and out of order, and reposts are dated
            # by other rules, so neither may stretch the range.
            self.covered_after = page.items[-1].listed_at.timestamp()

    def should_list(self, place: float) -> bool:
        return place > self.covered_after


def _fingerprint(post: Post) -> int:
    state = f"{post.like_count} {post.comment_count} {post.repost_count} {post.quote_count} {post.text}"
    return zlib.crc32(state.encode())
