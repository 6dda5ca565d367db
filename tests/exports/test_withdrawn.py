"""Words that were taken back, where no verdict on their own row says so."""

from datetime import timedelta

import polars as pl
import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.maintenance.retention import apply_retention
from tests.exports.files import description, export
from tests.platforms.pipeline_contract import Pipelines
from tests.platforms.stage import TOKEN_VARIABLE
from tests.platforms.weibo import WeiboStandIn
from tests.privacy.erasing.traces import erase
from tests.simulation import crawl, harvest
from tests.support import configure

pytestmark = pytest.mark.slow

WORDS = "Xylophones quiver under the zeppelin"


@pytest.fixture
def stage(monkeypatch):
    with WeiboStandIn() as stage:
        monkeypatch.setenv(TOKEN_VARIABLE, stage.token)
        yield stage


def ago(minutes):
    return utc_now() - timedelta(minutes=minutes)


def test_a_comment_that_a_later_crawl_missed_is_withheld(home, stage, tmp_path):
    author, fan = stage.account(), stage.account()
    post = stage.post(author, at=ago(5000))
    regretted, kept = (stage.post(fan, text, parent=post) for text in (WORDS, "Kept"))
    Pipelines(home, stage).follow(author)
    crawl(home)
    stage.delete(regretted)
    later = [stage.post(fan, "Later", parent=post) for _ in range(9)]
    harvest(home)
    crawl(home)
    export(home, "comments", file := tmp_path / "shared.parquet", "--share")
    assert set(pl.read_parquet(file).select("text", "withheld").rows()) == {
        (None, "it went missing, with no verdict"),
        ("Kept", None),
        ("Later", None),
    }
    export(home, "comments", file, "--ids-only")
    assert set(pl.read_parquet(file)["comment_id"]) == {kept, *later}


@pytest.mark.parametrize("removed_by", ["retention", "erase"])
def test_a_reposts_copy_stays_withheld_when_the_original_has_left_the_store(
    home, stage, tmp_path, removed_by
):
    author, reposter = stage.account(), stage.account()
    _, deleted, _ = (stage.post(author, text, at=ago(60 - n)) for n, text in enumerate(["a", WORDS, "b"]))
    stage.post(reposter, f"Wow //@{author.handle}:{WORDS}//@stranger:Stays", at=ago(25))
    pipelines = Pipelines(home, stage)
    pipelines.follow(author, reposter)
    pipelines.watch()
    stage.delete(deleted)
    for _ in range(2):
        pipelines.watch()
    if removed_by == "erase":
        erase(home, author.id, "weibo")
    else:
        configure(home, retention={"deleted_text_days": 7})
        list(apply_retention(Home(home.path), now=utc_now() + timedelta(days=10)))
    export(home, "posts", file := tmp_path / "shared.parquet", "--share")
    [repost] = [text for text in pl.read_parquet(file)["text"].drop_nulls() if text.startswith("Wow")]
    assert repost.startswith("Wow //[withheld]//@anon_")
    assert repost.endswith(":Stays")
    assert description(file)["quality"]["removed_from_store"]
