"""Which node an address belongs to."""

import sqlite3

from crowdtrace.features.links.crawl.blogs import blog_key, likely_start
from crowdtrace.features.links.crawl.urls import same_escapes, site_of, without_default_page
from crowdtrace.features.links.settings import WebCrawl

_OTHER_PAGES = "SELECT url FROM pages WHERE outcome = 'page' AND blog IS NULL"


class Nodes:
    def __init__(self, db: sqlite3.Connection, crawl: WebCrawl) -> None:
        self._crawl = crawl
        self.level = "blog" if crawl.blogrolls else crawl.level
        # The redirect that would close a loop counts as failed, so these always end.
        self._redirects: dict[str, str] = dict(
            db.execute("SELECT url, redirects_to FROM pages WHERE outcome = 'redirect'")
        )
        self._blogs: dict[str, str] = dict(db.execute("SELECT url, blog FROM pages WHERE blog IS NOT NULL"))
        self._pages = {url for (url,) in db.execute(_OTHER_PAGES)} if crawl.blogrolls else set()
        added = (
            self._blogs.get(url) or blog_key(likely_start(url))
            for url in map(self.destination, crawl.added_blogs)
        )
        self._known = {*self._blogs.values(), *added}
        self._shared_sites = {site for blog in self._known if (site := site_of(f"//{blog}")) != blog}

    def destination(self, url: str) -> str:
        while url in self._redirects:
            url = self._redirects[url]
        return url

    def of(self, url: str) -> str:
        url = self.destination(url)
        if self.level == "blog":
            return self._blogs.get(url) or self._likely_blog(url)
        if self.level == "site":
            return site_of(url)
        if self._crawl.merge_default_pages:
            url = without_default_page(self.destination(without_default_page(url)))
        return same_escapes(url)

    def _likely_blog(self, url: str) -> str:
        """A post that is gone, or was not reached, cannot say whose it is."""
        above = own = blog_key(likely_start(url))
        if url in self._pages:
            return own
        site = site_of(url)
        while above not in self._known and len(above) > len(site):
            above = above.rpartition("/")[0]
        # Where a host has blogs in folders, an unknown folder may be one more.
        return above if above in self._known and above not in self._shared_sites else own
