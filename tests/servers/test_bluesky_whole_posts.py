"""A post with every kind of facet, a quote and a repost, against Bluesky's own server."""

import pytest

from tests.simulation import crawl, harvest
from tests.support import configure, query

pytestmark = pytest.mark.servers

LINK, CARD = "https://www.taz.example/politik/wahl-2026?seite=2", "https://news.example.co.uk/story"


def facet(text, shown, kind, **value):
    start = text.encode().index(shown.encode())
    return {
        "index": {"byteStart": start, "byteEnd": start + len(shown.encode())},
        "features": [{"$type": f"app.bsky.richtext.facet#{kind}", **value}],
    }


def test_the_whole_post_is_stored(home, bluesky):
    author, other, fan = (bluesky.account() for _ in range(3))
    text = f"Über 🌊 @{other.handle} taz.example/politik/wahl... #Fähre"
    facets = [
        facet(text, f"@{other.handle}", "mention", did=other.id),
        facet(text, "taz.example/politik/wahl...", "link", uri=LINK),
        facet(text, "#Fähre", "tag", tag="Fähre"),
    ]
    original = bluesky.post(other, "The original")
    whole = bluesky.post(author, text, link=CARD, quote=original, facets=facets, tags=["Hafen"], langs=["de"])
    comment = bluesky.post(fan, text, parent=whole, quote=original, facets=facets, langs=["en"])
    quote = bluesky.post(fan, "Look", quote=whole)
    bluesky.repost(author, original)
    bluesky.repost(fan, whole)
    bluesky.settle()
    configure(home, sources=[bluesky.source(author, min_age_hours=0, crawl_reposts=True)])

    def stored(sql):
        return set(query(home, sql))

    before = len(bluesky.calls)
    harvest(home)
    assert len(bluesky.calls) - before == 2
    crawl(home)
    described = "language, quoted_id, quoted_author_id, cid[:7]"
    assert stored(f"SELECT post_id, account_id, {described} FROM posts") == {
        (whole, author.id, "de", original, other.id, "bafyrei"),
        (quote, fan.id, None, whole, author.id, "bafyrei"),
    }
    assert stored(f"SELECT comment_id, {described} FROM comments") == {
        (comment, "en", original, other.id, "bafyrei")
    }
    assert stored("SELECT post_id, comment_id, url, domain FROM post_links") == {
        (whole, None, LINK, "taz.example"),
        (whole, None, CARD, "example.co.uk"),
        (whole, comment, LINK, "taz.example"),
    }
    assert stored("SELECT comment_id, tag FROM post_tags") == {
        (None, "fähre"),
        (None, "hafen"),
        (comment, "fähre"),
    }
    assert stored("SELECT comment_id, user_id, handle FROM post_mentions") == {
        (place, other.id, other.handle) for place in (None, comment)
    }
    assert stored("SELECT post_id, account_id, user_id, user_handle, created_at NOTNULL FROM reposts") == {
        (original, other.id, author.id, author.handle, True),
        (whole, author.id, fan.id, fan.handle, False),
    }
    assert stored("SELECT check_name FROM quality_results WHERE NOT passed") == set()

    bluesky.rewrite(whole, "Corrected", facets=[])
    bluesky.settle()
    harvest(home)
    current = "WHERE comment_id IS NULL AND is_current"
    assert stored(f"SELECT url FROM post_links {current} UNION SELECT tag FROM post_tags {current}") == {
        (CARD,),
        ("hafen",),
    }
