"""The Deposit page."""

from crowdtrace.web.toolkit.navigation import Page

_ICON = "M3 4h18v4H3zM5 8v12h14V8M10 12h4"
PAGES = (Page("deposit", "Deposit", 110, f"{__name__}.deposit", _ICON),)
