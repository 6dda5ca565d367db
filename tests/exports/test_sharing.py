import re
from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.home import Home
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms
from crowdtrace.privacy.sharing.scrubber import replace_all_mentions
from crowdtrace.store.tables import public_tables
from tests.exports.files import TABLE_FORMATS, all_text, description, export, read, refusal
from tests.support import post_row, query
from tests.web.pages import publish
from tests.web.watched import SECRETS, account, at, verdict

HANDLE, DID = "wanjiru.example.org", "did:plc:z72i7hdynmk6r22z27h6tvur"
POST = f"at://{DID}/app.bsky.feed.post/3kabc"


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """One person is in a field, an address, a post's id, a mention, a message and a raw reply."""
    home, own = Home(tmp_path_factory.mktemp("named")), {"account_id": DID}
    publish(
        home,
        name="watch",
        manifest={"source": HANDLE},
        accounts=[account(DID, handle=HANDLE, display_name="Wanjiru Kamau"), account()],
        source_accounts=[account(DID, source=HANDLE, given_as=HANDLE, state="ok", problem=HANDLE)],
        closed_gaps=[account(DID, started_at=at(1), ended_at=at(2), reason=f"No {HANDLE}")],
        posts=[
            post_row(
                POST, **own, author_id=DID, text="Mine", url=f"https://bsky.app/profile/{HANDLE}/post/3k"
            ),
            post_row(
                "other", text=f"Ask @{HANDLE.upper()}, {HANDLE} or Wanjiru Kamau: {POST}", reply_to_id=POST
            ),
        ],
        comments=[post_row("other", comment_id=f"{POST}c", author_id=DID, author_handle=HANDLE, text="Yes")],
        likes=[post_row("other", user_id=DID, user_handle=HANDLE)],
        verdicts=[verdict(POST, "moderator", body=f'{{"handle": "{HANDLE}"}}', **own)],
    )
    return home


def leaks(file, secrets):
    text = all_text(file).lower()
    return [secret for secret in secrets if secret.lower() in text]


@pytest.mark.parametrize("ending", TABLE_FORMATS)
def test_a_handle_is_nowhere_in_a_shared_export(named, tmp_path, ending):
    asked, secrets = f"FROM posts WHERE '{HANDLE}' != ''", ["wanjiru", "z72i7hd"]
    assert leaks(export(named, asked, tmp_path / f"plain.{ending}"), secrets) == secrets
    assert leaks(export(named, "posts", tmp_path / f"table.{ending}", "--share"), secrets) == []
    assert leaks(export(named, asked, tmp_path / f"query.{ending}", "--share"), secrets) == []


@pytest.mark.slow
@pytest.mark.parametrize("table", public_tables())
def test_no_table_gives_away_a_person_or_deleted_words(named, watched, tmp_path, table):
    for home, secrets in ((named, ["wanjiru", "z72i7hd"]), (watched, SECRETS)):
        file = export(home, table, tmp_path / "shared.jsonl", "--share")
        assert leaks(file, secrets) == []
        assert [(len(read(file)),)] == query(home, f"SELECT count(*) FROM {table}")


def test_pseudonyms_join_across_tables_and_depend_on_the_key(named, tmp_path):
    def shared(what, *key):
        return read(export(named, what, tmp_path / "out.jsonl", "--share", *key))

    [comment], [reply] = shared("comments"), shared("FROM posts WHERE reply_to_id IS NOT NULL")
    [own] = shared(f"FROM posts WHERE account_id = pseudonym('{DID}')")
    assert (comment["author_id"], reply["reply_to_id"]) == (own["account_id"], own["post_id"])
    assert (
        reply["text"]
        == f"Ask @{comment['author_handle']}, {comment['author_handle']} or [name]: {own['post_id']}"
    )
    (tmp_path / "key").write_text("Another key, of at least 32 characters.")
    [other], [again] = (shared("comments", "--key", tmp_path / "key") for _ in range(2))
    assert other == again
    assert other["author_id"] != comment["author_id"]


def test_only_a_moderators_removal_leaves_the_text_shared(watched, tmp_path):
    file = export(watched, "FROM posts WHERE account_id = pseudonym('a')", tmp_path / "out.jsonl", "--share")
    texts = Counter(row["text"] for row in read(file))
    assert texts.pop(None) == 4
    assert set(texts) == {
        *("Protest in 北京 today", "Withheld protest", "Old"),
        *("Back in 北京", "Standing in 北京", "Next day", "Gap"),
    }
    assert all(bool(row["withheld"]) == (row["text"] is None) for row in read(file))
    assert any("its author deleted it" in remark for remark in description(file)["remarks"])


def test_the_ids_only_form_has_real_ids_but_not_of_withdrawn_posts(watched, tmp_path):
    asked = "FROM posts WHERE post_id IN ('regretted', 'removed', 'standing')"
    rows = read(export(watched, asked, tmp_path / "ids.csv", "--ids-only"))
    assert rows == [{"platform": "test", "post_id": name} for name in ("removed", "standing")]
    assert (
        read(export(watched, "SELECT text AS post_id FROM posts", tmp_path / "text.csv", "--ids-only")) == []
    )


@pytest.mark.parametrize(
    "asked",
    [
        "SELECT evidence FROM deletions",
        "SELECT display_name AS text FROM accounts",
        "FROM internal.texts",
        "FROM query_table('internal.' || 'texts')",
        "FROM read_text('crowdtrace.yaml')",
    ],
)
def test_a_shared_query_cannot_reach_past_the_shared_columns(named, tmp_path, asked):
    assert re.search("shared|disabled", refusal(named, asked, tmp_path / "out.csv", "--share"))


@given(
    st.sampled_from(
        ["@{}", "@{}@social.test", "https://social.test/@{}/1", "bsky.app/profile/{}", "{}@mail.test"]
    ),
    st.from_regex(r"zq[a-z0-9_]{2,10}[a-z]", fullmatch=True),
    st.text(" \n(\"'：，北", max_size=3),
    st.text(" \n).,!：。", max_size=3),
)
def test_a_mention_goes_whatever_surrounds_it(named, form, name, before, after):
    texts = pl.Series([before + form.format(name) + after])
    [shared] = replace_all_mentions(texts, Pseudonyms.of(named, None), Counter())
    assert name not in shared
    assert re.fullmatch(rf"{re.escape(before)}@?(anon|link)_[0-9a-f]{{20}}{re.escape(after)}", shared)
