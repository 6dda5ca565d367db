"""Weibo's timelines may give only the beginning of a long text."""

import pytest

from tests.platforms.pipeline_contract import Pipelines
from tests.platforms.stage import TOKEN_VARIABLE
from tests.platforms.weibo import WeiboStandIn
from tests.simulation import days_ago, harvest
from tests.support import query

WHOLE, CUT, LOOKUP = "长" * 300, "长" * 140 + "...", "statuses/show_batch/biz"


class CuttingWeibo(WeiboStandIn):
    def answer(self, path, query):
        body = super().answer(path, query)
        for status in body.get("statuses", ()):
            if status["text"] == WHOLE:
                status.update(text=CUT, isLongText=True)
                if LOOKUP in path and query.get("isGetLongText"):
                    status["longText"] = {"longTextContent": WHOLE}
        return body


@pytest.fixture
def stage(home, monkeypatch):
    with CuttingWeibo() as stage:
        monkeypatch.setenv(TOKEN_VARIABLE, stage.token)
        stage.post(author := stage.account(), WHOLE, days_ago(40))
        for _ in range(30):
            stage.post(author, "短", days_ago(30))
        Pipelines(home, stage).follow(author)
        yield stage


def long_post(home):
    return query(home, "SELECT text, text_cut FROM posts WHERE text != '短'")


def test_the_whole_text_is_fetched(home, stage):
    harvest(home)
    assert query(home, "SELECT text FROM posts WHERE text != '短'") == [(WHOLE,)]
    assert sum(LOOKUP in path for path, _ in stage.calls) == 1


def test_a_cut_text_is_marked_and_made_whole_later_and_never_cut_again(home, stage):
    stage.unapproved.add(LOOKUP)
    harvest(home)
    assert long_post(home) == [(CUT, True)]
    stage.unapproved.clear()
    # This walk stops a page above the post.
    harvest(home)
    assert long_post(home) == [(WHOLE, False)]
    stage.unapproved.add(LOOKUP)
    harvest(home, since="2020-01-01")
    assert (long_post(home), query(home, "FROM post_edits")) == ([(WHOLE, False)], [])
