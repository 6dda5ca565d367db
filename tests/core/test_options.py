"""What a user types is what runs, in a form, a flag or the settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from crowdtrace.core.settings import Source
from crowdtrace.features.links import WebCrawlOptions
from crowdtrace.features.posts import CrawlOptions


@given(st.integers(0, 10**12), st.sampled_from(["", ",", " ", "\u202f", "'", "_"]))
def test_a_whole_number_may_have_separators(number, separator):
    typed = f" {number:,} ".replace(",", separator)
    assert (
        CrawlOptions(requests=typed).requests
        == Source(name="a", requests_per_day=typed).requests_per_day
        == number
    )


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("requests", 5, 5),
        ("requests", 0, 0),
        ("requests", "1.000.000", 10**6),
        ("audit_share", "0.05", 0.05),
        ("audit_share", "0,05", 0.05),
        ("audit_share", "0,050", 0.05),
        ("coverage", "80 %", 0.8),
        ("coverage", "12,5%", 0.125),
        ("coverage", 0.8, 0.8),
        ("minutes", "1.500", 1.5),
        ("minutes", "1 500", 1500),
        ("source", " news ", "news"),
        ("source", "  ", None),
        ("rank_by", " Likes", "likes"),
        ("accounts", " a.test \r\n\n b.test", ["a.test", "b.test"]),
        ("accounts", ["a.test ", ""], ["a.test"]),
    ],
)
def test_values_are_read_as_they_were_meant(name, typed, meant):
    assert getattr(CrawlOptions(**{name: typed}), name) == meant


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("requests", "2.000", "could mean 2000 or 2"),
        ("minutes", "1,500", "could mean 1500 or 1.5"),
        ("requests", "2,5", "valid integer"),
        ("requests", "2k", "valid integer"),
        ("coverage", "80", "a percentage such as 80%"),
        ("audit_share", "95%", "less than or equal to 0.9"),
    ],
)
def test_what_is_unclear_is_refused(name, typed, message):
    with pytest.raises(ValidationError, match=message):
        CrawlOptions(**{name: typed})


def test_an_empty_field_leaves_the_setting_alone_and_a_zero_does_not():
    options = WebCrawlOptions(name=None, blogrolls=False, seeds=[""], max_pages="", delay_seconds=0)
    assert options.model_fields_set == {"delay_seconds"}
