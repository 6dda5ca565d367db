"""Addresses that are not worth a request: files, and those that a site can make up without end."""

import re
from collections import Counter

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
    """A blog's monthly archive is none, as long as its months could have been lived."""
    path = url[url.index("/", 8) : LONGEST_ADDRESS]
    month = _MONTH.search(path)
    return bool(_CALENDAR.search(path) or (month and not 1990 <= int(month[1]) <= this_year))
