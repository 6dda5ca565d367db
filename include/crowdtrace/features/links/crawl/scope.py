"""Which links a crawl follows and in what order, and the traps that a site can generate without end."""

import re
from collections import Counter
from urllib.parse import unquote

from crowdtrace.core.folding import Keywords
from crowdtrace.features.links.crawl.urls import site_of
from crowdtrace.features.links.settings import WebCrawl

LONGEST_ADDRESS = 2000
_MOST_REPEATS = 3
_FILE = re.compile(
    r"(?i)\.(jpe?g|png|gif|webp|avif|svg|ico|bmp|tiff?|mp[34]|m4[av]|og[gv]|wav|flac|avi|mov|wmv|webm|mkv|pdf"
    r"|docx?|xlsx?|pptx?|od[tsp]|epub|zip|gz|tgz|bz2|xz|7z|rar|tar|exe|dmg|apk|iso|msi|css|ics|woff2?|ttf)$"
)
_CALENDAR = re.compile(
    r"""(?ix)
    [/?&_-] (?: [ck]alend\w* | cal | agenda ) (?: \.\w+ )? (?: [/_-] [a-z]+ )? [/_=-] [\d/_-]+ (?: \? | $ )
    | [/?&_-] (?: [ck]alend\w* | cal | agenda ) \b [^?]* \? .* = -? \d
    | /events? (?: /[a-z]+ )? / \d{4} [/-] [\d/-]+ (?: \? | $ )
    | [?&] (?: [\w-]*[_-] )? (?: date | day | week | month | year ) = -? \d
    """
)
_MONTH = re.compile(r"[/=]((?:1[89]|2[01])\d\d)[/-](?:0?[1-9]|1[0-2])(?:[/-]\d\d?)?/?(?:[?&]|$)")


class Scope:
    def __init__(self, crawl: WebCrawl) -> None:
        self._crawl = crawl
        self._include = re.compile(crawl.include) if crawl.include else None
        self._exclude = re.compile(crawl.exclude) if crawl.exclude else None
        self._keywords = Keywords(crawl.keywords if crawl.order == "keywords" else ())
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
        return self._keywords.count_in(f"{address} {re.sub('[-_+]', ' ', address)} {text}")

    def is_inside(self, url: str) -> bool:
        site = site_of(url)
        return site in self.sites or site.partition("/")[0] in self.sites


def why_not(url: str) -> str | None:
    if len(url) > LONGEST_ADDRESS:
        return "the address is too long"
    path = url[url.index("/", 8) :].partition("?")[0]
    # Wikis describe a file on a page that is named after it.
    if _FILE.search(path) and ":" not in path.rpartition("/")[2]:
        return "not a web page"
    if path.count("/") > _MOST_REPEATS:
        folders = Counter(part for part in path.split("/") if part and not part.isdigit())
        if max(folders.values(), default=0) > _MOST_REPEATS:
            return "the address repeats itself"
    return None


def is_calendar(url: str, this_year: int) -> bool:
    """A blog's monthly archive is no calendar, unless its year is before 1990 or in the future."""
    path = url[url.index("/", 8) : LONGEST_ADDRESS]
    month = _MONTH.search(path)
    return bool(_CALENDAR.search(path) or (month and not 1990 <= int(month[1]) <= this_year))
