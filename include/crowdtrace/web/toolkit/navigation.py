"""What features declare for the pages. Every Airflow process reads it, so it imports nothing heavy."""

from dataclasses import dataclass
from urllib.parse import quote

from crowdtrace.core.features import offered


@dataclass(frozen=True)
class Routine:
    """Batches that are published by the hundred each day. Quality lists them only when asked to."""

    title: str
    # By stage, what its batches are called.
    stages: dict[str, str]


@dataclass(frozen=True)
class Page:
    # The page is at /crowdtrace/SLUG, and its routes are the `router` of the `module`.
    slug: str
    title: str
    # Its place in the side bar, where the Overview is at 0 and Quality at 100.
    position: int
    module: str
    # An SVG path, drawn as a line on a grid of 24 by 24.
    outline: str

    def icon(self, colour: str) -> str:
        return "data:image/svg+xml," + quote(
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="{colour}" '
            f'stroke-width="2" stroke-linecap="round" stroke-linejoin="round">'
            f'<path d="{self.outline}"/></svg>'
        )


_OWN_PAGES = (
    Page("overview", "Overview", 0, "crowdtrace.web.pages.overview", "M3 3v18h18M7 16c1.5-6 5-9 13-9.5"),
    Page(
        "quality",
        "Quality",
        100,
        "crowdtrace.web.pages.quality",
        "M12 2.5l8 3v6c0 5-3.5 8.5-8 10-4.5-1.5-8-5-8-10v-6zM8.5 12l2.5 2.5 4.5-5",
    ),
)


def all_pages() -> list[Page]:
    return sorted((*_OWN_PAGES, *offered("PAGES")), key=lambda page: page.position)
