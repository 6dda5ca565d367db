"""Which node an address belongs to."""

import sqlite3

from crowdtrace._webcrawl_settings import WebCrawl
from crowdtrace.webcrawl._blogs import blog_key, likely_start
from crowdtrace.webcrawl._urls import same_escapes, site_of, without_default_page


class Nodes:
    def __init__(self, db: sqlite3.Connection, crawl: WebCrawl) -> None:
        self._crawl = crawl
        self.level = "blog" if crawl.blogrolls else crawl.level
        # The redirect that would close a loop counts as failed, so these always end.
        self._redirects: dict[str, str] = dict(
            db.execute("SELECT url, redirects_to FROM pages WHERE outcome = 'redirect'")
        )
        self._blogs: dict[str, str] = dict(db.execute("SELECT url, blog FROM pages WHERE blog IS NOT NULL"))

    def destination(self, url: str) -> str:
        while url in self._redirects:
            url = self._redirects[url]
        return url

    def of(self, url: str) -> str:
        url = self.destination(url)
        if self.level == "blog":
            return self._blogs.get(url) or blog_key(likely_start(url))
        if self.level == "site":
            return site_of(url)
        if self._crawl.merge_default_pages:
            url = without_default_page(self.destination(without_default_page(url)))
        return same_escapes(url)
