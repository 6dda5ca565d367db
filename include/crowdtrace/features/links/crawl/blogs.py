"""Recognising a blog, where it begins, and its blogroll."""

import re
from collections.abc import Iterator

from crowdtrace.features.links.crawl.html import Element, selector
from crowdtrace.features.links.crawl.urls import canonical, origin_of, same_escapes, site_of, without_scheme

WORDPRESS_OPML = "wp-links-opml.php"
_API = "https://api.w.org/"
_API_HEADER = re.compile(r"""<([^<>]+)>\s*;\s*rel=["']?https://api\.w\.org/""")
# What WordPress puts after a blog's own address.
_OWN_FILE = re.compile(r"(?:index\.php/)?wp-json/.*|(?:index\.php)?\?rest_route=.*|xmlrpc\.php.*")
_OUTLINE = re.compile(r"(?i)<outline[\s/>]")
_COMMENT = re.compile(r"(?s)<!--.*?-->")
_CONTENT = re.compile(r"wp-(?:content|includes)/.*")
# Where a blog's address ends and that of a post, an archive or a feed begins.
_WITHIN = re.compile(
    r"/(?:(?:19|20)\d\d|category|tag|search|author|page|archives?|about|feeds?|rss2?|atom)(?:/.*|$)"
    r"|(?:/p)?/[^/]*\.(?:s?html?|php|aspx?|xml|rss|atom|rdf)(?:/.*|$)"
)


def wordpress_sign(root: Element, url: str, link_header: str) -> str | None:
    for meta in root.iter("meta"):
        if meta.get("name", "").lower() == "generator" and "wordpress" in meta.get("content", "").lower():
            return "generator tag"
    if _API_HEADER.search(link_header) or linked(root, _API):
        return "API link"
    # Any page may show a picture from someone else's WordPress.
    styles = (link.get("href", "") for link in root.iter("link"))
    if any("/wp-content/themes/" in href for href in styles) or any(_own_assets(root, url)):
        return "wp-content path"
    return "blogroll list" if _lists(root) else None


def stated_start(root: Element, url: str, base: str, link_header: str) -> str | None:
    """The blog's address, if its page tells. That keeps apart the blogs in the folders of one host."""
    named = [*_API_HEADER.findall(link_header), *linked(root, _API), *linked(root, "edituri", "pingback")]
    starts = [_OWN_FILE.sub("", address) for href in named if (address := canonical(href, base))]
    # Blogs in folders may all use the host's one wp-content.
    starts += [s for s in (_CONTENT.sub("", a) for a in _own_assets(root, url)) if s.count("/") > 3]
    here = without_scheme(url).partition("?")[0] + "/"
    start = next((s for s in starts if s.endswith("/") and here.startswith(without_scheme(s))), None)
    return start and origin_of(url) + start[len(origin_of(start)) :]


def installed_at(root: Element, start: str, base: str) -> str:
    """The folder of WordPress's own files, which may lie below the one that the blog is shown in."""
    for href in linked(root, "edituri", "pingback"):
        folder, found, _ = without_scheme(canonical(href, base) or start).partition("xmlrpc.php")
        if found and folder.endswith("/") and folder.startswith(without_scheme(start)):
            return start + folder.removeprefix(without_scheme(start))
    return start


def likely_start(url: str) -> str:
    origin = origin_of(url)
    return origin + _WITHIN.sub("", url[len(origin) :].partition("?")[0]).rstrip("/") + "/"


def blog_key(start: str) -> str:
    return max(site_of(start), same_escapes(without_scheme(start)).rstrip("/"), key=len)


def blogroll(root: Element, own_selector: str | None) -> list[Element]:
    holders = _lists(root) + (selector(own_selector)(root) if own_selector else [])
    outermost = set(holders)
    return [
        anchor
        for holder in dict.fromkeys(holders)
        if outermost.isdisjoint(holder.iterancestors())
        for anchor in holder.iter("a")
    ]


def linked(root: Element, *relations: str) -> list[str]:
    return [
        href
        for link in root.iter("link")
        if (href := link.get("href")) and not set(link.get("rel", "").lower().split()).isdisjoint(relations)
    ]


def outlines(root: Element, url: str) -> Iterator[tuple[str, str]]:
    """The address and name of each blog in an OPML file, read as HTML since many are not well-formed XML."""
    for outline in root.iter("outline"):
        name = outline.get("text") or outline.get("title", "")
        if href := _address(outline, "htmlurl", "url"):
            yield href, name
        elif href := _address(outline, "xmlurl"):
            feed = canonical(href, url)
            yield likely_start(feed) if feed else href, name


def count_entries(root: Element, text: str) -> int:
    """How many outlines of an OPML file are no folders. A stray quote can hide some from the parser."""
    closed, end, rest = text.rpartition("-->")
    written = _OUTLINE.findall(_COMMENT.sub("", closed + end) + rest)
    return len(written) - sum(map(_is_folder, root.iter("outline")))


def _is_folder(outline: Element) -> bool:
    # What follows a stray quote ends up within the outline, or as attributes with odd names.
    is_sound = not (outline.text or "").strip() and all(child.tag == "outline" for child in outline)
    is_sound &= not any('"' in name for name in outline.attrib)
    has_address = any(outline.get(name) for name in ("htmlurl", "url", "xmlurl"))
    return is_sound and not has_address and (len(outline) > 0 or outline.get("type") == "category")


def _address(outline: Element, *names: str) -> str | None:
    """One with markup in it has lost its closing quote."""
    return next((href for name in names if (href := outline.get(name, "").strip()) and "<" not in href), None)


def _lists(root: Element) -> list[Element]:
    return [
        found
        for found in root.iter("ul", "ol")
        if {"blogroll", "xoxo-blogroll"} & set(found.get("class", "").lower().split())
    ]


def _own_assets(root: Element, url: str) -> Iterator[str]:
    for element in root.iter("link", "script", "img"):
        href = element.get("href" if element.tag == "link" else "src", "")
        if "wp-content/" in href and (asset := canonical(href, url)) and site_of(asset) == site_of(url):
            yield asset
