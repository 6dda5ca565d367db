from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.encoding import NAME_THE_ENCODING, choose_encoding

GERMAN = "Gerhard Schröder grüßt die Bürger\n"


def choose(content):
    said = []
    stream = BytesIO(content) if isinstance(content, bytes) else content
    return choose_encoding(Path("a.csv"), stream, NAME_THE_ENCODING, said.append), said


def test_a_late_first_accent_is_found_and_shown():
    encoding, [said] = choose(b"plain\n" * 500_000 + GERMAN.encode("cp1252"))
    assert encoding == "cp1252"
    assert all(part in said for part in ("cp1252", "'Schröder'", "--encoding"))


@pytest.mark.parametrize(
    ("text", "encoding", "right"),
    [
        ("Recep Tayyip Erdoğan", "cp1254", "Erdoğan"),
        ("Niccolò Ghedini", "cp1252", "Niccolò"),
        ("£5", "cp1252", "£5"),
    ],
)
def test_too_few_letters_to_tell_are_refused(text, encoding, right):
    with pytest.raises(InputError, match=rf"too few letters.*'{right}'.*--encoding"):
        choose(text.encode(encoding))


@pytest.mark.parametrize(
    "name", ["Gerhard Schröder", "Café", "José Mujica", "Enrique Peña Nieto", "Beto O’Rourke"]
)
def test_one_name_can_be_enough(name):
    assert name.encode("cp1252").decode(choose(name.encode("cp1252"))[0]) == name


def test_only_the_start_of_a_large_utf8_file_is_read():
    content = BytesIO(GERMAN.encode() * 200_000)
    assert choose(content) == ("utf-8", [])
    assert content.tell() < 500_000


def test_utf8_far_down_another_encoding_is_refused_or_reported():
    start = GERMAN.encode("cp1252") * 10_000
    with pytest.raises(InputError, match=r"partly UTF-8, as in 'ö'.*--encoding"):
        choose(start + GERMAN.encode() * 1000)
    assert "may garble 3 pieces of UTF-8" in choose(start + GERMAN.encode())[1][0]


@given(
    st.lists(st.sampled_from(["José", "Schröder", "北京", "Путин", "O’Brien", "😀"]), min_size=2, max_size=8),
    st.lists(st.tuples(st.integers(0, 100), st.integers(0x80, 0xFF)), min_size=1, max_size=3),
)
def test_damaged_utf8_is_never_read_as_something_else(words, damage):
    first, rest = words[0].encode(), bytearray("\n".join(words[1:]).encode())
    for place, byte in damage:
        rest.insert(place, byte)
    try:
        outcome = choose(first + b" " + rest)
    except InputError as error:
        outcome = "in doubt" in str(error)
    assert outcome in (("utf-8", []), True)
