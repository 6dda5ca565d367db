"""The harvest, the crawl and the watch on any platform. Subclass PipelineContract with a `stage` fixture."""

from datetime import timedelta

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from crowdtrace.sandbox.clock import FastClock
from tests.platforms.contract import LONG_AGO, if_observed, observes
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import crawl, harvest
from tests.support import configure, query


class Pipelines:
    def __init__(self, home, stage):
        self.home, self.stage, self.clock = home, stage, FastClock(utc_now())

    def follow(self, *accounts, **settings):
        source = self.stage.source(*accounts, **{"watch": True, "recheck_share": 0, **settings})
        configure(self.home, sources=[source], allow_private_addresses=True)

    def watch(self, hours_later=1):
        self.clock.advance(timedelta(hours=hours_later))
        return " ".join(run_round(Home(self.home.path), WatchOptions(poll_all=True), self.clock))

    def column(self, sql):
        return sorted((row[0] for row in query(self.home, sql)), key=str)


class PipelineContract:
    @pytest.fixture
    def pipelines(self, stage, home, monkeypatch):
        monkeypatch.setenv(TOKEN_VARIABLE, stage.token or "")
        return Pipelines(home, stage)

    @pytest.mark.slow
    def test_a_crawl_stores_what_can_be_observed_and_then_rests(self, stage, home, pipelines):
        author, fans = stage.account(), stage.crowd(3)
        discussed, liked, _ = (stage.post(author, at=LONG_AGO + timedelta(hours=n)) for n in range(3))
        comment = stage.post(fans[0], parent=discussed)
        likes = [(discussed, fans[0]), (comment, fans[1]), *((liked, fan) for fan in fans)]
        for subject, fan in likes:
            stage.like(fan, subject)
        stage.settle()
        pipelines.follow(author)
        assert "is 100.0%" in crawl(home)
        assert pipelines.column("SELECT like_count FROM posts") == [0, 1, 3]
        assert pipelines.column("SELECT DISTINCT repost_count FROM posts") == [
            if_observed(stage, "repost_count", 0)
        ]
        commenter = if_observed(stage, "commenters", fans[0].id)
        assert query(home, "SELECT comment_id, author_id FROM comments") == [(comment, commenter)]
        stored = sorted(query(home, "SELECT coalesce(comment_id, post_id), user_id FROM likes"))
        listed = [like for like in likes if like[0] != comment or observes(stage, "comment_likes")]
        assert stored == sorted((subject, fan.id) for subject, fan in listed if observes(stage, "likers"))
        assert pipelines.column("SELECT check_name FROM quality_results WHERE NOT passed") == []
        before = len(stage.calls)
        assert (crawl(home), len(stage.calls)) == ("", before)

    @pytest.mark.slow
    def test_a_deleted_comment_goes_missing(self, stage, home, pipelines):
        author, [fan] = stage.account(), stage.crowd(1)
        post = stage.post(author, at=LONG_AGO)
        deleted, kept = (stage.post(fan, text, parent=post) for text in ("One", "Two"))
        stage.post(fan, "Below two", parent=kept)
        stage.settle()
        pipelines.follow(author)
        crawl(home)
        stage.delete(deleted)
        stage.settle()
        harvest(home)
        assert "is 100.0%" in crawl(home)
        assert pipelines.column("SELECT comment_id FROM comments WHERE missing_at IS NOT NULL") == [deleted]
        assert query(home, "SELECT state, interactions - interactions_covered FROM post_coverage") == [
            ("complete", 0)
        ]

    @pytest.mark.slow
    def test_the_watch_tells_a_deleted_post_from_an_account_that_is_away(self, stage, home, pipelines):
        author, leaver = stage.account(), stage.account()
        dates = [utc_now() - timedelta(minutes=minutes) for minutes in (30, 20, 10)]
        [_, deleted, _], _ = ([stage.post(account, at=at) for at in dates] for account in (author, leaver))
        stage.settle()
        pipelines.follow(author, leaver)
        pipelines.watch()
        stage.delete(deleted)
        stage.deactivate(leaver)
        stage.settle()
        for _ in range(2):
            pipelines.watch()
        [(post_id, cause, certainty)] = query(home, "SELECT post_id, cause, certainty FROM deletions")
        assert (post_id, cause) == (deleted, if_observed(stage, "deletion_cause", "author") or "unknown")
        if stage.platform != "bluesky":
            assert certainty == "presumed"
        assert pipelines.column("SELECT account_id FROM account_events") == [leaver.id]
