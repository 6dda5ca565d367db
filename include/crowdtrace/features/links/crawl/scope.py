"""Which links a crawl follows, and how keen it is on each."""

import re
from urllib.parse import unquote

from crowdtrace.features.links.crawl.urls import site_of
from crowdtrace.features.links.settings import WebCrawl


class Scope:
    def __init__(self, crawl: WebCrawl) -> None:
        self._crawl = crawl
        self._include = re.compile(crawl.include) if crawl.include else None
        self._exclude = re.compile(crawl.exclude) if crawl.exclude else None
        self._keywords = (
            [keyword.casefold() for keyword in crawl.keywords] if crawl.order == "keywords" else []
        )
        # The seeds' sites, and those that seeds redirect to.
        self.sites = {site_of(seed) for seed in crawl.seeds}

    def is_open_from(self, page: str) -> bool:
        """Whether the page's links are followed to any site."""
        return self._crawl.scope == "any" or (self._crawl.scope == "neighbours" and self.is_inside(page))

    def allows(self, link: str) -> bool:
        if self._include and not self._include.search(link):
            return False
        return not self.excludes(link)

    def follows_redirect(self, target: str) -> bool:
        return not self.excludes(target) and (self._crawl.scope != "sites" or self.is_inside(target))

    def excludes(self, url: str) -> bool:
        return bool(self._exclude and self._exclude.search(url))

    def score(self, link: str, text: str) -> int:
        if not self._keywords:
            return int(self._crawl.order == "in_links")
        # A keyword of several words is also found in a slug.
        address = unquote(link)
        words = f"{address} {re.sub('[-_+]', ' ', address)} {text}".casefold()
        return sum(keyword in words for keyword in self._keywords)

    def is_inside(self, url: str) -> bool:
        site = site_of(url)
        return site in self.sites or site.partition("/")[0] in self.sites
