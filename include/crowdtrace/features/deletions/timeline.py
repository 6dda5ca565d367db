"""Reading the top of an account's feed, and comparing it with the last poll."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from crowdtrace.platforms.records import Page, Post

# Beyond the years 1 to 9999. JSON has no infinity.
_BEFORE_ALL, _AFTER_ALL = -1e12, 1e12


# Where the feed files an entry, in Unix seconds; its fingerprint, so that only a change
# is stored again; and, for a repost, its original's id.
Listed = tuple[float, int, str | None]


@dataclass
class Timeline:
    # When the poll began, so all that it lists existed then or later.
    observed_at: datetime
    entries: dict[str, Listed] = field(default_factory=dict)
    # The poll speaks only for the posts that are filed after this.
    covered_after: float = _AFTER_ALL
    # Whether the feed listed nothing at all, not even what we do not keep.
    is_empty: bool = True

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

    @cached_property
    def by_fingerprint(self) -> dict[int, str]:
        return {listed[1]: post_id for post_id, listed in self.entries.items() if not listed[2]}

    def extend(self, page: Page[Post], last: "Timeline", whole: bool = True) -> None:
        """Add a page that was read with the `last` poll's fingerprints as known.

        Only the end of a `whole` feed says that there are no older posts.
        """
        self.is_empty &= not page.counted
        known, changed, post_id = last.by_fingerprint, iter(page.items), None
        for fingerprint in page.fingerprints:
            if post_id := known.get(fingerprint):
                self.entries[post_id] = last.entries[post_id]
            else:
                post = next(changed)
                self.entries[post_id := post.post_id] = (post.listed_at.timestamp(), fingerprint, None)
        for repost in page.reposts:
            self.entries[repost.repost_id] = (repost.listed_at.timestamp(), 0, repost.original_id)
        if page.cursor is None and whole:
            self.covered_after = _BEFORE_ALL
        elif post_id:
            # The last of the account's own posts. Pins stand first and out of order, and reposts are dated
            # by other rules, so neither may stretch the range.
            self.covered_after = self.entries[post_id][0]

    def read_again(self, post_id: str) -> None:
        """Have the next poll store the post even if it has not changed."""
        self.entries[post_id] = (self.entries[post_id][0], 0, None)

    def should_list(self, place: float) -> bool:
        return place > self.covered_after
