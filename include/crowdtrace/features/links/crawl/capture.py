"""What came of one address: as it arrived, and as it was understood."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Outcome = Literal["page", "redirect", "blogroll file", "skipped", "failed"]


@dataclass(frozen=True)
class Entry:
    """An address in the frontier."""

    url: str
    depth: int
    is_blogroll_file: bool = False
    # How many redirects led here.
    hops: int = 0


@dataclass(frozen=True)
class Failure:
    outcome: Literal["skipped", "failed"]
    # One of a few fixed phrases, with the particulars in `detail`.
    problem: str
    detail: str | None = None
    # Whether a request was sent, and whether the failure is transient. WARC files store these names.
    asked: bool = False
    passing: bool = False


@dataclass(frozen=True)
class Capture:
    """A reply, or why there is none. The WARC files hold these, and all else follows from them."""

    entry: Entry
    fetched_at: datetime
    status: int | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""
    failure: Failure | None = None

    def header(self, name: str) -> str:
        return ", ".join(value for key, value in self.headers if key.lower() == name)

    @property
    def location(self) -> str:
        """A proxy may repeat this header."""
        return next((value for key, value in self.headers if key.lower() == "location"), "")


@dataclass
class Finding:
    outcome: Outcome
    problem: str | None = None
    detail: str | None = None
    redirects_to: str | None = None
    title: str | None = None
    wordpress: str | None = None
    # The key of the blog that this page is of.
    blog: str | None = None
    fields: dict[str, list[str]] | None = None
    # Each address linked to, with the links' text if the order needs it.
    links: dict[str, str] = field(default_factory=dict)
    follow: bool = True
    blogroll_files: list[str] = field(default_factory=list)
    # The blog's front page, if the blogroll may be only there.
    front_page: str | None = None
    dropped: Counter[str] = field(default_factory=Counter)


def media_type(content_type: str) -> str:
    found = re.match(r"\s*([\w.+-]{1,60}/[\w.+-]{1,100})", content_type, re.ASCII)
    return found[1].lower() if found else ""


def may_be_html(content_type: str) -> bool:
    return media_type(content_type) in ("text/html", "application/xhtml+xml", "")
