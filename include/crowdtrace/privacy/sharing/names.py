"""Finding the names that the store knows where they stand in text without an @."""

from collections.abc import Callable, Iterable

import polars as pl

from crowdtrace.core.features import offered
from crowdtrace.platforms.naming import of_all_platforms
from crowdtrace.privacy.sharing.phrases import SCRIPT_RUNS, WORDS_AND_SIGNS, Phrases
from crowdtrace.store.tables import person_columns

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


def known_names() -> str:
    """SQL for each `name`, but for those that `mentions.py` knows by form. USER@SERVER goes by USER."""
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
