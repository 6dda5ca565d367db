"""The Evaluation page."""

from crowdtrace.web.toolkit.navigation import Page

_ICON = "M3.5 18.5a9.5 9.5 0 1 1 17 0zM12 14.5l4-5.5"
PAGES = (Page("evaluation", "Evaluation", 60, f"{__name__}.evaluation", _ICON),)
