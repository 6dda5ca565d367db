import csv
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.search.documents import MAX_QUERY_CHARACTERS
from crowdtrace.search.search import search
from tests.search.stores import hours, ids, put, put_texts
from tests.support import post_row, stage

TEXTS = {
    "zh": "今天北京下暴雨",
    "en": "Heavy RAIN in training",
    "apart": "heavy spring\nrain",
    "th": "วันนี้ฝนตกหนัก",
    "ja": "東京で大雨が降った",
    "emoji": "family👨‍👩‍👧 🇭🇰",
    "accents": "CAFÉ Straße İstanbul ΟΔΟΣ",
    "syntax": "100% a_b text:x* (NOT) 5\" it's \\ [1 TO 2]",
    "long": "x" * 70_000 + "needle",
    "none": None,
}
# Few letters, so that near misses and overlapping repeats are common.
ALPHABET = "aaaAbbsStTnN  \n\t\r\x0b\x0c\x00\u3000北京雨éÉßẞΣςฝ้😀\u200d*\\%'"


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("texts"))
    put_texts(home, TEXTS)
    return home


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("北京", "zh"),
        ("暴雨", "zh"),
        ("雨", "zh ja"),
        ("上海", ""),
        ("京北", ""),
        ("暴雨\u3000今天", "zh"),
        ("rain HEAVY", "en apart"),
        ("rain snow", ""),
        ("aini", "en"),
        ('"heavy rain"', "en"),
        ("“heavy rain” training", "en"),
        ('"rain heavy"', ""),
        ('"spring rain"', ""),
        ("ฝนตก", "th"),
        ("が降っ", "ja"),
        ("👩", "emoji"),
        ("🇭🇰", "emoji"),
        ("café strasse istanbul οδος", "accents"),
        ("cafe", ""),
        ("% _ text:x* (not) 5\" it's \\ [1", "syntax"),
        ("heavy OR 北京", ""),
        ("h*y", ""),
        ("'; DROP TABLE posts; --", ""),
        ("needle", "long"),
        ("x" * MAX_QUERY_CHARACTERS, "long"),
        (" ", " ".join(TEXTS)),
    ],
    ids=lambda value: value[:20],
)
def test_what_a_search_finds(texts, text, expected):
    assert sorted(ids(texts, text)) == sorted(expected.split())


@pytest.mark.parametrize(
    ("text", "problem"), [("x" * 501, "at most 500 characters"), ("\udcff", "UTF-8")], ids=["long", "bytes"]
)
def test_an_unusable_search_is_refused(home, text, problem):
    with pytest.raises(InputError, match=problem):
        search(home, text)


def test_results_equal_a_scan(home):
    chance = random.Random(1)
    stored = ["".join(chance.choices(ALPHABET, k=chance.randrange(40))) for _ in range(600)]
    rows = [post_row(f"{n:03}", text=text, created_at=hours(n % 7)) for n, text in enumerate(stored)]
    put(stage(home, posts=rows))
    rows.sort(key=lambda row: (row["created_at"], row["post_id"]), reverse=True)
    excerpts = st.builds(
        lambda text, start, length: text[start : start + length],
        st.sampled_from(stored),
        st.integers(0, 20),
        st.integers(1, 12),
    )
    terms = (excerpts | excerpts.map(str.upper) | st.text(ALPHABET, max_size=5)).filter(bool)

    @settings(max_examples=300)
    @given(st.lists(terms, min_size=1, max_size=2), st.integers(0, 30), st.integers(0, 3))
    def check(wanted, limit, offset):
        matches = [
            (row["post_id"], row["text"])
            for row in rows
            if all(term.casefold() in row["text"].casefold() for term in wanted)
        ]
        text = " ".join(term if term.split() == [term] else f'"{term}"' for term in wanted)
        found = search(home, text, limit=limit, offset=offset)
        assert found.total == len(matches)
        assert [(post["post_id"], post["text"]) for post in found.posts] == matches[offset:][: limit or None]

    check()


def test_the_weiboscope_sample_gives_the_reference_counts(home, real_data):
    with (real_data / "weiboscope" / "sampleweibo.csv").open(encoding="utf-8", errors="replace") as file:
        put_texts(home, {row["mid"]: row["text"] for row in csv.DictReader(file)})
    assert [search(home, text).total for text in ("", "北京", "香港", "忙")] == [4999, 47, 59, 46]
