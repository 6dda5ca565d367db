import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.errors import InputError
from crowdtrace.features.links.crawl.scope import is_calendar, why_not
from crowdtrace.features.links.crawl.urls import canonical, site_of, typed, without_default_page


@pytest.mark.parametrize(
    ("href", "expected"),
    [
        ("HTTP://Example.ORG:80/Path/../Case#top", "http://example.org/Case"),
        ("?utm_source=x&id=3&FBCLID=y", "https://a.test/dir/page?id=3"),
        ("next?utm_medium=mail", "https://a.test/dir/next"),
        ("?utmost=1&b=2&a=1", "https://a.test/dir/page?utmost=1&b=2&a=1"),
        ("/page:1", "https://a.test/page:1"),
        ("//b.test", "https://b.test/"),
        ("https://user:secret@b.test/@me", "https://b.test/@me"),
        ("/shop;jsessionid=AB12/cart", "https://a.test/shop/cart"),
        ("https://www.google.com/url?sa=t&q=https%3A%2F%2Fb.test%2Fx%3Fy%3D1", "https://b.test/x?y=1"),
        ("/search?q=https://b.test/", "https://a.test/search?q=https://b.test/"),
        ("https://münchen.test/ä", "https://xn--mnchen-3ya.test/%C3%A4"),
        ("mailto:a@b.test", None),
        ("javascript:void(0)", None),
        ("http://[", None),
    ],
)
def test_canonical(href, expected):
    assert canonical(href, "https://a.test/dir/page") == expected


PIECES = [*"/?&#=@;.:%\\ aé", "..", "//", "http://", "utm_a=1", "url?q=", ";jsessionid=1", "%2e", "b.test"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_a_canonical_address_stays_as_it_is(href):
    url = canonical(href, "https://a.test/dir/page")
    assert url is None or (canonical(url) == url and "#" not in url)


@pytest.mark.parametrize("text", ["a.test", " https://A.test ", "<https://a.test/>", '"a.test/"', "//a.test"])
def test_an_address_as_people_type_it(text):
    assert typed(text) == "https://a.test/"


@pytest.mark.parametrize(
    "text",
    [
        "ftp://a.test",
        "./seeds",
        "file:///etc/hosts",
        "https://me:secret@a.test",
        "",
        "url",
        "https//a.test",
        "A,a.test",
        "seeds.CSV",
    ],
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(InputError) as refusal:
        typed(text)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://www.a.test/x", "a.test"),
        ("http://one.wordpress.com/2020/", "one.wordpress.com"),
        ("https://medium.com/@ann/story", "medium.com/@ann"),
        ("https://sites.google.com/view/club/home", "sites.google.com/view/club"),
        ("https://twitter.com/Ann/status/1", "twitter.com/ann"),
        ("http://uni.test/~Ann/", "uni.test/~Ann"),
        ("http://uni.test/%7eann/cv.html", "uni.test/~ann"),
    ],
)
def test_people_who_share_a_host_have_their_own_sites(url, site):
    assert site_of(url) == site


def test_default_pages():
    assert without_default_page("http://a.test/d/Index.HTML?x=1") == "http://a.test/d/?x=1"
    for kept in ("http://a.test/reindex.html", "http://a.test/?go=/index.html", "http://a.test/index.php/a"):
        assert without_default_page(kept) == kept


def test_real_pages_are_not_taken_for_traps():
    for path in (
        "2019/05/",
        "2019/05/03/calendar-of-crimes",
        "wiki/File:Map.png",
        "agenda-2030-explained",
        "1/1/1/1/1",
    ):
        url = f"http://a.test/{path}"
        assert (why_not(url), is_calendar(url, 2026)) == (None, False), path
    for path in ("calendar/2031/05", "events/2024-05-01", "?month=3", "2099/01/", "cal.php?y=2020"):
        assert is_calendar(f"http://a.test/{path}", 2026), path
