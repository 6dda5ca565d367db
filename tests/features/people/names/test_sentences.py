import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.features.people.names.sentences import split_sentences


def sentences(text):
    return [text[start:end] for start, end in split_sentences(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Gov. Bush met Amb. Rice and J. K. Rowling. ", "They left."],
        ['He said, "It is over. ', 'We won." ', "“Good,” she said."],
        ["他来了。", "你好！"],
    ],
)
def test_boundaries(expected):
    assert sentences("".join(expected)) == expected


def test_a_long_paragraph_is_split_as_a_short_one_is():
    expected = [f"Sentence number {number} has ended. " for number in range(1000)]
    assert sentences("".join(expected)) == expected


@given(st.text(st.sampled_from('Ab .!"“”(\n\t。') | st.characters()))
def test_no_character_is_lost(text):
    assert "".join(sentences(text)) == text
