"""How far an index query has got. It is kept with the query's row, so it commits with the captures."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import DecodeError, json

from crowdtrace.features.people.archives.rows import Tally


@dataclass
class Listing:
    """Of one address: the Wayback Machine's index, say, or one crawl's."""

    # The first page that has not been tried. None at the end.
    cursor: str | None = ""
    # Earlier pages that were not listed, or whose captures were not all fetched.
    unfinished: list[str] = field(default_factory=list)
    # These count the finished pages.
    tally: Tally = field(default_factory=Tally)
    captures: int = 0

    @property
    def is_finished(self) -> bool:
        return self.cursor is None and not self.unfinished


@dataclass
class Progress:
    listings: dict[str, Listing] = field(default_factory=dict)
    # The addresses that have failed, the latest last.
    failed: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, text: str | None) -> Self:
        try:
            return json.decode(text or "{}", type=cls)
        # Erasing replaces a cursor that names a person, and the query then begins anew.
        except DecodeError:
            return cls()

    def as_text(self) -> str:
        return json.encode(self).decode()

    def note_failure(self, address: str) -> None:
        self.failed = [*(other for other in self.failed if other != address), address]

    def left_of(self, addresses: list[str]) -> list[str]:
        """Those that failed come last, so that they cannot keep every run from the others."""
        left = [one for one in dict.fromkeys(addresses) if not self.listings.get(one, Listing()).is_finished]
        return sorted(left, key=lambda one: self.failed.index(one) if one in self.failed else -1)
