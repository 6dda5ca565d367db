"""What every connector must do. Subclass ConnectorContract with a `stage` fixture to run it.

No test is skipped for what a connector declares unobservable. The stage makes it happen all the same, and the
connector must then give None or nothing, so a declaration that is wrong in either direction fails.
"""

from datetime import timedelta

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.settings import Source
from crowdtrace.core.time import utc_now
from crowdtrace.platforms.capabilities import ASPECTS
from crowdtrace.platforms.protocol import UnavailableError
from tests.platforms.reader import items, reader_of

LONG_AGO = utc_now().replace(microsecond=0) - timedelta(days=400)


def post_ids(pages):
    return [post.post_id for post in items(pages)]


def observes(stage, aspect):
    return stage.connector.capabilities.observes(aspect)


def if_observed(stage, aspect, value):
    return value if observes(stage, aspect) else None


class ConnectorContract:
    @pytest.fixture
    def read(self, stage, home):
        with reader_of(stage.connector, stage.url, home, stage.token) as reader:
            yield reader

    @pytest.fixture
    def author(self, stage):
        return stage.account()

    def test_the_declaration_leaves_enough_for_all_three_pipelines(self, stage):
        declared = stage.connector.capabilities
        assert declared.unobservable.keys() | declared.limits.keys() <= ASPECTS.keys()
        assert not declared.unobservable.keys() & declared.limits.keys()
        assert not declared.unobservable.keys() & {"like_count", "comment_count", "comments", "deletions"}

    def test_an_account_has_one_spelling(self, stage, author):
        parse = stage.connector.parse_account
        spelling = parse(author.handle)
        assert {parse(typed) for typed in (spelling, f" {author.handle}\t", f"@{author.handle}")} == {
            spelling
        }
        for typed in ("", "@", "a/../b?c=d", "https://example.org/"):
            with pytest.raises(InputError):
                parse(typed)

    def test_a_profile_is_found_by_handle_and_by_id(self, stage, read, author):
        stage.post(author)
        for fan in stage.crowd(2):
            stage.follow(fan, author)
        stage.settle()
        profile = read.profile(author.handle)
        assert profile == read.profile(author.id)
        assert (profile.account_id, profile.handle, profile.opted_out) == (author.id, author.handle, False)
        assert profile.follower_count == if_observed(stage, "follower_count", 2)
        assert profile.post_count == if_observed(stage, "post_count", 1)

    def test_an_unknown_account_is_unavailable_at_the_first_request(self, stage, read, author):
        stage.settle()
        read.profile(author.id)
        for name in stage.unknown_accounts:
            before = len(stage.calls)
            with pytest.raises(UnavailableError, match="no such account"):
                read.profile(name)
            with pytest.raises(UnavailableError):
                read.feed(name)
            assert len(stage.calls) == before + 2

    def test_an_account_that_is_away_is_unavailable_and_not_empty(self, stage, read, author):
        post = stage.post(author)
        stage.settle()
        assert post_ids(read.feed(author.id)) == [post]
        stage.deactivate(author)
        stage.settle()
        with pytest.raises(UnavailableError):
            read.feed(author.id)
        for name in (author.id, author.handle):
            with pytest.raises(UnavailableError):
                read.profile(name)
        with pytest.raises(UnavailableError):
            read.comments(post)

    def test_empty_lists_take_one_page(self, stage, read, author):
        post = stage.post(stage.crowd(1)[0])
        stage.settle()
        likes = [read.likes(post)] if observes(stage, "likers") else []
        for pages in (read.feed(author.id), read.comments(post), *likes):
            assert [(p.items, p.counted, p.branches, p.cut_short) for p in pages] == [([], 0, [], None)]

    def test_a_post_has_its_text_date_and_counts(self, stage, read, author):
        text = 'Ünïcode 北京 🦋 <script>"x"</script>\nand a second line'
        post_id = stage.post(author, text, LONG_AGO)
        fans = stage.crowd(3)
        for fan in fans:
            stage.like(fan, post_id)
        for fan in fans[:2]:
            stage.repost(fan, post_id)
        stage.post(fans[1], parent=stage.post(fans[0], parent=post_id))
        stage.settle()
        [post] = items(read.feed(author.id))
        assert (post.post_id, post.author_id, post.text) == (post_id, author.id, text)
        assert (post.created_at, post.reply_to_id, post.media) == (LONG_AGO, None, [])
        assert (post.like_count, post.comment_count) == (3, 1 + stage.counts_nested_comments)
        assert post.repost_count == if_observed(stage, "repost_count", 2)
        assert post.quote_count == if_observed(stage, "quote_count", 0)
        assert sum(page.counted for page in read.comments(post_id)) == post.comment_count

    def test_an_image_has_its_address_and_alt_text(self, stage, read, author):
        stage.post(author, images=["A harbour at dusk"])
        stage.settle()
        [[image]] = [post.media for post in items(read.feed(author.id))]
        assert (image.kind, image.alt_text) == ("image", if_observed(stage, "alt_text", "A harbour at dusk"))
        assert image.url.startswith("http")

    def test_a_long_feed_comes_whole_and_newest_first(self, stage, read, author):
        # Seven at a time share a date, so that a page ends among them.
        dates = [LONG_AGO + timedelta(hours=number // 7) for number in range(123)]
        posted = [stage.post(author, f"Post {number}", at) for number, at in enumerate(dates)]
        stage.settle()
        read.profile(author.id)
        before = len(stage.calls)
        pages = read.feed(author.id)
        assert len(stage.calls) - before == len(pages) > 1
        assert len(pages[0].items) == stage.connector.posts_per_page
        assert sorted(post_ids(pages)) == sorted(posted)
        assert [post.listed_at for post in items(pages)] == dates[::-1]
        assert all(page.reached == page.items[-1].listed_at for page in pages if page.items)

    def test_a_fingerprint_changes_with_its_post_and_no_other(self, stage, read, author):
        stage.post(author, at=LONG_AGO)
        liked = stage.post(author)
        stage.settle()
        before = read.feed(author.id)[0].fingerprints
        stage.like(stage.crowd(1)[0], liked)
        stage.settle()
        after = read.feed(author.id)[0].fingerprints
        assert [old == new for old, new in zip(before, after, strict=True)] == [False, True]

    def test_likes_come_whole_in_the_fewest_pages(self, stage, read, author):
        post, size = stage.post(author), stage.connector.likes_per_page
        fans = stage.crowd(size + 1)
        for fan in fans:
            stage.like(fan, post)
        stage.settle()
        assert [listed.like_count for listed in items(read.feed(author.id))] == [size + 1]
        if observes(stage, "likers"):
            pages = read.likes(post)
            assert [page.counted for page in pages] == [size, 1]
            liked = [(like.user_id, like.user_handle) for like in items(pages)]
            assert sorted(liked) == sorted((fan.id, fan.handle) for fan in fans)
            dates = [like.created_at for like in items(pages)]
            timed = observes(stage, "like_times")
            assert dates == (sorted(filter(None, dates), reverse=True) if timed else [None] * len(fans))

    def test_reposts_are_kept_apart_from_posts(self, stage, read, author):
        foreign = stage.post(stage.crowd(1)[0], at=LONG_AGO)
        stage.repost(author, foreign)
        own = stage.post(author)
        stage.repost(author, own)
        stage.settle()
        pages = read.feed(author.id)
        assert post_ids(pages) == [own]
        reposts = [(own, author.id, author.id), (foreign, stage.crowd(1)[0].id, author.id)]
        assert {(r.original_id, r.author_id, r.user_id) for r in pages[0].reposts} == set(
            reposts * observes(stage, "reposts")
        )
        assert pages[0].skipped == {}
        # The old date of the original must not end a walk down the feed.
        assert pages[0].reached > LONG_AGO + timedelta(days=1)

    def test_replies_are_posts_only_on_request(self, stage, read, author):
        foreign, own = stage.post(stage.crowd(1)[0]), stage.post(author)
        parents = {stage.post(author, parent=parent): parent for parent in (foreign, own)}
        stage.settle()
        assert post_ids(read.feed(author.id)) == [own]
        found = {post.post_id: post.reply_to_id for post in items(read.feed(author.id, with_replies=True))}
        assert found == {own: None, **(if_observed(stage, "replies", parents) or {})}

    def test_a_comment_has_its_author_text_and_likes(self, stage, read, author):
        post = stage.post(author, at=LONG_AGO)
        commenter, *fans = stage.crowd(3)
        said_at = LONG_AGO + timedelta(hours=1)
        comment_id = stage.post(commenter, "Is there a source?", said_at, post)
        for fan in fans:
            stage.like(fan, comment_id)
        stage.settle()
        [comment] = items(read.comments(post))
        assert comment.comment_id == comment_id
        assert (comment.text, comment.created_at) == ("Is there a source?", said_at)
        assert comment.author_id == if_observed(stage, "commenters", commenter.id)
        assert comment.like_count == if_observed(stage, "comment_likes", 2)
        if observes(stage, "likers") and observes(stage, "comment_likes"):
            assert comment.author_handle == commenter.handle
            assert {like.user_id for like in items(read.likes(comment_id))} == {fan.id for fan in fans}
            assert items(read.likes(post)) == []

    def test_a_long_thread_comes_whole_with_parents_and_depths(self, stage, read, author):
        post, [fan] = stage.post(author), stage.crowd(1)
        direct = [stage.post(fan, parent=post) for _ in range((stage.connector.comments_per_page or 2) + 1)]
        answer = stage.post(author, parent=direct[-1])
        stage.settle()
        assert sorted(read.tree(post)) == sorted([*((c, post, 1) for c in direct), (answer, direct[-1], 2)])

    def test_a_deleted_post_is_unavailable_and_its_account_is_not(self, stage, read, author):
        kept, deleted = stage.post(author), stage.post(author)
        stage.settle()
        stage.delete(deleted)
        stage.settle()
        assert post_ids(read.feed(author.id)) == [kept]
        with pytest.raises(UnavailableError):
            read.comments(deleted)
        source = Source(**stage.source(author))
        for post_id, expected in ((kept, [kept]), (deleted, [])):
            shown, evidence = read.lookup(source, "look_up", [post_id])
            assert list(shown.post_ids) == post_ids([shown.page]) == expected
            assert evidence[0].keys() == {"url", "status", "body", "received_at"}
        assert read.lookup(source, "account_status", author.id)[0].state == "active"
