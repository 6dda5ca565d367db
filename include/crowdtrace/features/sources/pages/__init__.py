"""The Sources page, with its tabs for uploads and networks."""

from crowdtrace.web.toolkit.navigation import Page

PAGES = (Page("sources", "Sources", 5, f"{__name__}.sources", "M4 6h16M4 12h9M4 18h7M18 14v7M14.5 17.5h7"),)
