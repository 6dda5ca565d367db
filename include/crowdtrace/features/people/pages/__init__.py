"""The People page."""

from crowdtrace.web.toolkit.navigation import Page

_ICON = (
    "M8 6a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M21.5 8a3 3 0 1 1-6 0 3 3 0 0 1 6 0"
    "M13.5 18a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0M8 6.4l7.5 1.1M6.4 8.4l2.4 6.3M16.5 10.3l-4.2 5"
)
PAGES = (Page("people", "People", 40, f"{__name__}.people", _ICON),)
