"""Scrubbing text of mentions, of copies of withheld words, and of the names that the store knows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from urllib.parse import unquote

import polars as pl

from crowdtrace.core.features import offered
from crowdtrace.platforms.naming import of_all_platforms
from crowdtrace.privacy.sharing.copies import Copies
from crowdtrace.privacy.sharing.phrases import SCRIPT_RUNS, WORDS_AND_SIGNS, Phrases
from crowdtrace.privacy.sharing.pseudonyms import PSEUDONYM, Pseudonyms
from crowdtrace.store.tables import MARK, person_columns

# What a repost carries of another's words, after "//@name:" or "RT @name:".
_REPOSTED = re.compile(
    rf"(?s)(?P<sign>//|\bRT )(?P<author>@anon_\w+|{re.escape(MARK)})\s?[:：].*?(?=(?://|\bRT )[@\[]|$)"
)

# The features' word lists are English. These everyday words would be in a large share of all texts.
_ORDINARY = """
我们 你们 他们 她们 我們 你們 他們 自己 大家 别人 什么 什麼 怎么 怎麼 这个 這個 那个 那個 这样 這樣 这里 一个
一個 一些 一起 一直 一定 一样 今天 明天 昨天 今年 明年 去年 现在 現在 时间 時間 时候 未来 未來 已经 已經 可以
可能 应该 没有 沒有 不是 就是 还是 但是 因为 因為 所以 如果 真的 非常 知道 觉得 喜欢 喜歡 希望 开始 開始 需要
谢谢 謝謝 你好 哈哈 呵呵 加油 晚安 早安 快乐 快樂 开心 幸福 生活 工作 朋友 孩子 问题 問題 世界 社会 社會 国家
國家 政府 人民 自由 新闻 新聞 经济 文化 历史 学生 学校 老师 公司 天气 微博 转发 回复 用户 匿名 中国 中國 美国
美國 日本 台湾 台灣 香港 北京 上海 今日 明日 昨日 自分 仕事 本当 東京 오늘 내일 우리 사람 사랑 시간 생각 정말
진짜 지금 그냥 너무 한국 서울
""".split()  # noqa: SIM905
# What people put around a display name: "Ana Example (she/her)", "李明🌸", "Ana :verified: | News".
_DECORATIONS = (r":\w+:", r"(?s)(?<name>\w\W*?)(?:[(|【\[]|\s[-–—/]\s).*", r"^[^\p{L}\p{N}]+|[\W\ufe0f]+$")
_HONORIFICS = ("さん", "ちゃん", "くん", "君", "様", "氏")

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


class Scrubber:
    def __init__(
        self,
        pseudonyms: Pseudonyms,
        names: Iterable[pl.DataFrame],
        withdrawn: Iterable[pl.DataFrame],
        replaced_by_edits: Iterable[pl.DataFrame],
    ) -> None:
        self._pseudonyms = pseudonyms
        self._names = KnownNames(names, self._without_mentions)
        # The store no longer has their withheld words, so a copy is recognised only by the author's name.
        self._authors_of_lost_text = {MARK}
        self._copies = Copies()
        for withheld in chain(withdrawn, replaced_by_edits):
            self._learn(withheld)

    def scrub(self, texts: pl.Series, replaced: Counter[str]) -> pl.Series:
        def for_copy(_: str) -> str:
            replaced["Copies of withheld text replaced"] += 1
            return "[withheld]"

        def for_repost(found: re.Match[str]) -> str:
            return (
                found["sign"] + for_copy(found[0])
                if found["author"] in self._authors_of_lost_text
                else found[0]
            )

        def for_name(name: str) -> str:
            # The rest of a mention, as in "@Ana Example".
            if mention := re.match(f"@{PSEUDONYM}", name):
                return mention[0]
            replaced["Names without an @ replaced"] += 1
            # If it is only a word that someone goes by, the sentence would give their pseudonym away.
            return self._pseudonyms.handle(name) if re.search(r"[\d._]", name) else "[name]"

        # Mentions go first: with a part cut out, they could no longer be told by their form.
        texts = replace_all_mentions(texts, self._pseudonyms, replaced)
        rows = texts.str.contains(r"(?://|RT )[@\[]").arg_true()
        if changed := [_REPOSTED.sub(for_repost, text) for text in texts.gather(rows)]:
            texts = texts.clone().scatter(rows, changed)
        return self._names.replace(self._copies.replace(texts, for_copy), for_name)

    def _learn(self, withheld: pl.DataFrame) -> None:
        author = self._without_mentions("@" + withheld["handle"].str.strip_chars_start("@") + ":")
        self._authors_of_lost_text.update(
            author.filter(withheld["text"].is_null()).drop_nulls().str.strip_suffix(":")
        )
        texts = withheld.drop("handle").with_columns(author=author).drop_nulls("text")
        texts = texts.with_columns(self._without_mentions(text) for text in texts.drop("author"))
        self._copies.add(texts)

    def _without_mentions(self, texts: pl.Series) -> pl.Series:
        return replace_all_mentions(texts, self._pseudonyms, Counter())


def known_names() -> str:
    """SQL for each `name`, but for those that `_FORMS` recognises. USER@SERVER goes by USER."""
    people = [
        f"SELECT unnest([{id_column}, {handle}]) FROM {table}"
        for table, id_column, handle in person_columns()
    ]
    by_form = [f"starts_with(name, '{scheme}:')" for scheme in of_all_platforms("id_schemes")]
    by_form += [f"ends_with(name, '{ending}')" for ending in of_all_platforms("handle_endings")]
    return f"""SELECT DISTINCT split_part(ltrim(name, '@'), '@', 1) AS name FROM (
        SELECT display_name AS name FROM accounts UNION ALL SELECT account_id FROM posts
        UNION ALL {" UNION ALL ".join(people)}
    ) WHERE NOT ({" OR ".join(by_form)})"""


class KnownNames:
    def __init__(
        self, batches: Iterable[pl.DataFrame], as_mentions: Callable[[pl.Series], pl.Series]
    ) -> None:
        """`as_mentions` replaces mentions, as was done to the texts that `replace` is given."""
        self._anywhere = Phrases(WORDS_AND_SIGNS)
        # Two letters, such as "Li" or "ケン", are a name only as a word of their own, and in that case.
        self._as_written = Phrases(SCRIPT_RUNS, any_case=False)
        listed = [word for read_words in offered("WORD_LISTS") for word in read_words()]
        self._ordinary = pl.Series([*listed, *_ORDINARY]).implode()
        for batch in batches:
            names = batch["name"].str.normalize("NFKC")
            names = pl.concat([names, _undecorated(names)])
            self._add(names)
            # A mention is replaced up to its first space or sign, which would leave the rest of the name.
            self._anywhere.add(as_mentions("@" + names.filter(names.str.contains(r"^\w.*[^\w.-].*\w"))))

    def replace(self, texts: pl.Series, replacement: Callable[[str], str]) -> pl.Series:
        return self._as_written.replace(self._anywhere.replace(texts, replacement), replacement)

    def _add(self, names: pl.Series) -> None:
        """Leave out the names that cannot be told from ordinary words and numbers."""
        names = names.filter(
            ~names.str.contains(r"^\d{1,6}$") & ~names.str.to_lowercase().is_in(self._ordinary)
        )
        letters = names.str.count_matches(r"\w")
        # Most Chinese names, and Korean given names, have two characters.
        distinctive = (letters >= 3) | ((letters == 2) & names.str.contains(r"[\p{Han}\p{Hangul}]"))
        self._anywhere.add(names.filter(distinctive))
        short = names.filter(~distinctive)
        self._as_written.add(short.filter(short.str.contains(r"^(?:\p{Lu}\p{Ll}|\p{Lo}[\p{L}\p{M}])$")))
        japanese = short.filter(short.str.contains(r"^(?:\p{Han}|[\p{Hiragana}\p{Katakana}ー]{2})$"))
        self._anywhere.add(pl.concat([japanese + honorific for honorific in _HONORIFICS]))


def _undecorated(names: pl.Series) -> pl.Series:
    names = names.filter(names.str.contains(r"[^\w.]"))
    for decoration in _DECORATIONS:
        names = names.str.replace_all(decoration, "${name}")
    return names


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
