import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.platforms.topics import Topics


@pytest.mark.parametrize(
    ("topic", "text", "matches"),
    [
        ("ferry", "The FERRY's late", True),
        ("ferry", "#ferry", True),
        ("ferry", "ferrying the ferry", True),
        ("ferry", "ferryman", False),
        ("#ferry", "a ferry", False),
        ("#ferry", "#ferryman", False),
        ("#Fähre", "Die ＃FÄHRE!", True),
        ("harbour bridge", "harbour\nbridge", True),
        ("harbour bridge", "é harbour  \u2028bridge", True),
        ("a - b", "A ‐ B", True),
        ("straße", "STRASSE", True),
        ("cafe", "café", False),
        ("o'neill", "O’Neill", True),
        ("istanbul", "İstanbul", True),
        ("οδός", "ΟΔΟΣ", True),
        ("नाव", "नावों", False),
        ("渡轮", "今天的渡轮停了", True),
        ("AI", "用AI写", True),
        ("เรือ", "นั่งเรือข้ามฟาก", True),
        ("여객선", "여객선이 멈췄다", True),
        ("⛴", "late⛴️again", True),
        ("c++", "I like C++.", True),
    ],
)
def test_a_topic_is_a_whole_word_or_a_part_of_an_unspaced_text(topic, text, matches):
    topics = Topics([topic])
    assert topics.found_in(text) == [topic] * matches
    assert topics.may_be_in(text) or not matches


_LETTERS = st.text("aAsSß'’`´iIİıéÉe\u0301ǰẖΣςάΐᾳﬁＡ渡 \xa0-‐\xad\u200d\ufe0f…", min_size=1, max_size=4)


@given(_LETTERS, _LETTERS, _LETTERS, st.sampled_from([str, str.upper, str.lower]))
def test_the_quick_test_passes_all_that_matches(before, topic, after, spelt):
    topics, text = Topics([f"x{topic}"]), f"{before} {spelt(f'x{topic}')} {after}"
    assert topics.may_be_in(text) or not topics.found_in(text)


def test_one_word_of_a_phrase_does_not_pass_the_quick_test():
    assert not Topics(["harbour bridge"]).may_be_in("The harbour has no bridge")


def test_a_language_takes_its_regions():
    topics = Topics([], ["de", "pt-br"])
    asked = (["de-AT"], ["en", "DE"], ["pt-BR"], ["pt"], ["del"], [], [None])
    assert [topics.takes_language(codes) for codes in asked] == [True] * 3 + [False] * 4
    assert Topics([]).takes_language([])
