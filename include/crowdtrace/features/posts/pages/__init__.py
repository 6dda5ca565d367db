"""The Posts and Trending pages."""

from crowdtrace.web.toolkit.navigation import Page

PAGES = (
    Page("posts", "Posts", 10, f"{__name__}.posts", "M4 4h16v13H9l-5 4zM8 9h8M8 12.5h5"),
    Page("trending", "Trending", 30, f"{__name__}.trending", "M2.5 17.5l6.5-6.5 4 4 8.5-8.5M15.5 6.5h6v6"),
)
