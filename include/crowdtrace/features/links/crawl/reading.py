"""Understanding a capture. This uses nothing but the capture and the settings, so it can be done offline."""

import re
from collections.abc import Iterable
from functools import lru_cache

from crowdtrace.features.links.crawl import blogs
from crowdtrace.features.links.crawl.capture import Capture, Finding, may_be_html, media_type
from crowdtrace.features.links.crawl.html import Element, TooTangledError, parse, pick, text_of
from crowdtrace.features.links.crawl.scope import LONGEST_ADDRESS
from crowdtrace.features.links.crawl.urls import absolute, canonical, origin_of, with_query_in
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.net.charset import decode

REDIRECTS = (301, 302, 303, 307, 308)
MOST_HOPS = 10
_LINKING = ("a", "area", "frame")
_MOST_LINKS = 20_000
_MOST_BLOGROLL_FILES = 5
_REFRESH = re.compile(r"""(?is)\s*(\d{1,4})[\d.]*[\s;,]+(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""")
# In X-Robots-Tag, the rules after a crawler's name are for it alone. Other rules have a value after a colon.
_DIRECTIVE = re.compile(r"(?:max-[\w-]+|unavailable_after)\s*:[^,]*|([\w-]+)\s*:|([\w-]+)")
# A page that waits longer before it moves on is meant to be read.
_LONGEST_REFRESH_SECONDS = 5
# A site repeats its menus on every page.
_cached_canonical = lru_cache(2**15)(canonical)


def read(capture: Capture, crawl: WebCrawl) -> Finding:
    entry, status, content_type = capture.entry, capture.status or 0, capture.header("content-type")
    if failure := capture.failure:
        return Finding(failure.outcome, failure.problem, failure.detail)
    guessed = entry.is_blogroll_file and entry.url.endswith(blogs.WORDPRESS_OPML)
    if status in REDIRECTS:
        finding = _redirect(capture, capture.location, entry.url)
        target = finding.redirects_to if entry.is_blogroll_file else None
        # Many sites send what they lack to a page, which must not be taken for a file.
        if target and "opml" not in target.lower() and (guessed or target == origin_of(target) + "/"):
            return Finding("skipped", "no blogroll file", "It redirects to a page.")
        return finding
    if not 200 <= status < 300:
        if guessed:
            return Finding("skipped", "no blogroll file", f"HTTP {status}")
        return Finding("failed", "HTTP error", f"HTTP {status}")
    if not (entry.is_blogroll_file or may_be_html(content_type)):
        return Finding("skipped", "not a web page", media_type(content_type))
    text, encoding = decode(capture.body, content_type)
    try:
        root = parse(text)
    except TooTangledError as error:
        return Finding("failed", "too tangled to read", str(error))
    if not entry.is_blogroll_file:
        return _page(capture, root, crawl, encoding)
    if next(root.iter("opml"), None) is None:
        return Finding("skipped", "no blogroll file", "The reply is not OPML.")
    finding = Finding("blogroll file")
    outlines = list(blogs.outlines(root, entry.url))
    _add_links(finding, outlines, entry.url)
    if (unread := blogs.count_entries(root, text) - len(outlines)) > 0:
        finding.dropped["OPML entry with no address that can be read"] = unread
    return finding


def _redirect(capture: Capture, location: str, base: str) -> Finding:
    target = canonical(location, base) if location.strip() else None
    if not target:
        return Finding("failed", "bad redirect", "It leads to no web address.")
    if capture.entry.hops >= MOST_HOPS:
        return Finding("failed", "too many redirects", f"more than {MOST_HOPS} in a row", target)
    return Finding("redirect", redirects_to=target)


