"""The contract, and what else Bluesky does: opt-outs, dates that the author sets, and a cap on depth."""

from datetime import timedelta

import pytest

from crowdtrace.core.time import utc_now
from crowdtrace.platforms.protocol import UnavailableError
from tests.platforms.contract import LONG_AGO, ConnectorContract, post_ids
from tests.platforms.reader import items, skipped


class BlueskyContract(ConnectorContract):
    def test_a_deactivated_account_says_so(self, stage, read, author):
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

    def test_a_deleted_post_keeps_its_likes(self, stage, read, author):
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
