import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.folding import Keywords, fold


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("istanbul ışık", "İSTANBUL IŞIK"),
        ("οδός προϊόν", "ΟΔΟΣ ΠΡΟΪΟΝ"),
        ("it's it's it's", "it’s it´s it`s"),
        ("a b c d", "a\xa0b\u3000c \r\n d"),
        ("g20 ガス", "Ｇ２０ ｶﾞｽ"),
        ("café 한", "CAFE\u0301 \u1112\u1161\u11ab"),
        ("bundestag ❤", "Bundes\xadtag\u200e ❤\ufe0f"),
    ],
)
def test_spellings_that_are_the_same(typed, written):
    assert fold(typed) == fold(written)


@pytest.mark.parametrize(
    ("typed", "written"), [("cafe", "cafe\u0301"), ("и", "й"), ("か", "が"), ("\xad", "a")]
)
def test_spellings_that_differ(typed, written):
    assert not Keywords([typed]).count_in(written)


@given(st.text("aIİıiéßΣςόΐǆＡ\u0301\u0307 \n\xa0’`北", max_size=12))
def test_no_normal_form_changes_the_result(text):
    assert {fold(unicodedata.normalize(form, text)) for form in ("NFC", "NFD", "NFKC")} == {fold(text)}
    assert fold(fold(text)) == fold(text)