def _page(capture: Capture, root: Element, crawl: WebCrawl, encoding: str) -> Finding:
    url = capture.entry.url
    stated = next((href for tag in root.iter("base") if (href := tag.get("href")) is not None), "")
    base = absolute(with_query_in(encoding, stated), url) or url
    if len(base) > max(LONGEST_ADDRESS, len(url)):
        detail = f"its base address has over {LONGEST_ADDRESS:,} characters"
        return Finding("failed", "too tangled to read", detail)
    directives = [value for name, value in capture.headers if name.lower() == "x-robots-tag"]
    for meta in root.iter("meta"):
        content = meta.get("content", "")
        if meta.get("name", "").lower() in ("robots", "crowdtrace"):
            directives.append(content)
        refresh = meta.get("http-equiv", "").lower() == "refresh" and _REFRESH.match(content)
        # One in <noscript> only sends browsers without scripts to an apology.
        if (
            refresh
            and int(refresh[1]) <= _LONGEST_REFRESH_SECONDS
            and not list(meta.iterancestors("noscript"))
            and (onward := with_query_in(encoding, (refresh[2] or refresh[3] or refresh[4] or "").strip()))
            and canonical(onward, base) not in (url, None)
        ):
            return _redirect(capture, onward, base)
    title = next(root.iter("title"), None)
    finding = Finding(
        "page",
        title=text_of(title)[:500] or None if title is not None else None,
        wordpress=blogs.wordpress_sign(root, url, capture.header("link")),
    )
    if any(map(_forbids_following, directives)):
        finding.follow, finding.detail = False, "The page asks that its links not be followed."
    if crawl.fields:
        finding.fields = {}
        for name, field in crawl.fields.items():
            finding.fields[name], finding.dropped["match of a field, past the limit"] = pick(root, field)
    anchors = blogs.blogroll(root, crawl.blogroll_selector) if crawl.blogrolls else root.iter(*_LINKING)
    links = (
        (with_query_in(encoding, href), _words(anchor) if crawl.keywords else "")
        for anchor in anchors
        if (href := anchor.get("href")) is not None or (href := anchor.get("src")) is not None
    )
    _add_links(finding, links, base)
    if crawl.blogrolls:
        _add_blog(finding, capture, root, base, encoding)
    return finding


def _forbids_following(directives: str) -> bool:
    agent = "crowdtrace"
    for named, directive in _DIRECTIVE.findall(directives[:1000].lower()):
        agent = named or agent
        if agent == "crowdtrace" and directive in ("nofollow", "none"):
            return True
    return False


def _words(anchor: Element) -> str:
    return f"{text_of(anchor)[:300]} {anchor.get('title', '')[:300]}"


def _add_links(finding: Finding, links: Iterable[tuple[str, str]], base: str) -> None:
    origin = origin_of(base) if base.startswith(("http://", "https://")) else base
    for position, (href, text) in enumerate(links):
        if position >= _MOST_LINKS:
            finding.dropped[f"link past the first {_MOST_LINKS:,} of a page"] += 1
            continue
        shared = href.startswith(("/", "http://", "https://")) and len(href) < 500
        if target := _cached_canonical(href, origin) if shared else canonical(href, base):
            finding.links[target] = (
                f"{finding.links[target][:1000]} {text}" if target in finding.links else text
            )
        elif absolute(href, base):
            finding.dropped["link that is not to the web, such as mailto:"] += 1
        else:
            finding.dropped["malformed link"] += 1


def _add_blog(finding: Finding, capture: Capture, root: Element, base: str, encoding: str) -> None:
    url = capture.entry.url
    hrefs = blogs.linked(root, "blogroll")
    named = [file for href in hrefs if (file := canonical(with_query_in(encoding, href), base))]
    if not (finding.wordpress or named or finding.links):
        return
    stated = blogs.stated_start(root, url, base, capture.header("link"))
    start = stated or blogs.likely_start(url)
    finding.blog = blogs.blog_key(start)
    finding.blogroll_files = named[:_MOST_BLOGROLL_FILES]
    finding.dropped["blogroll file past a page's first five"] = len(named[_MOST_BLOGROLL_FILES:])
    if finding.wordpress:
        finding.blogroll_files.append(blogs.installed_at(root, start, base) + blogs.WORDPRESS_OPML)
    if stated and stated != url and not finding.links:
        finding.front_page = stated
