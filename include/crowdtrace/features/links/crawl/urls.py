"""Canonical addresses, by the WHATWG URL standard that browsers follow, and the sites they belong to."""

import re
from urllib.parse import quote, unquote

from ada_url import join_url

from crowdtrace.core.errors import InputError

_TRACKING = re.compile(
    r"(?i)(utm_\w+|(fb|g|d|ms|y|tw|tt)clid|msclkid|[gw]braid|gclsrc|gad_source|srsltid|igsh(id)?|mc_[ce]id"
    r"|_g[al]|_hs(enc|mi)|mkt_tok|(pk|mtm)_(campaign|source|medium|kwd|keyword|content)|xtor|wt_mc|ref_src"
    r"|phpsessid|jsessionid)(=|$)"
)
_SESSION_IN_PATH = re.compile(r"(?i);jsessionid=[^/;]*")
# Addresses that only pass a visitor on: those of Google, Facebook, YouTube, Tumblr, VK, LinkedIn and Outlook.
_WRAPPER = re.compile(
    r"/(url|l\.php|redirect|away\.php|redir/redirect)$|\.safelinks\.protection\.outlook\.com/$"
)
_WRAPPED = re.compile(r"(?i)(?:^|&)(?:q|u|z|to|url)=(https?(?::|%3A)[^&]+)")
_MOST_WRAPPERS = 3
# A person's own part of a host that many share.
_TENANT = re.compile(
    r"(sites\.google\.com/(?:site|view)|blog\.sina\.com\.cn(?:/u)?|github\.com|medium\.com|tumblr\.com"
    r"|twitter\.com|x\.com|facebook\.com|instagram\.com|(?:users|community)\.livejournal\.com)/[^/?]+"
    r"|[^/]+/(?:~|%7[Ee]|@)[^/?]+"
)
_DEFAULT_PAGE = re.compile(r"(?i)^([^?]*/)(?:index|default)\.(?:s?html?|php|aspx?|jsp|cfm)(?=\?|$)")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
# The second byte of a character may be one of these, and browsers leave it as it is.
_SAFE_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"


def with_query_in(encoding: str, href: str) -> str:
    """A browser sends a link's query in its page's encoding, and the path in UTF-8."""
    if href.isascii() or encoding.startswith("utf"):
        return href

    def escaped(run: re.Match[str]) -> str:
        encoded = re.sub(rb"&#(\d+);", rb"%26%23\1%3B", run[0].encode(encoding, "xmlcharrefreplace"))
        return quote(encoded, _SAFE_IN_QUERY)

    address, hash_sign, fragment = href.partition("#")
    place, question_mark, query = address.partition("?")
    return place + question_mark + _BEYOND_ASCII.sub(escaped, query) + hash_sign + fragment


def absolute(href: str, base: str = "about:blank") -> str | None:
    try:
        return str(join_url(base, href))
    except ValueError:
        return None


def canonical(href: str, base: str = "about:blank", wrappers: int = _MOST_WRAPPERS) -> str | None:
    """The address to ask for. None if it is malformed, or not of the web."""
    url = absolute(href, base)
    if not url or not url.startswith(("http://", "https://")):
        return None
    place, _, query = url.partition("#")[0].partition("?")
    if "@" in place:
        place = re.sub(r"^(https?://)[^/]*@", r"\1", place)
    if ";" in place:
        place = _SESSION_IN_PATH.sub("", place)
    if not query:
        return place
    wrapped = wrappers and _WRAPPER.search(place) and _WRAPPED.search(query)
    if wrapped and (target := canonical(unquote(wrapped[1]), wrappers=wrappers - 1)):
        return target
    kept = "&".join(part for part in query.split("&") if not _TRACKING.match(part))
    return f"{place}?{kept}" if kept else place


def typed(text: str) -> str:
    """An address as a person gives it."""
    bare = text.strip().strip("<>\"'\ufeff\u200b").removeprefix("//")
    whole = bare if re.match(r"(?i)[a-z][a-z+.-]*:(?!\d+(/|$))", bare) else f"https://{bare}"
    if re.match(r"[^/]*//[^/?#]*@", whole):
        raise InputError("An address must hold no user name or password.")
    url = None if bare.startswith(("/", ".")) else canonical(whole)
    # With no scheme, a plain word is more likely a column's header than a host.
    if not url or re.search("[,;]", host := host_of(url)) or (whole != bare and not re.search("[.:]", host)):
        raise InputError(f"{text!r} is not a web address like https://example.org/.")
    if whole != bare and re.fullmatch(r"(?i)[^/]*\.(txt|[ct]sv|xlsx?)", bare):
        raise InputError(
            f"{text} is not an address. `crowdtrace webcrawl FILE` reads a text or CSV file that exists."
        )
    return url


def origin_of(url: str) -> str:
    return url[: url.index("/", 8)]


def without_scheme(url: str) -> str:
    return url[url.index("//") + 2 :].removeprefix("www.")


def host_of(url: str) -> str:
    """The host without `www.`. Pauses between requests apply to it."""
    return without_scheme(url).partition("/")[0]


def site_of(url: str) -> str:
    rest = without_scheme(url)
    tenant = _TENANT.match(rest)
    if not tenant:
        return rest.partition("/")[0]
    # These hosts ignore the case of a person's name. Any other might not.
    return same_escapes(tenant[0].lower() if tenant[1] else tenant[0])


def same_escapes(url: str) -> str:
    """Spell escapes one way (RFC 3986, 6.2.2). Only nodes are named so, as a server may insist on its own."""
    return _ESCAPE.sub(_one_spelling, url) if "%" in url else url


def without_default_page(url: str) -> str:
    return _DEFAULT_PAGE.sub(r"\1", url)


def _one_spelling(escape: re.Match[str]) -> str:
    letter = chr(int(escape[0][1:], 16))
    return letter if letter.isascii() and (letter.isalnum() or letter in "-._~") else escape[0].upper()
