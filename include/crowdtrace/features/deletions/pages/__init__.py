"""The Deletions page."""

from crowdtrace.web.toolkit.navigation import Page, Routine

_ICON = "M4 6.5h16M9 6.5V3.5h6v3M6 6.5l1 14h10l1-14M10 11v5.5M14 11v5.5"
PAGES = (Page("deletions", "Deletions", 20, f"{__name__}.deletions", _ICON),)
ROUTINES = (Routine("the watch", {"stream": "streams", "watch": "rounds", "verdicts": "verdicts"}),)
