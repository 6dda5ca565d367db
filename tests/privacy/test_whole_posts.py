"""Links, tags, mentions and reposts under the visibility rule, sharing, erasing and retention."""

import json
import shutil
from types import SimpleNamespace

import pytest

from crowdtrace.core.home import Home
from crowdtrace.maintenance.retention import apply_retention
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from tests.exports.files import description, export, read
from tests.maintenance.stores import in_days
from tests.privacy.erasing.traces import erase
from tests.privacy.planted import secret, secrets_in
from tests.simulation import crawl, days_ago, follow, harvest
from tests.support import configure, post_row, query
from tests.web.pages import part, publish, rows

PARTS = ("post_links", "post_tags", "post_mentions")
STANDING, WITHDRAWN = {"standing", "comment", "rewritten"}, {"deleted", "draft", "retracted"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home, world, posts = Home(tmp_path_factory.mktemp("whole")), World(), {}
    paper, fan, shy = (world.person(f"{name}.test") for name in ("paper", "fan", "shy"))

    def write(post, kind):
        word = secret(kind)
        posts[kind] = post.write(
            "Words", [f"https://{word}.example/<b>"], [word], [world.person(f"{word}.test")]
        )

    for kind in ("standing", "deleted", "draft"):
        write(world.post(paper, "", days_ago(3)), kind)
    standing = posts["standing"]
    for kind, author in (("comment", fan), ("retracted", fan), ("shy", shy)):
        write(world.post(author, "", days_ago(2), standing), kind)
    world.post(paper, "Older", days_ago(5))
    world.repost(fan, standing, days_ago(2))
    world.repost(shy, standing, days_ago(2))
    quote = world.quote(world.person("quoter.test"), "Look at this", days_ago(2), standing)
    with Sandbox(world) as sandbox:
        follow(home, sandbox, paper, crawl_reposts=True)
        crawl(home)
        world.delete(posts["deleted"])
        world.delete(posts["retracted"])
        write(posts["draft"], "rewritten")
        shy.opted_out = True
        harvest(home)
        crawl(home)
    return SimpleNamespace(home=home, posts=posts, quote=quote, fan=fan, shy=shy, paper=paper)


@pytest.fixture
def home(study, tmp_path):
    return Home(shutil.copytree(study.home.path, tmp_path / "home"))


def held(home):
    return [secrets_in(str(query(home, f"FROM {table}"))) for table in PARTS]


@pytest.mark.parametrize("table", PARTS)
def test_exports(study, table, tmp_path):
    assert secrets_in(str(query(study.home, f"FROM {table}"))) == STANDING | WITHDRAWN | {"shy"}
    plain = read(export(study.home, table, tmp_path / "plain.jsonl"))
    assert secrets_in(json.dumps(plain)) == STANDING | WITHDRAWN
    shared = read(export(study.home, table, tmp_path / "shared.jsonl", "--share"))
    assert secrets_in(json.dumps(shared)) == (set() if table == "post_mentions" else STANDING)
    assert "did:" not in json.dumps(shared)
    # A pseudonym would give a deleted link away too, to whoever finds it in a standing post.
    values = [
        [row[name] for name in row.keys() & {"url", "domain", "tag", "user_id", "handle"}] for row in shared
    ]
    assert sorted(map(all, values)) == sorted(map(any, values)) == [False] * 4 + [True] * 3


def test_an_export_of_reposts_does_not_name_who_opted_out(study, tmp_path):
    plain = read(export(study.home, "reposts", tmp_path / "reposts.jsonl"))
    assert {(row["user_id"], row["user_handle"]) for row in plain} == {
        (study.fan.did, "fan.test"),
        (None, None),
    }
    shared = json.dumps(read(export(study.home, "reposts", file := tmp_path / "shared.jsonl", "--share")))
    assert "did:" not in shared
    assert ".test" not in shared
    assert description(file)["gaps"].get("reposts_not_stored", []) == []


def page_of(client, post, **more):
    key = {"platform": "bluesky", "account": post.author.did, "post": post.uri}
    return client.get("posts/post", params={**key, **more}).raise_for_status()


@pytest.mark.parametrize(("reveal", "allowed"), [("no", STANDING), ("yes", STANDING | WITHDRAWN)])
def test_a_posts_page(study, client, reveal, allowed):
    pages = [page_of(client, study.posts[kind], reveal=reveal) for kind in ("standing", "deleted", "draft")]
    assert secrets_in(" ".join(page.text for page in pages)) == allowed
    assert "https://zqstandingqz.example/&lt;b&gt;" in part(pages[0], "post")
    assert sorted(row[0] for row in rows(pages[0], "reposts")) == ["Someone who has opted out", "fan.test"]
    assert "Look at this" in part(pages[0], "quotes")
    assert ("Not in the latest reading" in pages[2].text) == (reveal == "yes")


def test_a_quote_leads_to_its_original_and_does_not_pass_for_an_import(study, client):
    page = page_of(client, study.quote)
    assert secrets_in(part(page, "post")) == {"standing"}
    assert "Found as a quote" in page.text
    assert "Look at this" in client.get("posts?state=quoting").text
    assert "Look at this" not in client.get("posts?state=imported").text


def test_erasing(study, home):
    erase(home, "fan.test", "bluesky")
    assert held(home) == [{"standing", "deleted", "draft", "rewritten", "shy"}] * 3
    assert query(home, "SELECT user_id FROM reposts") == [(study.shy.did,)]
    erase(home, "paper.test", "bluesky")
    assert (held(home), query(home, "FROM reposts")) == ([set()] * 3, [])
    assert query(home, "SELECT quoted_id, quoted_author_id FROM posts") == [("[erased]", None)]


def test_a_mention_is_erased_by_its_name_and_never_says_whose_an_id_is(tmp_path):
    home, key = Home(tmp_path / "other"), post_row(1, platform="weibo")
    mentions = [{**key, "user_id": None, "handle": "张三丰"}, {**key, "user_id": "a", "handle": "bo_example"}]
    publish(home, posts=[key], post_mentions=[*mentions, {**key, "user_id": None, "handle": "李四"}])
    erase(home, "张三丰", "weibo")
    erase(home, "bo_example", "weibo")
    assert query(home, "SELECT handle FROM post_mentions") == [("李四",)]
    assert query(home, "SELECT account_id FROM posts") == [("a",)]


def test_each_part_expires_with_its_text(home):
    list(apply_retention(configure(home, retention={"deleted_text_days": 1}), now=in_days(2)))
    assert held(home) == [STANDING | {"draft"}] * 3
    assert len(query(home, "FROM reposts")) == 2
    list(apply_retention(configure(home, retention={"text_days": 1, "likes_days": 1}), now=in_days(2)))
    assert (held(home), query(home, "FROM reposts")) == ([set()] * 3, [])
