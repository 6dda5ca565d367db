"""Who is asking, and whether they may change anything."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request


@dataclass(frozen=True)
class Visitor:
    name: str
    may_change: bool


def check_change(request: Request, visitor: Visitor) -> None:
    """Refuse a change by a reader, or one that another site has made the browser send."""
    if not _comes_from_our_pages(request):
        raise HTTPException(
            403, "This request did not come from Crowdtrace's own pages, so nothing was changed."
        )
    if not visitor.may_change:
        raise HTTPException(403, f"{visitor.name} may read these pages, but not change anything.")


def _comes_from_our_pages(request: Request) -> bool:
    # A SameSite cookie is not enough: every port of 127.0.0.1 counts as the same site.
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    # Browsers send that header only to loopback and over HTTPS.
    host = request.url.netloc
    return request.headers.get("origin") in (f"http://{host}", f"https://{host}")


def _admitted(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


CurrentVisitor = Annotated[Visitor, Depends(_admitted)]
