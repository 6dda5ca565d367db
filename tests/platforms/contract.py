"""What every connector must do. Subclass ConnectorContract with a `stage` fixture to run it."""

from datetime import timedelta

import pytest

from crowdtrace._time import utc_now
from crowdtrace.platforms._protocol import UnavailableError
from tests.platforms.reader import items, reader_of, skipped

LONG_AGO = utc_now().replace(microsecond=0) - timedelta(days=400)


def post_ids(pages):
    return [post.post_id for post in items(pages)]


class ConnectorContract:
    @pytest.fixture
    def read(self, stage, home):
        with reader_of(stage.connector, stage.url, home) as reader:
            yield reader

    @pytest.fixture
    def author(self, stage):
        return stage.account()

    def test_a_profile_is_found_by_handle_and_by_id(self, stage, read, author):
        stage.post(author)
        for fan in stage.crowd(2):
            stage.follow(fan, author)
        stage.settle()
        profile = read.profile(author.handle)
        assert profile == read.profile(author.id)
        assert (profile.account_id, profile.handle, profile.opted_out) == (author.id, author.handle, False)
        assert (profile.follower_count, profile.post_count) == (2, 1)

    def test_an_unknown_account_is_unavailable_at_the_first_request(self, stage, read):
        for name in stage.unknown_accounts:
            before = len(stage.calls)
            with pytest.raises(UnavailableError, match="no such account"):
                read.profile(name)
            with pytest.raises(UnavailableError):
                read.feed(name)
            assert len(stage.calls) == before + 2

    def test_a_deactivated_account_is_unavailable_and_not_empty(self, stage, read, author):
        post = stage.post(author)
        stage.settle()
        stage.deactivate(author)
        stage.settle()
        for name in (author.id, author.handle):
            with pytest.raises(UnavailableError, match="deactivated"):
                read.profile(name)
        with pytest.raises(UnavailableError):
            read.feed(author.id)
        with pytest.raises(UnavailableError):
            read.comments(post)

    def test_empty_lists_take_one_page(self, stage, read, author):
        post = stage.post(stage.crowd(1)[0])
        stage.settle()
        for pages in (read.feed(author.id), read.likes(post), read.comments(post)):
            assert [(page.items, page.counted, page.branches) for page in pages] == [([], 0, [])]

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
        assert (post.post_id, post.author_id, post.text, post.created_at) == (
            post_id,
            author.id,
            text,
            LONG_AGO,
        )
        assert (post.like_count, post.repost_count, post.comment_count, post.quote_count) == (3, 2, 1, 0)
        assert (post.reply_to_id, post.media) == (None, [])

    def test_an_image_has_its_address_and_alt_text(self, stage, read, author):
        stage.post(author, images=["A harbour at dusk"])
        stage.settle()
        [post] = items(read.feed(author.id))
        assert [(media.kind, media.alt_text) for media in post.media] == [("image", "A harbour at dusk")]
        assert post.media[0].url.startswith("http")

    def test_a_long_feed_comes_whole_and_newest_first(self, stage, read, author):
        # Seven at a time share a date, so that a page ends among them.
        dates = [LONG_AGO + timedelta(hours=number // 7) for number in range(120)]
        posted = [stage.post(author, f"Post {number}", at) for number, at in enumerate(dates)]
        stage.settle()
        before = len(stage.calls)
        pages = read.feed(author.id)
        assert len(stage.calls) - before == len(pages) > 1
        assert sorted(post_ids(pages)) == sorted(posted)
        assert [post.listed_at for post in items(pages)] == dates[::-1]
        assert [page.reached for page in pages] == [page.items[-1].listed_at for page in pages]

    def test_likes_come_whole_in_the_fewest_pages(self, stage, read, author):
        post = stage.post(author)
        *fans, last = stage.crowd(stage.connector.likes_per_page + 1)
        for fan in fans:
            stage.like(fan, post)
        stage.settle()
        assert [page.counted for page in read.likes(post)] == [len(fans)]
        stage.like(last, post)
        stage.settle()
        pages = read.likes(post)
        assert [page.counted for page in pages] == [len(fans), 1]
        liked = [(like.user_id, like.user_handle) for like in items(pages)]
        assert sorted(liked) == sorted((fan.id, fan.handle) for fan in (*fans, last))
        dates = [like.created_at for like in items(pages)]
        assert dates == sorted(dates, reverse=True)

    def test_reposts_are_counted_and_left_out(self, stage, read, author):
        foreign = stage.post(stage.crowd(1)[0], at=LONG_AGO)
        stage.repost(author, foreign)
        own = stage.post(author)
        stage.repost(author, own)
        stage.settle()
        [page] = read.feed(author.id)
        assert (post_ids([page]), page.skipped) == ([own], {"a repost": 2})
        # The old date of the original must not end a walk down the feed.
        assert page.reached > LONG_AGO + timedelta(days=1)

    def test_replies_are_posts_only_on_request(self, stage, read, author):
        foreign, own = stage.post(stage.crowd(1)[0]), stage.post(author)
        parents = {stage.post(author, parent=parent): parent for parent in (foreign, own)}
        stage.settle()
        assert post_ids(read.feed(author.id)) == [own]
        found = {post.post_id: post.reply_to_id for post in items(read.feed(author.id, with_replies=True))}
        assert found == {own: None, **parents}

    def test_a_false_date_is_kept_apart_from_the_place_in_the_feed(self, stage, read, author):
        next_year = LONG_AGO + timedelta(days=800)
        future = stage.post(author, at=next_year)
        stage.settle()
        honest = stage.post(author)
        backdated = stage.post(author, at=LONG_AGO)
        stage.settle()
        posts = {post.post_id: post for post in items(read.feed(author.id))}
        assert list(posts) == [honest, future, backdated]
        assert posts[future].created_at == next_year
        assert posts[future].listed_at <= posts[honest].listed_at <= utc_now()
        assert posts[backdated].created_at == posts[backdated].listed_at == LONG_AGO

    def test_a_comment_has_its_author_text_and_likes(self, stage, read, author):
        post = stage.post(author, at=LONG_AGO)
        commenter, *fans = stage.crowd(3)
        said_at = LONG_AGO + timedelta(hours=1)
        comment_id = stage.post(commenter, "Is there a source?", said_at, post)
        for fan in fans:
            stage.like(fan, comment_id)
        stage.settle()
        [comment] = items(read.comments(post))
        assert (comment.author_id, comment.author_handle) == (commenter.id, commenter.handle)
        assert (comment.text, comment.created_at, comment.like_count) == ("Is there a source?", said_at, 2)
        assert {like.user_id for like in items(read.likes(comment_id))} == {fan.id for fan in fans}
        assert items(read.likes(post)) == []

    @pytest.mark.parametrize(("caps", "extra", "requests"), [(1, 0, 1), (1, 1, 2), (2, 3, 3)])
    def test_replies_below_the_depth_cap_are_reached(self, stage, read, author, caps, extra, requests):
        post = parent = stage.post(author)
        [fan] = stage.crowd(1)
        said = []
        for depth in range(1, caps * stage.max_thread_depth + extra + 1):
            replies = [stage.post(fan, text, parent=parent) for text in ("A dead end", "Going on")]
            said += [(reply, parent, depth) for reply in replies]
            parent = replies[-1]
        stage.settle()
        before = len(stage.calls)
        assert sorted(read.tree(post)) == sorted(said)
        assert len(stage.calls) - before == requests

    def test_an_account_that_opted_out_gives_nothing_of_its_own(self, stage, read, author):
        own = stage.post(author)
        stage.opt_out(author)
        stage.settle()
        assert read.profile(author.id).opted_out
        pages = read.feed(author.id)
        assert (items(pages), skipped(pages)) == ([], 1)
        with pytest.raises(UnavailableError, match="opted out"):
            read.comments(own)

    def test_opted_out_likes_and_replies_are_counted_and_left_out(self, stage, read, author):
        shy, [fan] = stage.account(), stage.crowd(1)
        stage.opt_out(shy)
        post = stage.post(author)
        stage.like(shy, post)
        answer = stage.post(fan, parent=stage.post(shy, parent=post))
        stage.settle()
        likes, comments = read.likes(post), read.comments(post)
        assert (items(likes), skipped(likes), skipped(comments)) == ([], 1, 1)
        assert read.tree(post) == [(answer, None, 2)]
        assert shy.id not in comments[0].model_dump_json()

    def test_an_opted_out_reply_at_the_depth_cap_hides_only_itself(self, stage, read, author):
        shy = stage.account()
        stage.opt_out(shy)
        chain = [stage.post(author)]
        for depth in range(1, stage.max_thread_depth + 2):
            chain.append(stage.post(shy if depth == stage.max_thread_depth else author, parent=chain[-1]))
        stage.settle()
        found = read.tree(chain[0])
        assert {comment_id for comment_id, _, _ in found} == {*chain[1:-2], chain[-1]}
        assert shy.id not in str(found)
        assert shy.id not in read.comments(chain[0])[0].model_dump_json()

    def test_a_deleted_post_is_unavailable(self, stage, read, author):
        kept, deleted = stage.post(author), stage.post(author)
        [fan] = stage.crowd(1)
        stage.like(fan, deleted)
        stage.settle()
        stage.delete(deleted)
        stage.settle()
        assert post_ids(read.feed(author.id)) == [kept]
        assert read.profile(author.id).post_count == 1
        with pytest.raises(UnavailableError):
            read.comments(deleted)
        # So a list of likes says nothing about whether the post is there.
        assert [like.user_id for like in items(read.likes(deleted))] == [fan.id]

    def test_a_deleted_reply_cuts_off_the_replies_below_it(self, stage, read, author):
        post = stage.post(author)
        kept, deleted = stage.post(author, parent=post), stage.post(author, parent=post)
        stage.post(author, parent=deleted)
        stage.settle()
        stage.delete(deleted)
        stage.settle()
        assert read.tree(post) == [(kept, post, 1)]

    def test_counts_may_exceed_what_is_listed(self, stage, read, author):
        post, leaver = stage.post(author), stage.account()
        comment = stage.post(author, parent=post)
        stage.like(leaver, post)
        for parent in (post, comment):
            stage.post(leaver, parent=parent)
        stage.settle()
        stage.deactivate(leaver)
        stage.settle()
        [listed] = items(read.feed(author.id))
        assert (listed.like_count, listed.comment_count) == (1, 2)
        assert items(read.likes(post)) == []
        assert read.tree(post) == [(comment, post, 1)]
