"""The rule for what hangs on a post: its media, and the raw replies about it."""

import json
from base64 import b64encode

from tests.exports.files import command, export, read, refusal
from tests.features.deletions.watching import Watching
from tests.simulation import add_post, follow, harvest
from tests.support import post_row, query
from tests.web.pages import publish, text
from tests.web.watched import account, at, reply, verdict


def test_an_image_that_an_edit_removed_is_withdrawn(home, sandbox, world, paper, client, tmp_path):
    post = add_post(world, paper)
    post.image_alt = "Xylophones"
    follow(home, sandbox, paper)
    harvest(home)
    post.image_alt = None
    harvest(home)
    key = {"platform": "bluesky", "account": paper.did, "post": post.uri}
    for page in ("posts/post", "deletions/post"):
        assert "Xylophones" not in client.get(page, params=key).text
        assert "Xylophones" in client.get(page, params={**key, "reveal": "yes"}).text
    [shared] = read(export(home, "post_media", tmp_path / "media.jsonl", "--share"))
    assert (shared["alt_text"], shared["withheld"]) == (None, "an edit replaced it")


def test_a_comment_hides_words_that_were_edited_out_of_it_as_a_post(home, client):
    comment = post_row("thread", comment_id="reply", author_id="a", text="Xylophones")
    posts = [post_row("thread"), post_row("reply", text="Xylophones")]
    publish(home, name="watch", posts=posts, comments=[comment])
    address = "posts/post?platform=test&account=a&post=thread"
    assert "Xylophones" in client.get(address).text
    publish(home, name="watch", posts=[post_row("reply", text="Zithers", observed_at=at(1))])
    assert "Xylophones" not in client.get(address).text
    assert "Xylophones" in client.get(f"{address}&reveal=yes").text


def test_a_watched_deletions_proof_is_shown_as_a_binary_reply(home, sandbox, paper, client):
    watch = Watching(home, sandbox)
    _, post, _ = watch.post(paper, 3)
    watch.follow(paper)
    watch.round()
    watch.world.delete(post)
    watch.round()
    page = text(
        client.get("deletions/post", params={"platform": "bluesky", "account": paper.did, "post": post.uri})
    )
    assert ("From the imported file" in page, "A binary reply of" in page) == (False, True)


def test_an_export_withholds_only_those_replies_that_name_someone_who_opted_out(home, tmp_path):
    proof = {
        "url": "https://pds.test/getRecord?did=did%3Aplc%3Ashy",
        "body_base64": b64encode(b"Words").decode(),
    }
    about_shy = reply(r'{"uri": "at:\/\/did:plc:shy\/post\/1", "text": "Words"}')
    about_another = reply('{"uri": "at://did:plc:shyer/post/1"}')
    publish(
        home,
        name="watch",
        accounts=[account(), account("did:plc:shy", opted_out=True)],
        posts=[post_row("gone")],
        verdicts=[verdict("gone", "moderator", evidence=[about_shy, about_another, proof])],
    )
    [row] = read(export(home, "deletions", tmp_path / "deletions.parquet"))
    withheld = {"body": "[withheld, as its author has opted out]"}
    assert json.loads(row["evidence"]) == [
        about_shy | withheld,
        about_another,
        {"url": proof["url"], **withheld},
    ]


def test_a_server_error_does_not_show_the_text_of_an_account_that_is_gone(home, tmp_path):
    def shared_after(hour, state, accounts=(), **more):
        tried = account(source="council", given_as="a", state=state, observed_at=at(hour))
        publish(home, source_accounts=[tried], accounts=list(accounts), **more)
        return [row["text"] for row in read(export(home, "posts", tmp_path / "posts.jsonl", "--share"))]

    assert shared_after(0, "ok", posts=[post_row("p", text="Xylophones")]) == ["Xylophones"]
    assert shared_after(1, "failed") == ["Xylophones"]
    assert shared_after(2, "unavailable") == [None]
    assert shared_after(3, "failed") == [None]
    # Its profile answers again, and only its feed fails.
    assert shared_after(4, "failed", accounts=[account(observed_at=at(4))]) == ["Xylophones"]


def test_erasing_reaches_a_mention_inside_a_signed_proof(home):
    def proof(words):
        return {"url": "https://pds.test/getRecord", "body_base64": b64encode(words).decode()}

    naming, other = proof(b"\xa2dtextoHello @Shy.teste$type"), proof(b"\xa2dtexteHelloe$type")
    publish(
        home,
        name="watch",
        accounts=[account("did:plc:shy", platform="bluesky", handle="shy.test")],
        posts=[post_row("gone", text="Hello @Shy.test")],
        verdicts=[verdict("gone", "moderator", evidence=[naming, other])],
    )
    command(home, "erase", "--platform", "bluesky", "--user", "did:plc:shy", "--yes")
    [(evidence,)] = query(home, "SELECT evidence FROM deletions")
    erased = {"url": naming["url"], "body": "[erased: this reply named an erased person]"}
    assert json.loads(evidence) == [erased, other]


def test_no_internal_table_exports_the_text_of_someone_who_opted_out(home, tmp_path):
    publish(home, accounts=[account(opted_out=True)], posts=[post_row("p")])
    for table in ("texts", "fresh_texts"):
        assert "opted out" in refusal(home, f"FROM internal.{table}", tmp_path / "no.csv")
