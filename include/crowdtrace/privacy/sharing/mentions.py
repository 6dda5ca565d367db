"""Replacing what names a person by its form alone: mentions, addresses, ids, and personal links."""

import re
import unicodedata
from collections import Counter
from urllib.parse import unquote

import polars as pl

from crowdtrace.platforms.naming import of_all_platforms
from crowdtrace.privacy.sharing.pseudonyms import PSEUDONYM, Pseudonyms

# Python's \w leaves out accents and vowel signs.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0xFE00)) if unicodedata.category(mark)[0] == "M")
_LETTER = rf"\w{_MARKS}"
# Before an @ in Chinese or Japanese stands the sentence, and no part of an address.
_LOCAL = r"a-z0-9._+\xc0-\xd6\xd8-\xf6\xf8-\u052f\u1e00-\u1fff-"
_HOST = r"[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,8}"
_REST = (
    r"""(?:[^\s<>"\u3000-\u303f\uff01-\uff0f\uff1a-\uff20]*[^\s<>"'.,;:!?)\]*\u3000-\u303f\uff01-\uff20])?"""
)
# A Chinese name may begin or end with a hyphen. After a Latin name, one is more likely a dash.
_NAME = rf"""[·・-]{{0,30}}[{_LETTER}](?:[{_LETTER}.·・•\xad\u200c\u200d\u2060-]*[{_LETTER}])?
    (?:(?<![\x00-\x7f])-+|-+(?=[:：]))?"""
_ID_SCHEME, _POST_SCHEME, _TAG = (
    "|".join(of_all_platforms(f)) for f in ("id_schemes", "post_schemes", "mention_tags")
)
_HANDLE_ENDING = "|".join(map(re.escape, of_all_platforms("handle_endings")))

_FORMS = re.compile(
    rf"""(?P<done>{PSEUDONYM})
    | (?P<link>(?:https?|{_POST_SCHEME})://{_REST} | (?<![a-z0-9.-]){_HOST}(?<=[a-z]{{2}})/{_REST})
    | (?P<id>(?:{_ID_SCHEME})(?::|%3a)[a-z]{{2,9}}(?::|%3a)[a-z0-9._:%-]*[a-z0-9])
    | (?P<tag>{_TAG})
    | (?P<at>[@＠﹫]|%40|&\#0?64;|&\#x40;|\bu/)[\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]*
        (?P<mention>{_NAME}(?:@{_HOST}(?::\d+)?)?)
    | (?<![{_LOCAL}])(?P<handle>[{_LOCAL}]{{1,64}}(?:@{_HOST}|{_HANDLE_ENDING}))
    | (?<![\d.])(?P<number>\d{{15,}})""",
    re.IGNORECASE | re.VERBOSE,
)
# Every form has one of these. Polars rules out the other texts far quicker than Python would.
_SIGNS = rf"(?i)[@＠﹫/%]|&#|(?:{_ID_SCHEME}):|{_HANDLE_ENDING}|\d{{15}}"

# Platforms that Crowdtrace does not collect from, and shorteners that may lead to them.
_OTHER_HOSTS = (
    "instagram.com threads.net threads.com wa.me twitter.com x.com t.co twimg.com tiktok.com youtube.com "
    "youtu.be reddit.com redd.it t.me linkedin.com github.com twitch.tv tumblr.com substack.com patreon.com "
    "paypal.me ko-fi.com linktr.ee bit.ly tinyurl.com"
)
_SOCIAL_HOSTS = (*of_all_platforms("hosts"), *_OTHER_HOSTS.split())
_PERSONAL_LINK = re.compile(
    rf"""^(?:{_POST_SCHEME}):// | (?:{_ID_SCHEME}): | @ | /~ | \d{{15}}
    | (?<![a-z0-9-])(?:{"|".join(map(re.escape, _SOCIAL_HOSTS))})(?![a-z0-9-])
    | /(?:u|users?|profiles?|people|members?|authors?|accounts?|status|statuses|notice)/
    | [?&](?:u|uid|user|user_?id|username|screen_name|handle|acct|actor|author|via)=""",
    re.IGNORECASE | re.VERBOSE,
)


def replace_mentions(text: str, pseudonyms: Pseudonyms, replaced: Counter[str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found["done"]:
            return found[0]
        if link := found["link"]:
            if not _PERSONAL_LINK.search(unquote(unquote(link))):
                return link
            replaced["Links to people and posts replaced"] += 1
            return (
                pseudonyms.post(link) if re.match(f"(?:{_POST_SCHEME})://", link) else pseudonyms.link(link)
            )
        replaced["Mentions, addresses and ids replaced"] += 1
        if name := found["mention"] or (found["tag"] and re.findall(r"\d+", found["tag"])[0]):
            return "@" + (name if re.fullmatch(PSEUDONYM, name) else pseudonyms.handle(name))
        return pseudonyms.handle(unquote(found[0]))

    return _FORMS.sub(replacement, text)


def replace_all_mentions(texts: pl.Series, pseudonyms: Pseudonyms, replaced: Counter[str]) -> pl.Series:
    rows = texts.str.contains(_SIGNS).arg_true()
    changed = [replace_mentions(text, pseudonyms, replaced) for text in texts.gather(rows)]
    return texts.clone().scatter(rows, changed) if changed else texts
