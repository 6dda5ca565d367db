"""The list of pages. Every Airflow process reads it, so it imports nothing heavy."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Page:
    # The page is at /crowdtrace/SLUG, and its routes are the `router` of the `module`.
    slug: str
    module: str
    title: str
    # An SVG path, drawn as a line on a grid of 24 by 24.
    outline: str

    def icon(self, colour: str) -> str:
        return "data:image/svg+xml," + quote(
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="{colour}" '
            f'stroke-width="2" stroke-linecap="round" stroke-linejoin="round">'
            f'<path d="{self.outline}"/></svg>'
        )


PAGES = (
    Page("overview", "web.pages.overview", "Overview", "M3 3v18h18M7 16c1.5-6 5-9 13-9.5"),
    Page("posts", "features.posts.pages.posts", "Posts", "M4 4h16v13H9l-5 4zM8 9h8M8 12.5h5"),
    Page(
        "deletions",
        "features.deletions.pages.deletions",
        "Deletions",
        "M4 6.5h16M9 6.5V3.5h6v3M6 6.5l1 14h10l1-14M10 11v5.5M14 11v5.5",
    ),
    Page(
        "trending", "features.posts.pages.trending", "Trending", "M2.5 17.5l6.5-6.5 4 4 8.5-8.5M15.5 6.5h6v6"
    ),
    Page(
        "people",
        "features.people.pages.people",
        "People",
        "M8 6a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M21.5 8a3 3 0 1 1-6 0 3 3 0 0 1 6 0"
        "M13.5 18a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0M8 6.4l7.5 1.1M6.4 8.4l2.4 6.3M16.5 10.3l-4.2 5",
    ),
    Page(
        "links",
        "features.links.pages.links",
        "Links",
        "M10 14a4.5 4.5 0 0 0 6.4 0l3.4-3.4a4.5 4.5 0 0 0-6.4-6.4L12 5.6"
        "M14 10a4.5 4.5 0 0 0-6.4 0l-3.4 3.4a4.5 4.5 0 0 0 6.4 6.4l1.4-1.4",
    ),
    Page(
        "evaluation",
        "features.evaluation.pages.evaluation",
        "Evaluation",
        "M3.5 18.5a9.5 9.5 0 1 1 17 0zM12 14.5l4-5.5",
    ),
    Page(
        "quality",
        "web.pages.quality",
        "Quality",
        "M12 2.5l8 3v6c0 5-3.5 8.5-8 10-4.5-1.5-8-5-8-10v-6zM8.5 12l2.5 2.5 4.5-5",
    ),
)
