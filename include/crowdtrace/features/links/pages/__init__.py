"""The Links page."""

from crowdtrace.web.toolkit.navigation import Page

_ICON = (
    "M10 14a4.5 4.5 0 0 0 6.4 0l3.4-3.4a4.5 4.5 0 0 0-6.4-6.4L12 5.6"
    "M14 10a4.5 4.5 0 0 0-6.4 0l-3.4 3.4a4.5 4.5 0 0 0 6.4 6.4l1.4-1.4"
)
PAGES = (Page("links", "Links", 50, f"{__name__}.links", _ICON),)
